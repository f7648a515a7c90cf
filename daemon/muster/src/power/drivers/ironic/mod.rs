//! OpenStack Ironic, which switches the node through a BMC of its own.

mod http;
mod keystone;
mod node;
mod session;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use muster_core::{
    power::{Boot, BootDevice, Button, PowerState, Reading},
    text::printable,
};
use reqwest::StatusCode;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

pub use self::node::Node;
use self::{
    http::{below, complaint, with_json},
    session::Session,
};
use super::{Driver, Fault, Target, web::Answer};
use crate::config::{
    Bmc, IronicApi,
    cloud::{Cloud, Entrance, Environment, Identity},
};

const POWER: [&str; 2] = ["states", "power"];
/// Ironic gives a BMC a minute.
const AWAITS_OUTCOME: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_secs(1);

pub struct Ironic {
    bmc: Arc<Bmc>,
    api: IronicApi,
    soft_off: Duration,
    /// The cloud is read anew after each rest.
    session: Option<Arc<Session>>,
}

impl Ironic {
    pub fn new(target: &Target, api: &IronicApi) -> Self {
        Self { bmc: target.bmc.clone(), api: api.clone(), soft_off: target.soft_off, session: None }
    }

    fn cloud(&self) -> Result<Cloud, Fault> {
        let Bmc { login, trust, .. } = &*self.bmc;
        match &self.api {
            IronicApi::Direct(url) => Ok(Cloud {
                entrance: Entrance::Direct { endpoint: url.clone(), login: login.clone() },
                trust: trust.clone(),
            }),
            IronicApi::Cloud { cloud, clouds_file } => {
                Cloud::find(cloud.as_deref(), clouds_file.as_deref(), self.bmc.given_trust(), &Environment::own())
                    .map_err(Fault::misconfigured)
            }
        }
    }

    fn session(&mut self) -> Result<Arc<Session>, Fault> {
        let session = self.session.take().map_or_else(|| Session::shared(self.cloud()?), Ok)?;
        Ok(self.session.insert(session).clone())
    }

    pub async fn node(&mut self) -> Result<Node, Fault> {
        let (session, name) = (self.session()?, &self.bmc.name);
        let no_such_name =
            || Fault::not_found(format!("no node can be called \"{}\"; give its UUID or name", printable(name, 200)));
        // Ironic answers such a name with faults that look like its own.
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)) {
            return Err(no_such_name());
        }
        let answer = session.send(|client, root| {
            let mut url = below(root, "v1", &["nodes", name]);
            url.query_pairs_mut().append_pair("fields", node::FIELDS);
            client.get(url)
        });
        let answer = answer.await?;
        // Some words, such as "detail", are routes of their own.
        let is_other_route = matches!(answer.status, StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED)
            || answer.json::<Json>().is_ok_and(|body| body["nodes"].is_array());
        if is_other_route { Err(no_such_name()) } else { successful(answer)?.json() }
    }

    async fn put(&mut self, [group, resource]: [&str; 2], body: Json) -> Result<(), Fault> {
        let node = self.node().await?;
        node.require_idle()?;
        let (session, path) = (self.session()?, ["nodes", &node.uuid, group, resource]);
        successful(session.send(|client, root| with_json(client.put(below(root, "v1", &path)), &body)).await?).map(drop)
    }

    /// Ironic accepts an order before it tries the BMC, and tells of a failure only in the node.
    async fn switch(&mut self, to: PowerState) -> Result<(), Fault> {
        self.put(POWER, json!({"target": format!("power {to}")})).await?;
        let give_up = Instant::now() + AWAITS_OUTCOME;
        while Instant::now() < give_up {
            sleep(POLL).await;
            if let Some(outcome) = self.node().await?.outcome(to) {
                return outcome;
            }
        }
        Ok(())
    }
}

fn successful(answer: Answer) -> Result<Answer, Fault> {
    if answer.status.is_success() {
        return Ok(answer);
    }
    let said = complaint(&answer);
    let quoted = format!("Ironic says: {said}");
    Err(match answer.status {
        StatusCode::CONFLICT => Fault::busy(quoted),
        StatusCode::NOT_ACCEPTABLE => Fault::unsupported("this Ironic is too old; muster needs its API 1.27"),
        StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST if said.starts_with("No valid host") => {
            Fault::unreachable(quoted)
        }
        StatusCode::NOT_FOUND if said.starts_with("Node") => {
            Fault::not_found(format!("{quoted}; give its UUID or name, and a login whose project may see it"))
        }
        StatusCode::NOT_FOUND => Fault::misconfigured("there is no Ironic at this address; its usual port is 6385"),
        StatusCode::BAD_REQUEST if said.contains("not support") || said.starts_with("Invalid boot device") => {
            Fault::unsupported(quoted)
        }
        _ => answer.fault(&said),
    })
}

#[async_trait]
impl Driver for Ironic {
    async fn state(&mut self) -> Result<Reading, Fault> {
        self.node().await?.reading()
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        match button {
            Button::On => self.switch(PowerState::On).await,
            Button::Off => self.switch(PowerState::Off).await,
            // Ironic locks the node while it waits, so it must not wait longer than muster does. Nor less: it would
            // take a late shutdown for an accident, and switch the node on again.
            Button::Shutdown => {
                let timeout = Some(self.soft_off.as_secs()).filter(|seconds| *seconds > 0);
                self.put(POWER, json!({"target": "soft power off", "timeout": timeout})).await
            }
        }
    }

    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        let device = if boot.device == BootDevice::Network { "pxe" } else { "disk" };
        self.put(["management", "boot_device"], json!({"boot_device": device, "persistent": !boot.once})).await
    }

    async fn rest(&mut self) {
        self.session = None;
    }

    fn account(&self) -> Option<String> {
        match self.cloud().ok()?.entrance {
            Entrance::Direct { endpoint, login } => {
                login.map(|login| format!("{endpoint} {:?} {}", login.username, login.password.expose()))
            }
            Entrance::Keystone(keystone) => {
                let (Identity::Password { password: secret, .. } | Identity::Application { secret, .. }) =
                    &keystone.identity;
                Some(format!("{} {:?} {}", keystone.url, keystone.identity, secret.expose()))
            }
        }
    }
}
