//! Watching the leases of one kind, and giving each that asks for power a task of its own.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    pin::pin,
    time::Duration,
};

use futures_util::TryStreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, WatchEvent, WatchParams},
};
use muster_core::text::printable;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::{
    error::ClusterError,
    follower::{self, Seen},
    lease::{GROUP, Kind, VERSION, Wish},
    queue::{Queue, Rank},
};
use crate::{app::App, config::HostLeases, kubeconfig};

/// The server ends a watch after this, so one that stays silent for longer has lost its server.
const WATCH_SECONDS: u32 = 120;
const LONGEST_ROUND: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const PAGE: u32 = 500;
const MOST_PAGES: usize = 200;
const MOST_LEASES: usize = 10_000;

pub struct Watcher<'a> {
    app: &'a App,
    settings: &'a HostLeases,
    kind: Kind,
    queue: &'a Queue,
    /// By uid. They go on with what they were last told while the API server is away.
    followers: HashMap<String, (watch::Sender<Seen>, AbortOnDropHandle<()>)>,
    /// What the journal has last said of this kind.
    told: String,
    pause: Duration,
}

impl<'a> Watcher<'a> {
    pub fn new(app: &'a App, settings: &'a HostLeases, kind: Kind, queue: &'a Queue) -> Self {
        Self { app, settings, kind, queue, followers: HashMap::new(), told: String::new(), pause: SHORTEST_PAUSE }
    }

    pub async fn run(mut self) -> Infallible {
        let kind = self.kind.name;
        loop {
            match timeout(LONGEST_ROUND, self.round()).await.unwrap_or(Err(ClusterError::Silent)) {
                Ok(()) => {}
                Err(ClusterError::Undefined) => {
                    self.followers.clear();
                    self.tell(format!("the cluster does not define {kind}; it is watched once it does"), |it| {
                        info!("{it}")
                    });
                }
                Err(error) => self.tell(format!("cannot watch {kind}: {error}"), |it| warn!("{it}")),
            }
            sleep(self.pause).await;
            self.pause = LONGEST_PAUSE.min(self.pause * 2);
        }
    }

    fn tell(&mut self, news: String, log: fn(&str)) {
        if news != self.told {
            log(&printable(&news, 600));
            self.told = news;
        }
    }

    /// Each round reads the kubeconfig and lists anew, so no version is kept that could be gone from the server.
    async fn round(&mut self) -> Result<(), ClusterError> {
        let client = self.connect().await.map_err(ClusterError::Kubeconfig)?;
        let leases = match &self.settings.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource()),
            None => Api::all_with(client.clone(), &self.resource()),
        };
        let version = self.list(&client, &leases).await?;
        let mut events = pin!(leases.watch(&WatchParams::default().timeout(WATCH_SECONDS), &version).await?);
        self.tell(format!("watching {}", self.kind.name), |it| info!("{it}"));
        self.pause = SHORTEST_PAUSE;
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(lease) | WatchEvent::Modified(lease) => self.follow(&client, lease)?,
                WatchEvent::Deleted(lease) => drop(self.followers.remove(&lease.uid().unwrap_or_default())),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(status) if status.code == 410 => break,
                WatchEvent::Error(status) => return Err(ClusterError::Api(status.message)),
            }
        }
        Ok(())
    }

    async fn connect(&self) -> Result<Client, String> {
        let mut config = kubeconfig::configure(kubeconfig::read(&self.settings.kubeconfig)?).await?;
        config.read_timeout = Some(LONGEST_ROUND);
        Client::try_from(config).map_err(|error| error.to_string())
    }

    fn resource(&self) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, VERSION, self.kind.name), self.kind.plural)
    }

    /// Returns the version to watch from.
    async fn list(&mut self, client: &Client, leases: &Api<DynamicObject>) -> Result<String, ClusterError> {
        let (mut query, mut gone) =
            (ListParams::default().limit(PAGE), HashSet::<String>::from_iter(self.followers.keys().cloned()));
        for _ in 0..MOST_PAGES {
            let mut page = leases.list(&query).await?;
            page.items.sort_by_cached_key(Rank::of);
            for lease in page.items {
                gone.remove(&lease.uid().unwrap_or_default());
                self.follow(client, lease)?;
            }
            query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                self.followers.retain(|uid, _| !gone.contains(uid));
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
        Err(ClusterError::TooMany)
    }

    fn follow(&mut self, client: &Client, lease: DynamicObject) -> Result<(), ClusterError> {
        let uid = lease.uid().unwrap_or_default();
        let Some(wish) = Wish::of(&lease, &self.settings.classes) else {
            self.followers.remove(&uid);
            return Ok(());
        };
        let api = Api::namespaced_with(client.clone(), &lease.namespace().unwrap_or_default(), &self.resource());
        let seen = Seen { title: self.kind.title(&lease), lease: lease.into(), wish, api };
        match self.followers.get(&uid) {
            Some((follower, _)) => drop(follower.send_replace(seen)),
            None if self.followers.len() >= MOST_LEASES => return Err(ClusterError::TooMany),
            None => {
                let place = self.queue.join(Rank::of(&seen.lease), &seen.wish.class);
                let (sender, receiver) = watch::channel(seen);
                let task = tokio::spawn(follower::follow(self.app.clone(), receiver, place));
                self.followers.insert(uid, (sender, AbortOnDropHandle::new(task)));
            }
        }
        Ok(())
    }
}
