//! OpenShift's table of ports against real TLS and HTTP servers, through muster's listeners and through HAProxy.

use std::{collections::BTreeSet, fs};

use muster::balancer::{Frontend, Means, haproxy_config};
use muster_core::balancer::{Duty, Fronts, Listener, Member, OPENSHIFT, listeners};
use muster_lab::{Peer, Process, skip_unless_enabled, tethered};

use super::{
    backend::{Call, Echo},
    *,
};

const MEMBERS: [(&str, Duty, u8); 4] = [
    ("bootstrap", Duty::Bootstrap, 10),
    ("master", Duty::ControlPlane, 11),
    ("left", Duty::Worker, 21),
    ("right", Duty::Worker, 22),
];

fn table() -> Result<Vec<Listener>> {
    let member = |(name, duty, number): (&str, Duty, u8)| {
        Ok(Member { machine: name.parse()?, duty, address: Some([10, 0, 1, number].into()) })
    };
    let members = MEMBERS.into_iter().map(member).collect::<Result<Vec<_>>>()?;
    let fronts = Fronts { api: Some([10, 0, 1, 2].into()), ingress: Some([10, 0, 1, 3].into()) };
    Ok(listeners(&"ocp".parse()?, OPENSHIFT, fronts, &members, &["10.0.1.0/25".parse()?]))
}

fn stage() -> Result<Site> {
    let site = Site::new("")?;
    site.namespace.ip("address add 10.0.1.2/32 dev lab0")?;
    site.namespace.ip("address add 10.0.1.3/32 dev lab0")?;
    Ok(site)
}

#[test]
fn through_muster() -> Result<()> {
    skip_unless_enabled!();
    #[expect(deprecated, reason = "the daemon's own provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (site, (_stop, stopped)) = (stage()?, tokio::sync::oneshot::channel::<()>());
    let namespace = site.namespace.clone();
    let serve = async {
        let (means, mut frontends) = (Means::new()?, Vec::new());
        for listener in table()? {
            let mut frontend = Frontend::new(&listener, &means);
            frontend.follow(listener);
            frontend.open()?;
            frontends.push(frontend);
        }
        let _ = stopped.await;
        Ok(())
    };
    std::thread::spawn(move || {
        namespace.run(|| tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve)).unwrap();
    });
    is_balanced(&site)
}

#[test]
fn through_haproxy() -> Result<()> {
    skip_unless_enabled!();
    let site = stage()?;
    fs::write(site.path("haproxy.cfg"), haproxy_config(&table()?))?;
    let mut haproxy = Peer::Haproxy.command(&site.namespace)?;
    // -dW refuses a configuration that gives a warning.
    haproxy.args(["-dW", "-db", "-n", "100", "-f"]).arg(site.path("haproxy.cfg"));
    let mut haproxy = Process::spawn_logged(&mut haproxy, &site.path("haproxy.log"))?;
    let result = is_balanced(&site);
    haproxy.ensure_running().and(result)
}

/// With `-HTTP`, openssl's server sends a file as the whole answer.
fn answer(site: &Site, machine: &str, path: &str, status: &str) -> Result<()> {
    fs::create_dir_all(site.path(machine))?;
    fs::write(site.path("answer"), format!("HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n{machine}", machine.len()))?;
    Ok(fs::rename(site.path("answer"), site.path(machine).join(path))?)
}

fn is_balanced(site: &Site) -> Result<()> {
    let new_certificate =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout key -out crt";
    tethered("openssl").current_dir(site.path(".")).args(new_certificate.split(' ')).checked()?;
    let (mut servers, mut routers, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
    for (name, duty, number) in MEMBERS {
        let namespace = host(site, number)?.namespace;
        let mut start = |program: &str, arguments: &str| -> Result<()> {
            let mut command = namespace.command(program);
            command.current_dir(site.path(name)).args(arguments.split(' '));
            servers.push(Process::spawn_logged(&mut command, &site.path(&format!("{name}.log")))?);
            Ok(())
        };
        if duty == Duty::Worker {
            fs::create_dir_all(site.path(name).join("healthz"))?;
            fs::write(site.path(name).join("healthz/ready"), "ok")?;
            start("busybox", "httpd -f -p 1936")?;
            routers.extend([Echo::start(&namespace, 80, name)?, Echo::start(&namespace, 443, name)?]);
        } else {
            answer(site, name, "healthz", "200 OK")?;
            answer(site, name, "readyz", if duty == Duty::Bootstrap { "200 OK" } else { "500 Not Ready" })?;
            for port in [6443, 22623] {
                start("openssl", &format!("s_server -quiet -HTTP -cert ../crt -key ../key -accept {port}"))?;
            }
        }
        hosts.push(namespace);
    }
    let (inside, outside) = (host(site, 50)?.namespace, host(site, 200)?.namespace);
    let ask = |from: &Namespace, port: u16| -> Result<String> {
        let asked =
            from.command("curl").args(["-sk", "-m", "10", &format!("https://10.0.1.2:{port}/healthz")]).output()?;
        Ok(String::from_utf8(asked.stdout)?)
    };
    let wait_for = |port: u16, machine: &str| {
        wait_until(&format!("only {machine} on {port}"), PATIENCE, || {
            Ok([ask(&inside, port)?, ask(&inside, port)?] == [machine; 2])
        })
    };

    // The API goes by /readyz and the other by /healthz.
    wait_for(6443, "bootstrap")?;
    wait_for(22623, "master")?;
    assert_eq!([ask(&outside, 6443)?, ask(&outside, 22623)?], ["bootstrap", ""]);
    answer(site, "master", "readyz", "200 OK")?;

    let mut clients = Vec::new();
    for number in 60..72 {
        inside.ip(&format!("address add 10.0.1.{number}/24 dev eth0"))?;
        clients.push(format!("10.0.1.{number}"));
    }
    // Each client calls both ports twice.
    let homes = || -> Result<Vec<[String; 4]>> {
        let home = |client: &String| {
            inside.ip(&format!("route replace 10.0.1.3 dev eth0 src {client}"))?;
            Ok([80, 80, 443, 443]
                .map(|port| Call::new(&inside, &format!("10.0.1.3:{port}")).map(|it| it.backend).unwrap_or_default()))
        };
        clients.iter().map(home).collect()
    };
    wait_until("sticky clients on both routers", PATIENCE, || {
        let homes = homes()?;
        let used: BTreeSet<_> = homes.iter().flatten().map(String::as_str).collect();
        Ok(used == ["left", "right"].into() && homes.iter().all(|home| home[0] == home[1] && home[2] == home[3]))
    })?;
    // Its ports stay open.
    fs::remove_file(site.path("left/healthz/ready"))?;
    wait_until("the unready router to leave", PATIENCE, || Ok(homes()?.iter().flatten().all(|name| name == "right")))?;
    wait_for(6443, "master")
}
