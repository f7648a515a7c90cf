//! `muster ssh`: the host's own client, with muster's key and the machine's known host keys.

use std::{ffi::OsString, io::Write, process::ExitCode};

use anyhow::Context;
use muster_core::name::MachineName;

use super::client::Client;
use crate::{api::SshAccess, config::Server, ssh::SshKey};

pub(super) async fn log_in(server: &Server, name: &MachineName, command: &[OsString]) -> anyhow::Result<ExitCode> {
    let SshAccess { target, user, identity_file } =
        Client::new(server.socket.clone()).get(&format!("/v1/machines/{name}/ssh")).await?;
    let key_path = SshKey::path(&server.state_dir);
    std::fs::File::open(&key_path)
        .with_context(|| format!("cannot read {}; run this as root or as the daemon's user", key_path.display()))?;
    let mut known_hosts = tempfile::NamedTempFile::new()?;
    target.host_keys.iter().try_for_each(|key| writeln!(known_hosts, "{name} {}", key.0))?;
    let options = [
        format!("HostKeyAlias={name}"),
        format!("UserKnownHostsFile=\"{}\"", known_hosts.path().display()),
        format!("StrictHostKeyChecking={}", if target.host_keys.is_empty() { "accept-new" } else { "yes" }),
        "GlobalKnownHostsFile=/dev/null".to_owned(),
        "IdentitiesOnly=yes".to_owned(),
        "PasswordAuthentication=no".to_owned(),
        "UpdateHostKeys=no".to_owned(),
        // A machine that restarts may never close the connection.
        "ConnectTimeout=60".to_owned(),
        "ServerAliveInterval=15".to_owned(),
        "ServerAliveCountMax=4".to_owned(),
    ];
    // Ctrl-C is for ssh; we stay to remove the file of host keys.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let status = std::process::Command::new("ssh")
        .args(["-F", "none", "-l", &user, "-p", &target.port.to_string(), "-i"])
        .arg(&key_path)
        .args(identity_file.iter().flat_map(|path| ["-i".as_ref(), path.as_os_str()]))
        .args(options.iter().flat_map(|option| ["-o", option]))
        .args(["--", &target.address.to_string()])
        .args(command)
        .status()
        .context("cannot run ssh; install OpenSSH's client")?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
