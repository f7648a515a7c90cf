//! What is read from the daemon's memory at each scrape. It needs no database.

use std::fmt;

use muster_core::dhcp::Usage;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::COUNTERS;
use crate::{app::App, balancer::ListenerStatus};

pub(super) async fn render(app: &App) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("muster");
    let census = app.census().await.map(|(state, count)| ([("state", state.to_string())], count as i64));
    gauges(&mut registry, "machines", "Machines in each state", census);
    machines(&mut registry, app);
    networks(&mut registry, app);
    balancer(&mut registry, app);
    daemon(&mut registry, app);
    COUNTERS.register(&mut registry);
    let mut text = String::new();
    encode(&mut text, &registry)?;
    Ok(text)
}

/// Only the declared: the network chooses the names of the others.
fn machines(registry: &mut Registry, app: &App) {
    let config = app.config();
    let records: Vec<_> = config.machines.values().map(|it| (it, app.tracker.record(&it.name))).collect();
    let states = records.iter().map(|(machine, record)| {
        let cluster = machine.membership.as_ref().map(|it| it.cluster.name.to_string()).unwrap_or_default();
        ([("machine", machine.name.to_string()), ("cluster", cluster), ("state", record.state.to_string())], 1)
    });
    gauges(registry, "machine_state", "The present state of each declared machine", states);
    let since = (records.iter())
        .filter_map(|(machine, record)| Some(([("machine", machine.name.to_string())], record.since?.as_second())));
    gauges(registry, "machine_state_since_timestamp_seconds", "When it entered that state", since);
}

fn networks(registry: &mut Registry, app: &App) {
    let usage = app.dhcp.usage();
    let each = |figure: fn(&Usage) -> Option<u64>| {
        usage.iter().filter_map(move |(name, usage)| Some(([("network", name.to_string())], figure(usage)? as i64)))
    };
    gauges(registry, "dhcp_leases", "Running leases, reservations included", each(|it| Some(it.leases)));
    let help = "Addresses of the range that are leased, offered or found in use";
    gauges(registry, "dhcp_range_used_addresses", help, each(|it| Some(it.range?.used)));
    let help = "Addresses of the range that can be offered";
    gauges(registry, "dhcp_range_free_addresses", help, each(|it| Some(it.range?.free)));

    let malformed = Family::<_, Counter>::default();
    for (protocol, count) in app.witness.malformed_counts() {
        malformed.get_or_create(&[("protocol", protocol.to_string().to_lowercase())]).inc_by(count);
    }
    registry.register("malformed_requests", "Requests dropped as malformed", malformed);
}

fn balancer(registry: &mut Registry, app: &App) {
    let listeners = app.balancer.statuses();
    let labels = |it: &ListenerStatus| [("cluster", it.cluster.to_string()), ("service", it.service.clone())];
    let with = |it: &ListenerStatus, third| {
        let [cluster, service] = labels(it);
        [cluster, service, third]
    };
    let each = |figure: fn(&ListenerStatus) -> i64| listeners.iter().map(move |it| (labels(it), figure(it)));
    gauges(registry, "balancer_listening", "Whether the address and port are held", each(|it| it.is_held.into()));
    gauges(registry, "balancer_open_connections", "Connections that are open", each(|it| it.connections.open as i64));
    let backends = listeners.iter().flat_map(|it| {
        it.backends
            .iter()
            .map(move |backend| (with(it, ("machine", backend.machine.to_string())), backend.is_up.into()))
    });
    gauges(registry, "balancer_backend_up", "Whether a machine gets new connections", backends);

    let connections = Family::<_, Counter>::default();
    for listener in &listeners {
        let counts = listener.connections;
        for (outcome, count) in [
            ("forwarded", counts.forwarded),
            ("no-backend", counts.no_backend),
            ("over-limit", counts.over_limit),
            ("not-admitted", counts.not_admitted),
        ] {
            connections.get_or_create(&with(listener, ("outcome", outcome.to_owned()))).inc_by(count);
        }
    }
    registry.register("balancer_connections", "What became of connections to the load balancer", connections);
}

fn daemon(registry: &mut Registry, app: &App) {
    gauges(registry, "build_info", "The running version", [([("version", env!("CARGO_PKG_VERSION").to_owned())], 1)]);
    let layout_problems = app.layout.borrow().problem_count();
    let rival_seen = app.witness.rivals().iter().map(|rival| rival.last_seen.as_second()).max();
    for (name, help, value) in [
        ("start_time_seconds", "When the daemon started", app.tracker.clock().listening_since.as_second()),
        ("last_reload_successful", "0 after a refused reload", app.refused_reload.borrow().is_none().into()),
        ("closed_listeners", "Ports that should be open and are not", app.witness.closed_ports().len() as i64),
        ("network_problems", "Interfaces that are missing or do not fit the configuration", layout_problems as i64),
        ("other_dhcp_server_seen_timestamp_seconds", "When a rival last answered, or 0", rival_seen.unwrap_or(0)),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
}

fn gauges<const N: usize>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = ([(&'static str, String); N], i64)>,
) {
    let family = Family::<_, Gauge>::default();
    for (labels, value) in samples {
        family.get_or_create(&labels).set(value);
    }
    registry.register(name, help, family);
}
