//! The networks as they are served now.

use std::{collections::BTreeMap, net::Ipv4Addr};

use axum::{Json, extract::State};
use ipnet::Ipv4Net;
use muster_core::name::NetworkName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    app::App,
    config::DhcpMode,
    witness::{OtherServer, Protocol},
};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NetworksView {
    pub networks: Vec<NetworkView>,
    /// Why a network is not served, or not wholly.
    pub problems: Vec<String>,
    pub other_dhcp_servers: Vec<OtherServer>,
    /// Requests dropped since the start.
    pub malformed: BTreeMap<Protocol, u64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NetworkView {
    pub name: NetworkName,
    pub interface: Option<String>,
    /// The one of muster's that its machines are told.
    pub address: Option<Ipv4Addr>,
    #[schemars(with = "Option<String>")]
    pub subnet: Option<Ipv4Net>,
    pub dhcp: DhcpMode,
    pub services: Vec<Protocol>,
}

pub(super) async fn list(State(app): State<App>) -> Json<NetworksView> {
    Json(NetworksView::of(&app))
}

impl NetworksView {
    pub(super) fn of(app: &App) -> Self {
        let (config, layout) = (app.config(), app.layout.borrow());
        let networks = config.networks.values().map(|network| {
            let services = network.services;
            let services =
                [(services.dns, Protocol::Dns), (services.tftp, Protocol::Tftp), (services.http, Protocol::Http)];
            NetworkView {
                name: network.name.clone(),
                interface: network.interface.clone(),
                address: layout.endpoints.iter().find(|at| at.network == network.name).map(|at| at.address),
                subnet: layout.subnets.get(&network.name).copied(),
                dhcp: network.dhcp,
                services: services.into_iter().filter_map(|(is_on, protocol)| is_on.then_some(protocol)).collect(),
            }
        });
        let absences = layout.absences.iter().map(ToString::to_string);
        let mismatches = layout.mismatches.iter().map(ToString::to_string);
        let lacks = config.networks.values().filter_map(|network| network.lack());
        let closed = app.witness.closed_ports().into_iter().chain(app.balancer.problems());
        Self {
            networks: networks.collect(),
            problems: absences.chain(mismatches).chain(lacks).chain(closed).collect(),
            other_dhcp_servers: app.witness.rivals(),
            malformed: app.witness.malformed_counts(),
        }
    }
}
