//! Redfish, as the vendors speak it.

mod boot;
mod discovery;
pub(super) mod messages;
mod reset;
mod service;
mod session;

use async_trait::async_trait;
use muster_core::power::{Boot, Button, FaultKind, Reading};
use url::Url;

use self::service::{Resource, Service};
use super::{Driver, Fault, Target};
use crate::config::BootMode;

pub struct Redfish {
    service: Service,
    /// The system that the address names.
    named: Option<Url>,
    found: Option<Url>,
    last_boot_mode: Option<BootMode>,
}

impl Redfish {
    pub fn new(target: &Target, url: &Url, uses_session: bool) -> Result<Self, Fault> {
        Ok(Self {
            service: Service::new(&target.bmc, url, uses_session)?,
            named: (url.path() != "/").then(|| url.clone()),
            found: None,
            last_boot_mode: target.boot_mode,
        })
    }

    async fn system(&mut self) -> Result<Resource, Fault> {
        if let Some(url) = &self.named {
            return discovery::named_system(&mut self.service, url).await;
        }
        if let Some(url) = &self.found {
            match self.service.get(url).await {
                // New firmware may have given it another id.
                Err(fault) if fault.kind == FaultKind::NotFound => self.found = None,
                outcome => return outcome,
            }
        }
        let system = discovery::only_system(&mut self.service).await?;
        self.found = Some(system.url.clone());
        Ok(system)
    }
}

#[async_trait]
impl Driver for Redfish {
    async fn state(&mut self) -> Result<Reading, Fault> {
        reset::reading(&self.system().await?)
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        let system = self.system().await?;
        reset::press(&mut self.service, &system, button).await
    }

    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        let system = self.system().await?;
        boot::set(&mut self.service, &system, boot, self.last_boot_mode).await
    }

    async fn rest(&mut self) {
        self.service.log_out().await;
    }
}
