//! Who may do what.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, skip_unless_enabled};
use serde_json::json;

use super::{Api, URL};
use crate::{power::certificates, rig::Rig};

const SECRETS: [&str; 6] = ["kubeconfig", "kubeadmin-password", "guestinfo", "render", "toml", "tokens"];

#[test]
fn nothing_is_changed_without_a_token_with_a_read_only_one_or_from_another_origin() -> Result<()> {
    skip_unless_enabled!();
    let api = Api::with("")?;
    let state = || Ok::<_, anyhow::Error>((api.rig.json(&["machine", "list"])?, api.rig.json(&["token", "list"])?));
    let (before, document) = (state()?, api.ask("", "GET /v1/openapi.json", &[])?.1);
    let mut changing = 0;
    for (path, operations) in document["paths"].as_object().context("no paths")? {
        for method in operations.as_object().context("no methods")?.keys() {
            let route = format!("{} {}", method.to_uppercase(), path.replace("{name}", "node"));
            let status = |token: &str, headers: &[&str]| {
                let body = ["-d", r#"{"name": "new", "mac": ["52:54:00:00:00:09"]}"#];
                api.ask(token, &route, &[&body, headers].concat()).map(|(status, _)| status)
            };
            assert_eq!([status("", &[])?, status(&api.admin[..40], &[])?], [401; 2], "{route}");
            for header in [
                "Origin: http://evil.example",
                "Origin: http://127.0.0.1:8891",
                "Origin: null",
                "Sec-Fetch-Site: same-site",
            ] {
                assert_eq!(status(&api.admin, &["-H", header])?, 403, "{route} with {header}");
            }
            changing += usize::from(method != "get");
            if method != "get" || SECRETS.iter().any(|secret| path.ends_with(secret)) {
                assert_eq!(status(&api.reader, &[])?, 403, "{route}");
            }
            if path.contains("tokens") {
                assert_eq!(status(&api.admin, &[])?, 403, "{route}");
            } else if method != "get" {
                let misplaced = match operations[method].get("requestBody") {
                    Some(_) => api.ask(&api.admin, &format!("{route}?dry_run=true"), &["-d", "{}"])?,
                    None => api.ask(&api.admin, &route, &["-d", r#"{"dry_run":true}"#])?,
                };
                assert!(misplaced.1["error"].to_string().contains("this route takes no"), "{route}: {misplaced:?}");
            }
        }
    }
    assert!(changing > 20 && state()? == before);
    assert_eq!(api.ask("", &format!("POST /v1/machines/node/install?token={}", api.admin), &[])?.0, 401);
    let preflight = api.curl("", "OPTIONS /v1/machines").args(["-i", "-H", "Origin: http://evil.example"]).checked()?;
    assert!(!preflight.to_lowercase().contains("access-control-allow"), "{preflight}");

    assert_eq!(api.ask(&api.reader, "GET /v1/machines", &[])?, (200, before.0));
    let (status, refusal) = api.ask(&api.admin, "POST /v1/machines/node/install?wipe=true&dryrun=true", &[])?;
    assert!(status == 400 && refusal["error"].to_string().contains("dry_run"), "a slip must not wipe: {refusal}");
    let (status, done) =
        api.ask(&api.admin, "POST /v1/machines/node/install?wipe=true", &["-H", &format!("Origin: {URL}")])?;
    assert_eq!((status, &done["machine"]["order"]["wipe"]), (200, &json!(true)));
    api.rig.daemon.wait_for_log("token ops at 127.0.0.1 asks: POST /v1/machines/node/install?wipe=true\n")
}

#[test]
fn a_token_is_kept_as_a_digest_and_lasts_until_it_is_revoked() -> Result<()> {
    skip_unless_enabled!();
    let mut api = Api::with("")?;
    assert!(api.rig.refusal(&["token", "create", "OPS"])?.contains("already"));
    api.rig.daemon.cli(&["token", "revoke", "screen"])?;
    for _ in 0..2 {
        assert_eq!(api.ask(&api.reader, "GET /v1/whoami", &[])?.0, 401);
        assert_eq!(api.ask(&api.admin, "GET /v1/whoami", &[])?.1["role"], "admin");
        api.rig.restart()?;
    }
    for file in ["state/muster.db", "state/muster.db-wal", "muster.log"] {
        let text = String::from_utf8_lossy(&fs::read(api.rig.path(file))?).into_owned();
        assert!(!text.contains(&api.admin) && !text.contains(&api.reader), "{file}");
    }
    Ok(())
}

#[test]
fn the_port_is_closed_by_default_and_leaves_loopback_only_with_tls() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let is_open = |at: &'static str| rig.controller.run(|| Ok(TcpStream::connect(at).is_ok()));
    assert!(!is_open("127.0.0.1:8890")?);
    rig.edit("[image.own]", "[api]\n[image.own]")?;
    rig.daemon.cli(&["reload"])?;
    assert!(is_open("127.0.0.1:8890")? && !is_open("192.168.25.1:8890")?);
    assert_eq!(rig.node.get("/v1/machines")?.status, 404, "the boot port has no API");

    let mut kept = rig.controller.run(|| Ok(TcpStream::connect("127.0.0.1:8890")?))?;
    kept.write_all(b"GET /icon.svg HTTP/1.1\r\nHost: a\r\n\r\n")?;
    kept.read_exact(&mut [0; 12])?;

    rig.edit("[api]", "[api]\nlisten = '0.0.0.0:8890'")?;
    assert!(rig.refusal(&["reload"])?.contains("without TLS"));
    assert!(!is_open("192.168.25.1:8890")?);
    certificates::make(&rig.path(""))?;
    rig.edit("[api]", "[api]\ntls_cert_file = 'tls.crt'\ntls_key_file = 'tls.key'")?;
    rig.daemon.cli(&["reload"])?;
    let (_, mut rest) = (kept.write_all(b"GET /icon.svg HTTP/1.1\r\nHost: a\r\n\r\n"), Vec::new());
    let _ = kept.read_to_end(&mut rest);
    assert!(!String::from_utf8(rest)?.contains("HTTP/1.1"), "a connection to the former address has ended");
    let token = rig.json(&["token", "create", "far"])?["token"].take();
    let curl = |scheme: &str| {
        let mut curl = rig.node.namespace.command("curl");
        curl.args(["-fsS", "--connect-to", "::192.168.25.1:", "--oauth2-bearer", token.as_str().unwrap_or_default()]);
        curl.arg("--cacert").arg(rig.path("ca.crt")).arg(format!("{scheme}://127.0.0.1:8890/v1/whoami")).checked()
    };
    assert!(curl("https")?.contains("read-only") && curl("http").is_err());
    Ok(())
}
