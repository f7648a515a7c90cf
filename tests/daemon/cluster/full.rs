//! A rebuild behind muster's balancer, while a worker of the old cluster still runs.

use std::{net::TcpListener, time::Duration};

use anyhow::{Context, Result};
use muster_lab::{skip_unless_enabled, wait_until};

use super::new_site::NewSite;

#[test]
fn an_old_worker_leaves_the_ingress_when_the_new_cluster_begins() -> Result<()> {
    skip_unless_enabled!(full);
    let keys = "api_vip = '10.20.0.2'\ningress_vip = '10.20.0.3'\ncni = 'none'";
    let mut site = NewSite::new(keys, &[("cp1", "role = 'control-plane'"), ("w1", "")], &[])?;
    let wait_for_ingress = |site: &NewSite, expected: &[bool]| {
        wait_until(&format!("the ingress's backends to be {expected:?}"), Duration::from_mins(1), || {
            let status = site.status()?;
            let backends = status["balancer"][1]["backends"].as_array().context("no ingress")?;
            Ok(backends.iter().map(|it| it["is_up"] == true).collect::<Vec<_>>() == expected)
        })
    };
    site.install("cp1", &[])?;
    site.install("w1", &[])?;
    site.wait_until_ready()?;
    let start_ingress = |site: &NewSite| site.hosts["w1"].namespace.run(|| Ok(TcpListener::bind("0.0.0.0:80")?));
    let old_ingress = start_ingress(&site)?;
    site.cli("cluster rebuild prod --wipe")?;
    wait_for_ingress(&site, &[true])?;

    site.install("cp1", &[])?;
    wait_for_ingress(&site, &[])?;
    // An install waits until nothing listens on the machine.
    drop(old_ingress);
    site.install("w1", &[])?;
    let _new_ingress = start_ingress(&site)?;
    site.wait_until_ready()?;
    wait_for_ingress(&site, &[true])
}
