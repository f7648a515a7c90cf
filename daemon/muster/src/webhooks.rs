//! Tells other servers of changes of state. Each webhook reads them from the store at its own pace, so a slow one
//! holds up neither a machine nor another webhook, and a restart loses nothing.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use muster_core::name::WebhookName;
use reqwest::{Certificate, Client, StatusCode, header, redirect::Policy};
use ring::hmac;
use serde::Serialize;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use crate::{
    app::App,
    config::Webhook,
    error::chain,
    store::{
        StoreError,
        state_changes::{self, ChangeId, StateChange},
    },
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A room that boots changes records all the time.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

type Running = HashMap<WebhookName, (Arc<Webhook>, AbortOnDropHandle<()>)>;

#[derive(Default)]
pub struct Webhooks(Mutex<Running>);

impl Webhooks {
    /// Goes by the present configuration. Every later change of state reaches its webhooks.
    pub async fn follow(&self, app: &App) -> Result<(), StoreError> {
        let config = app.config();
        let names = Vec::from_iter(config.webhooks.keys().cloned());
        let stored = app.store.run(move |db| state_changes::keep_webhooks(db, &names)).await;
        let mut running = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        running.retain(|name, (webhook, _)| config.webhooks.get(name) == Some(webhook));
        for (name, webhook) in &config.webhooks {
            running.entry(name.clone()).or_insert_with(|| {
                let courier = Courier { name: name.clone(), webhook: webhook.clone(), client: None, is_failing: false };
                (webhook.clone(), AbortOnDropHandle::new(tokio::spawn(courier.run(app.clone()))))
            });
        }
        stored
    }
}

#[derive(Serialize)]
struct Payload<'a> {
    id: ChangeId,
    #[serde(flatten)]
    change: &'a StateChange,
    /// What chat services show.
    text: String,
}

struct Miss {
    cause: String,
    may_pass: bool,
}

struct Courier {
    name: WebhookName,
    webhook: Arc<Webhook>,
    client: Option<Client>,
    is_failing: bool,
}

impl Courier {
    async fn run(mut self, app: App) {
        let (mut records, mut discoveries) = (app.tracker.changes(), app.discovery.changes());
        loop {
            match self.deal_with_a_page(&app).await {
                Ok(true) => {}
                Ok(false) => {
                    tokio::select! {
                        _ = records.changed() => {}
                        _ = discoveries.changed() => {}
                    }
                    sleep(BETWEEN_LOOKS).await;
                }
                // Others report a failing store.
                Err(_) => sleep(LONGEST_PAUSE).await,
            }
        }
    }

    /// Tells whether there was one.
    async fn deal_with_a_page(&mut self, app: &App) -> Result<bool, StoreError> {
        let name = self.name.clone();
        let page = app.store.run(move |db| state_changes::due(db, &name)).await?;
        let last = page.last().map(|(id, _)| *id);
        for (id, change) in page {
            let is_wanted = self.webhook.wants(&change.machine, change.state);
            if is_wanted {
                self.deliver(id, &change).await;
            }
            if is_wanted || Some(id) == last {
                let name = self.name.clone();
                app.store.run(move |db| state_changes::dealt_with(db, &name, id)).await?;
            }
        }
        Ok(last.is_some())
    }

    /// It is tried at least once, however old it is.
    async fn deliver(&mut self, id: ChangeId, change: &StateChange) {
        let (name, origin) = (self.name.clone(), self.webhook.origin.clone());
        let StateChange { machine, state, status, time, .. } = change;
        let text = for_chat(&format!("{machine} is {state}: {status}"));
        let body = serde_json::to_vec(&Payload { id, change, text }).unwrap_or_default();
        let give_up = time.checked_add(self.webhook.give_up_after).unwrap_or(Timestamp::MAX);
        let mut pause = FIRST_PAUSE;
        while let Err(Miss { cause, may_pass }) = self.post(id, &body).await {
            let was_failing = std::mem::replace(&mut self.is_failing, true);
            if !may_pass || Timestamp::now() >= give_up {
                return warn!(%machine, stage = "webhook", "webhook {name} is not told that it is {state}: {origin} {cause}");
            }
            if !was_failing {
                warn!("webhook {name} fails, and is tried again: {origin} {cause}");
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        if std::mem::take(&mut self.is_failing) {
            info!("webhook {name} works again");
        }
    }

    async fn post(&mut self, id: ChangeId, body: &[u8]) -> Result<(), Miss> {
        let unreached = |error: reqwest::Error| Miss {
            cause: format!("cannot be reached: {}", chain(&error.without_url())),
            may_pass: true,
        };
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(client(&self.webhook).map_err(unreached)?),
        };
        let mut request = client.post(self.webhook.url.expose()).header(header::CONTENT_TYPE, "application/json");
        if let Some(key) = &self.webhook.signing_key {
            let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.expose().as_bytes()), body);
            request = request.header("x-muster-signature-256", format!("sha256={}", hex::encode(signature)));
        }
        let answer = request.header("x-muster-delivery", id.0).body(body.to_vec()).send().await;
        let status = answer.map_err(unreached)?.status();
        let may_pass =
            status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        if status.is_success() { Ok(()) } else { Err(Miss { cause: format!("answers {status}"), may_pass }) }
    }
}

fn client(webhook: &Webhook) -> reqwest::Result<Client> {
    let agent = concat!("muster/", env!("CARGO_PKG_VERSION"));
    let builder = Client::builder().user_agent(agent).redirect(Policy::none()).timeout(ANSWER_TIMEOUT);
    let own: Vec<_> = webhook.authorities.iter().map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?;
    if own.is_empty() { builder } else { builder.tls_certs_only(own) }.build()
}

/// A status may quote a machine, which must not be able to call a channel or to place a link.
fn for_chat(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('@', "@\u{200b}").replace("](", "] (").replace("://", ":\u{200b}//")
}
