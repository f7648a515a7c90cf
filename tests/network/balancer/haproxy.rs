//! What `muster cluster haproxy` prints, in a real HAProxy.

use std::{fs, process::Output};

use muster_lab::{Peer, Process, skip_unless_enabled};

use super::{
    backend::{Echo, answerers},
    *,
};

fn print(site: &Site, on: &Namespace) -> Result<Output> {
    let mut muster = on.command(env!("CARGO_BIN_EXE_muster"));
    Ok(muster.arg("--config").arg(site.path("muster.toml")).args(["cluster", "haproxy", "prod"]).output()?)
}

/// Gives the configuration, once HAProxy has found no fault with it.
fn checked(site: &Site, printed: &Output) -> Result<String> {
    assert!(printed.status.success(), "{printed:?}");
    fs::write(site.path("haproxy.cfg"), &printed.stdout)?;
    Peer::Haproxy.command(&site.namespace)?.args(["-dW", "-c", "-f"]).arg(site.path("haproxy.cfg")).checked()?;
    Ok(String::from_utf8(printed.stdout.clone())?)
}

#[test]
fn it_balances_and_needs_neither_the_daemon_nor_its_interface() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&config(&format!("{API}\n{INGRESS}\nload_balancer = 'external'"), &[11, 12], &[21, 22]))?;
    let outer = host(&site, 2)?.namespace;
    outer.ip("address add 10.0.1.3/24 dev eth0")?;
    let printed = checked(&site, &print(&site, &outer)?)?;
    assert!(printed.contains("server m12 10.0.1.12:6443 check check-ssl verify none\n"), "{printed}");

    let (one, two) = (host(&site, 21)?.namespace, host(&site, 22)?.namespace);
    let (first, _second) = (Echo::start(&one, 80, "m21")?, Echo::start(&two, 80, "m22")?);
    let mut haproxy = Peer::Haproxy.command(&outer)?;
    haproxy.args(["-db", "-n", "100", "-f"]).arg(site.path("haproxy.cfg"));
    let _haproxy = Process::spawn_logged(&mut haproxy, &site.path("haproxy.log"))?;
    let calls = || answerers(&site.namespace, "10.0.1.3:80", 4);
    wait_until("HAProxy to balance", PATIENCE, || Ok(calls().is_ok_and(|names| names == "m21 m21 m22 m22")))?;
    drop(first);
    assert_eq!(calls()?, "m22 m22 m22 m22");
    Ok(())
}

#[test]
fn a_lease_is_asked_of_the_daemon_and_the_endpoint_gives_the_port() -> Result<()> {
    skip_unless_enabled!();
    let config = config("load_balancer = 'external'\napi_endpoint = 'lb.example:8443'", &[11, 12], &[]);
    let site = Site::new(&config.replace("ip = '10.0.1.11'\n", "").replace("ip = '10.0.1.12'\n", ""))?;
    let refusal = |words: &str| -> Result<()> {
        let printed = print(&site, &site.namespace)?;
        let said = String::from_utf8_lossy(&printed.stderr);
        assert!(printed.status.code() == Some(1) && printed.stdout.is_empty() && said.contains(words), "{said}");
        Ok(())
    };
    refusal("m11 has no `ip` on the cluster's network")?;
    let _daemon = site.serve()?;
    refusal("nothing would be behind port 8443")?;

    site.plug("lab0", 11)?.udhcpc(&[])?.next("event bound")?;
    let printed = print(&site, &site.namespace)?;
    let (text, said) = (checked(&site, &printed)?, String::from_utf8_lossy(&printed.stderr));
    assert!(text.contains("bind 0.0.0.0:8443\n") && text.contains("server m11 10.0.1.10"), "{text}");
    assert!(said.contains("only by a lease") && said.contains("m12 is left out"), "{said}");
    Ok(())
}
