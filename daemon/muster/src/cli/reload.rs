//! `muster reload`.

use anyhow::bail;
use hyper::Method;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    client::{Client, ClientError},
    output,
};
use crate::{config::Problems, reload::Reloaded};

pub(super) async fn reload(client: Result<Client, Problems>) -> anyhow::Result<()> {
    // Only ExecReload= has both.
    let main_process = std::env::var("MAINPID").ok().filter(|_| std::env::var_os("INVOCATION_ID").is_some());
    let service = main_process.and_then(|id| id.parse().ok()).filter(|id| *id > 1).map(Pid::from_raw);
    // So that its status, journal and metrics tell of the refusal too.
    let let_it_find_out = || service.map(|daemon| kill(daemon, Signal::SIGHUP));
    let client = client.inspect_err(|_| _ = let_it_find_out())?;
    let reloaded: Reloaded = match client.request(Method::POST, "/v1/reload").await {
        Err(error @ ClientError::Down(_)) => {
            let_it_find_out();
            bail!("{error}; a changed `socket` needs a restart")
        }
        answer => answer?,
    };
    // Under systemd this output would repeat the daemon's own lines.
    if service.is_some() {
        return Ok(());
    }
    reloaded.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    output::json(&reloaded)?;
    output::line(&reloaded.to_string())
}
