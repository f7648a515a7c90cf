//! kubectl and kubeadm through the VIP, to real API servers.

use std::collections::BTreeSet;

use muster_lab::{ControlPlane, Process, skip_unless_enabled};
use nix::sys::signal::Signal;
use serde_json::Value;

use super::*;

#[test]
fn an_api_server_dies_behind_the_vip_and_no_request_fails() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(API, &[11, 12, 13, 14], &[]))?;
    let hosts = [host(&site, 11)?, host(&site, 12)?, host(&site, 13)?];
    let daemon = site.serve()?;
    // kubeadm's later phases and the controller manager go through the VIP.
    let plane = ControlPlane::start(&hosts[0].namespace, [10, 0, 1, 11].into(), "10.0.1.2", &site.path("."))?;
    let another = |index: u8| {
        let mut server = plane.another_api_server(&hosts[usize::from(index)].namespace, [10, 0, 1, 11 + index].into());
        Process::spawn_logged(server.arg("--shutdown-delay-duration=10m"), &site.path(&format!("api-{index}.log")))
    };
    let (mut killed, mut stopping) = (another(1)?, another(2)?);
    let answerers = |count| -> Result<Vec<String>> {
        let ask = |_| {
            let api: Value =
                serde_json::from_str(&plane.kubectl(&["--server=https://10.0.1.2:6443", "get", "--raw=/api"])?)?;
            Ok(api["serverAddressByClientCIDRs"][0]["serverAddress"].as_str().unwrap_or_default().replace(":6443", ""))
        };
        Ok((0..count).map(ask).collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
    };
    wait_for_backend(&site, "api", 12, true)?;
    wait_for_backend(&site, "api", 13, true)?;
    assert_eq!(answerers(6)?, ["10.0.1.11", "10.0.1.12", "10.0.1.13"]);

    // It goes on serving, and only /readyz tells.
    stopping.signal(Signal::SIGTERM)?;
    killed.kill()?;
    assert!(!answerers(4)?.contains(&"10.0.1.12".to_owned()));
    daemon.wait_for_log("m12: is down behind 10.0.1.2:6443 (api of cluster prod): it refuses connections")?;
    daemon.wait_for_log("m13: is down behind 10.0.1.2:6443 (api of cluster prod): /readyz answers 500")?;
    stopping.ensure_running()?;
    assert_eq!(answerers(3)?, ["10.0.1.11"]);
    Ok(())
}
