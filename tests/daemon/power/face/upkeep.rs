//! Its configuration, reloads, certificate and backup.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, process::Command};

use anyhow::Result;
use muster_lab::{CommandExt, skip_unless_enabled};
use serde_json::json;

use super::{Face, MACHINES, PASSWORD, SYSTEM, table};
use crate::power::{certificates, plug::Plugs, room::Powered};

const OWN_FILE: &str = "state/redfish/tls.pem";

#[test]
fn it_follows_reloads_and_stays_as_it_was_at_a_refused_one() -> Result<()> {
    skip_unless_enabled!();
    let face = Face::start()?;
    face.daemon.change("[redfish]\n", "[redfish]\nmachines = ['b']\n")?;
    assert_eq!(face.get("/redfish/v1/Systems")?.1["Members"], json!([{"@odata.id": "/redfish/v1/Systems/b"}]));
    assert_eq!([face.get(SYSTEM)?.0, face.reset("On")?], [404; 2]);
    face.daemon.change("machines = ['b']\n", "")?;

    let login = json!({"UserName": "fence", "Password": PASSWORD}).to_string();
    let mut curl = face.curl("https://127.0.0.1:8443/redfish/v1/SessionService/Sessions");
    let answer = curl.args(["--include", "--json", &login]).checked()?;
    let token = ["--header", answer.lines().find(|line| line.starts_with("X-Auth-Token")).unwrap()];
    assert_eq!(face.ask_with(SYSTEM, &token)?.0, 200);

    let taken = face.namespace.run(|| Ok(TcpListener::bind("127.0.0.2:9443")?))?;
    let refusal = face.daemon.change("127.0.0.1:8443", "127.0.0.2:9443").unwrap_err().to_string();
    assert!(refusal.contains("cannot serve Redfish on 127.0.0.2:9443: the port is taken"), "{refusal}");
    assert_eq!(face.ask_with(SYSTEM, &token)?.0, 200);
    let report = String::from_utf8(face.daemon.command(&["doctor"]).output()?.stdout)?;
    assert!(report.contains("127.0.0.2:9443 (Redfish)"), "{report}");
    drop(taken);

    face.daemon.change("127.0.0.2:9443", "0.0.0.0:8443")?;
    assert_eq!(face.ask_with(SYSTEM, &token)?.0, 200);
    face.daemon.change(PASSWORD, "another")?;
    assert_eq!([face.ask_with(SYSTEM, &token)?.0, face.get(SYSTEM)?.0], [401; 2]);
    assert_eq!(face.ask_with(SYSTEM, &["--user", "fence:another"])?.0, 200);

    face.daemon.change(&table().replace(PASSWORD, "another").replace("127.0.0.1", "0.0.0.0"), "")?;
    assert!(!face.namespace.command("ss").arg("-Htln").checked()?.contains("8443"));
    assert!(face.daemon.refusal("redfish list")?.contains("the Redfish service is off"));
    Ok(())
}

#[test]
fn its_certificate_is_private_and_outlasts_a_restore_but_not_a_new_name() -> Result<()> {
    skip_unless_enabled!();
    let mut face = Face::start()?;
    let first = face.certificate()?;
    assert!(!first.contains("PRIVATE"));
    assert_eq!(face.path(OWN_FILE).metadata()?.permissions().mode() & 0o777, 0o600);

    let backup = face.path("backup.tar").display().to_string();
    face.daemon.cli(&["backup", &backup])?;
    face.daemon.kill()?;
    fs::write(face.path(OWN_FILE), "")?;
    assert!(face.daemon.refusal("serve")?.contains("tls.pem is damaged"));
    face.daemon.cli(&["restore", &backup])?;
    face.daemon.start()?;
    assert_eq!(face.certificate()?, first);

    face.daemon.change("[redfish]\n", "[redfish]\nnames = ['bmc.lab.example']\n")?;
    face.daemon.wait_for_log("the old one lacked bmc.lab.example")?;
    assert!(face.get(SYSTEM).is_err());
    face.trust_it()?;
    let mut curl = face.curl("https://bmc.lab.example:8443/redfish/v1");
    curl.args(["--fail", "--resolve", "bmc.lab.example:8443:127.0.0.1"]).checked()?;
    Ok(())
}

#[test]
fn the_operators_certificate_is_taken_at_a_reload() -> Result<()> {
    skip_unless_enabled!();
    let face = Face::start()?;
    let (certificate, _) = certificates::make(face.folder.path())?;
    face.daemon.change("[redfish]\n", "[redfish]\ntls_cert_file = 'tls.crt'\ntls_key_file = 'tls.key'\n")?;
    fs::copy(face.path("ca.crt"), face.path("trusted.crt"))?;
    for version in [["--tls-max", "1.2"], ["--tlsv1.3", "--fail"]] {
        assert_eq!(face.ask_with("/redfish", &version)?.0, 200);
    }
    assert_eq!(face.certificate()?, fs::read_to_string(certificate)?);
    Ok(())
}

#[test]
fn mistakes_in_its_table_are_named() -> Result<()> {
    let (folder, plugs) = (tempfile::tempdir()?, Plugs::new()?);
    certificates::make(folder.path())?;
    let check = |table: &str| -> Result<_> {
        let file = folder.path().join("muster.toml");
        fs::write(&file, format!("server.state_dir = 'state'\n{table}\n{}{MACHINES}", plugs.table()))?;
        Ok(Command::new(env!("CARGO_BIN_EXE_muster")).arg("--config").arg(file).arg("check").output()?)
    };
    let files = |certificate, key| format!("{}tls_cert_file = '{certificate}'\ntls_key_file = '{key}'", table());
    let mistakes = [
        ("[redfish]".to_owned(), "has no `listen`"),
        (table().replace("password", "#"), "has no `password_file`"),
        (table().replace("8443", "8888"), "is the boot port"),
        (table().replace(":8443", ""), "not an IPv4 address and a port"),
        (table().replace("'fence'", "'a:b'"), "no `:` in a user name"),
        (table() + "machines = ['c']", "unknown machine `c`"),
        (table() + "machines = ['real']", "has a Redfish BMC of its own"),
        (table() + "machines = ['woken']", "Wake-on-LAN"),
        (table() + "tls_key_file = 'tls.key'", "go together"),
        (files("tls.key", "tls.key"), "holds no certificate"),
        (files("tls.crt", "tls.crt"), "holds no usable private key"),
        (files("tls.crt", "ca.key"), "not the certificate's"),
    ];
    for (table, text) in mistakes {
        let said = String::from_utf8(check(&table)?.stderr)?;
        assert!(said.contains(text) && !said.contains(PASSWORD), "{table}\n{said}");
    }
    assert!(check(&files("tls.crt", "credential:redfish.key"))?.status.success());
    Ok(())
}
