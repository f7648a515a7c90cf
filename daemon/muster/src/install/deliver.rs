//! Giving a waiting runtime its order.

use std::time::Duration;

use muster_core::lifecycle::{Channel, Delivery, Outcome, Step};

use crate::{
    app::App,
    config::Machine,
    documents::{self, DocumentError},
    error::chain,
    ssh::Session,
};

const PATIENCE: Duration = Duration::from_secs(1);
/// The rename keeps the runtime from reading half an order.
const PLACE_ORDER: &str = "cat >/run/muster/order.new && mv /run/muster/order.new /run/muster/order";

pub async fn deliver(app: &App, machine: &Machine, delivery: &Delivery) -> Outcome {
    // A download goes on after this has stopped waiting, and ends by itself if it stalls.
    let Ok(document) = tokio::time::timeout(PATIENCE, documents::order(app, machine, delivery)).await else {
        return Outcome::Preparing("muster is still fetching the image".to_owned());
    };
    let document = match document {
        Ok(document) => document,
        Err(DocumentError::Image(error)) if error.may_pass() => return Outcome::Trouble(chain(&error)),
        Err(error) => return Outcome::Failed { step: Step::Image, cause: chain(&error), log: Vec::new() },
    };
    let placed =
        async { Session::open(&delivery.runtime, &app.ssh_key).await?.run(PLACE_ORDER, document.as_bytes()).await };
    match placed.await {
        Ok(finished) if finished.status == 0 => Outcome::Delivered(Channel::Ssh),
        Ok(finished) => Outcome::Trouble(format!("the installer could not take its order: {}", finished.output.trim())),
        Err(error) => Outcome::Trouble(chain(&error)),
    }
}
