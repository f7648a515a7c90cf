//! The same listeners as a configuration for HAProxy, for a balancer that is not muster.

use muster_core::balancer::{
    Backend, CONNECT_TIMEOUT, FAILURES_TO_LEAVE, Listener, PASSES_TO_JOIN, PROBE_PAUSE, PROBE_TIMEOUT, Probe,
};

use super::relay::{KEEPALIVE_AFTER, KEEPALIVE_EVERY, KEEPALIVE_TRIES};

/// Every value in it is a number, an address or a DNS label, so nothing needs quoting.
pub fn haproxy_config(listeners: &[Listener]) -> String {
    let mut lines = vec!["# Made by `muster cluster haproxy`, for HAProxy 2.4 or later.".to_owned()];
    lines.extend(defaults());
    lines.extend(listeners.iter().flat_map(listen));
    lines.join("\n") + "\n"
}

fn section(head: String, settings: Vec<String>) -> impl Iterator<Item = String> {
    [String::new(), head].into_iter().chain(settings.into_iter().map(|setting| format!("    {setting}")))
}

fn defaults() -> impl Iterator<Item = String> {
    let mut settings = vec![
        "mode tcp".to_owned(),
        "retries 3".to_owned(),
        "option redispatch 1".to_owned(),
        format!("timeout connect {}s", CONNECT_TIMEOUT.as_secs()),
        format!("timeout check {}s", PROBE_TIMEOUT.as_secs()),
        format!("default-server inter {}s fall {FAILURES_TO_LEAVE} rise {PASSES_TO_JOIN}", PROBE_PAUSE.as_secs()),
        "# A watch may be silent for hours, so keepalive finds the dead.".to_owned(),
        "timeout client 24h".to_owned(),
        "timeout server 24h".to_owned(),
        "option tcpka".to_owned(),
    ];
    for side in ["cli", "srv"] {
        settings.push(format!("{side}tcpka-idle {}s", KEEPALIVE_AFTER.as_secs()));
        settings.push(format!("{side}tcpka-intvl {}s", KEEPALIVE_EVERY.as_secs()));
        settings.push(format!("{side}tcpka-cnt {KEEPALIVE_TRIES}"));
    }
    section("defaults".to_owned(), settings)
}

fn listen(Listener { cluster, service, address, backends, only_from }: &Listener) -> impl Iterator<Item = String> {
    let mut settings = vec![format!("bind {address}")];
    if let Some(networks) = only_from {
        settings.extend(networks.iter().map(|network| format!("tcp-request connection accept if {{ src {network} }}")));
        settings.push("tcp-request connection reject".to_owned());
    }
    let balance: &[&str] =
        if service.is_sticky { &["balance source", "hash-type consistent"] } else { &["balance roundrobin"] };
    settings.extend(balance.iter().map(ToString::to_string));
    let (path, check) = match service.probe {
        Probe::Tcp => (None, "check".to_owned()),
        Probe::Https { path } => (Some(path), "check check-ssl verify none".to_owned()),
        Probe::Http { port, path } => (Some(path), format!("check port {port}")),
    };
    settings.extend(path.map(|path| format!("option httpchk GET {path}")));
    settings.extend(backends.iter().map(|Backend { machine, address, is_backup }| match address {
        Some(address) => {
            format!("server {machine} {address}:{} {check}{}", service.port, if *is_backup { " backup" } else { "" })
        }
        None => format!("# {machine} has no known address"),
    }));
    section(format!("listen {cluster}-{}", service.name), settings)
}
