//! How a cluster, or its hub, is to reach a machine's power. It takes nothing but Redfish.

use super::{Site, plan::Obstacle};
use crate::{
    config::{BmcLogin, Machine, Protocol, Trust},
    face,
};

pub struct BmcAccess {
    pub address: String,
    pub login: BmcLogin,
    pub is_verified: bool,
}

impl BmcAccess {
    /// Its own BMC if that speaks Redfish, and else muster's service.
    pub(super) fn of(Site { app, settings, .. }: Site, machine: &Machine) -> Result<Self, Obstacle> {
        let refuse = |why| Obstacle::Bmc { machine: machine.name.clone(), why };
        let (config, bmc) =
            (app.config(), machine.bmc.as_ref().ok_or_else(|| refuse("which has no `bmc`; give it one"))?);
        let (address, login, trust) = match (&bmc.protocol, config.face.as_ref().filter(|face| face.serves(machine))) {
            (Protocol::Redfish { url, .. }, _) if url.path() == "/" => {
                return Err(refuse("and cannot look for its system; end its address with /redfish/v1/Systems/ID"));
            }
            (Protocol::Redfish { .. }, _) if machine.power.is_some() && !bmc.is_used_for_fencing => {
                return Err(refuse("and muster would undo that; remove its `power`, or give its `bmc` fencing = true"));
            }
            (Protocol::Redfish { url, .. }, _) => {
                // The installer wants the port spelled out.
                let (host, port) =
                    (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
                let login =
                    bmc.login.clone().ok_or_else(|| refuse("and needs a login; give its `bmc` a `username`"))?;
                (format!("redfish+{}://{host}:{port}{}", url.scheme(), url.path()), login, bmc.trust.clone())
            }
            (_, Some(face)) => {
                let trust = if face.identity.is_some() { Trust::System } else { Trust::Authorities(Vec::new()) };
                (face::address_of(app, face, machine), face.login.clone(), trust)
            }
            (_, None) => {
                return Err(refuse("and only by Redfish; give it such a BMC, or serve it with a [redfish] table"));
            }
        };
        let is_verified = settings.verifies_bmc_tls && trust != Trust::Any;
        if is_verified && trust != Trust::System {
            return Err(refuse("and cannot be told to trust its BMC's own certificate; set verify_bmc_tls = false"));
        }
        Ok(Self { address, login, is_verified })
    }

    /// As fencing credentials spell it.
    pub fn verification(&self) -> &'static str {
        if self.is_verified { "Enabled" } else { "Disabled" }
    }
}
