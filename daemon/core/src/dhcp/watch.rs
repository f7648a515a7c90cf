//! What became of the loaders that cards were given.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{Asker, BootFile, ClientId, Plan, Request};
use crate::firmware::Loader;

/// This many loaders within [`LOOP_WINDOW`], and no script, is a loop.
const LOOP_LOADS: u8 = 3;
const LOOP_WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// A loader that runs is heard from within this.
const START_TIME: SignedDuration = SignedDuration::from_secs(20);
/// Undeclared cards, which are booted to be discovered.
const MOST_STRANGERS: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct BootWatch(HashMap<ClientId, Card>);

#[derive(Debug, Default)]
struct Card {
    /// Since it last asked for its script.
    loads: Option<Loads>,
    last_given: Option<Loader>,
    /// Fetched whole at that time, and not heard from.
    silent: Option<(Loader, Timestamp)>,
    refused: Option<Loader>,
}

#[derive(Debug)]
struct Loads {
    count: u8,
    last_xid: u32,
    since: Timestamp,
}

impl BootWatch {
    pub fn bound_strangers(&mut self, plan: &Plan) {
        if self.0.len() >= plan.hosts.len() + MOST_STRANGERS {
            self.0.retain(|client, _| client.mac().is_some_and(|mac| plan.hosts.contains_key(&mac)));
        }
    }

    pub fn is_looping(&self, request: &Request, now: Timestamp) -> bool {
        self.0.get(&request.client).and_then(|card| card.loads.as_ref()).is_some_and(|loads| {
            loads.count >= LOOP_LOADS && loads.last_xid != request.xid && now.duration_since(loads.since) < LOOP_WINDOW
        })
    }

    pub fn refused(&self, client: &ClientId) -> Option<Loader> {
        self.0.get(client)?.refused
    }

    pub fn last_given(&self, client: &ClientId) -> Option<Loader> {
        self.0.get(client)?.last_given
    }

    /// Firmware that starts over, where its loader should have spoken, has not run it.
    pub fn discovering(&mut self, request: &Request, now: Timestamp) {
        let Some(card) = self.0.get_mut(&request.client) else { return };
        match request.asker() {
            Asker::Firmware(_) => {
                if let Some((loader, _)) = card.silent.take_if(|(_, since)| now.duration_since(*since) >= START_TIME) {
                    card.refused = Some(loader);
                }
            }
            Asker::Ipxe | Asker::LimitedIpxe => card.silent = None,
            Asker::System => {}
        }
    }

    pub fn given(&mut self, request: &Request, file: &BootFile, now: Timestamp) {
        let Some(loader) = file.loader() else { return self.started(&request.client) };
        let card = self.0.entry(request.client.clone()).or_default();
        card.last_given = Some(loader);
        card.loads.take_if(|loads| now.duration_since(loads.since) >= LOOP_WINDOW);
        let loads = card.loads.get_or_insert(Loads { count: 1, last_xid: request.xid, since: now });
        if loads.last_xid != request.xid {
            loads.count = loads.count.saturating_add(1);
            loads.last_xid = request.xid;
        }
    }

    pub fn fetched(&mut self, client: &ClientId, loader: Loader, now: Timestamp) {
        let card = self.0.entry(client.clone()).or_default();
        // Another DHCP server may have sent it there.
        if loader.second_stage().is_some() {
            card.last_given = Some(loader);
        }
        if card.last_given == Some(loader) {
            card.silent.take_if(|(earlier, _)| *earlier != loader);
            card.silent.get_or_insert((loader, now));
        }
    }

    pub fn spoke(&mut self, client: &ClientId) {
        if let Some(card) = self.0.get_mut(client) {
            card.silent = None;
        }
    }

    pub fn started(&mut self, client: &ClientId) {
        if let Some(card) = self.0.get_mut(client) {
            (card.loads, card.silent) = (None, None);
        }
    }
}
