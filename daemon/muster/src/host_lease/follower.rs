//! One lease: finding its host, and owning that host's power for as long as it may.

use std::{convert::Infallible, sync::Arc, time::Duration};

use kube::{Api, api::DynamicObject};
use muster_core::text::printable;
use tokio::{
    sync::{Mutex, watch},
    time::sleep,
};
use tracing::warn;

use super::{
    lease::Wish,
    queue::Place,
    reporter,
    verdict::{self, Verdict},
};
use crate::{
    app::App,
    config::{Bmc, HostLeases},
    power::{self, Contested, Subject},
};

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// After a restart, a lease that had lost gives the owner time to be listed, which may be of the other kind.
const OWNERS_START: Duration = Duration::from_secs(15);

/// The lease as the API server last showed it.
#[derive(Clone)]
pub struct Seen {
    pub title: String,
    pub lease: Arc<DynamicObject>,
    pub wish: Wish,
    pub api: Api<DynamicObject>,
}

struct Follower {
    app: App,
    title: String,
    seen: watch::Receiver<Seen>,
    verdict: watch::Sender<Option<Verdict>>,
    /// Until it has tried to claim its host, or is known to have none.
    place: Mutex<Option<Place>>,
}

pub async fn follow(app: App, seen: watch::Receiver<Seen>, place: Place) {
    let Seen { title, lease, .. } = seen.borrow().clone();
    if verdict::has_lost(&lease) {
        sleep(OWNERS_START).await;
    }
    let follower = Follower { app, title, seen, verdict: watch::Sender::new(None), place: Mutex::new(Some(place)) };
    tokio::select! {
        never = follower.run() => match never {},
        () = reporter::report(follower.seen.clone(), follower.verdict.subscribe()) => {}
    }
}

impl Follower {
    async fn run(&self) -> Infallible {
        let mut retry = FIRST_RETRY;
        loop {
            let (wish, mut config) = (self.wish(), self.app.config_changes());
            let obstacle = tokio::select! {
                obstacle = self.own(&wish) => obstacle,
                () = self.until(|new| !new.is_for_host_of(&wish)) => continue,
            };
            let Some(obstacle) = obstacle else { continue };
            let (wish, message) = (obstacle.wish.clone(), obstacle.message.clone());
            if self.tell(obstacle) {
                warn!(stage = "power", "cannot do as {} asks: {message}", self.title);
                retry = FIRST_RETRY;
            }
            tokio::select! {
                () = sleep(retry) => retry = LONGEST_RETRY.min(retry * 2),
                Ok(()) = config.changed() => {}
                () = self.until(|new| *new != wish) => {}
            }
        }
    }

    fn wish(&self) -> Wish {
        self.seen.borrow().wish.clone()
    }

    async fn until(&self, has_come: impl Fn(&Wish) -> bool) {
        if self.seen.clone().wait_for(|seen| has_come(&seen.wish)).await.is_err() {
            std::future::pending().await
        }
    }

    /// Whether it is news.
    fn tell(&self, verdict: Verdict) -> bool {
        self.verdict.send_if_modified(|told| told.replace(verdict.clone()) != Some(verdict))
    }

    /// Ends with what stands in the way, or with `None` when the host is to be looked for again.
    async fn own(&self, wish: &Wish) -> Option<Verdict> {
        let mut config = self.app.config_changes();
        let subject = match self.find(wish).await {
            Ok(subject) => subject,
            Err(obstacle) => {
                self.place.lock().await.take_if(|_| !obstacle.may_pass);
                return Some(obstacle);
            }
        };
        let has_moved =
            async { while config.changed().await.is_ok() && self.find(wish).await.as_ref() == Ok(&subject) {} };
        tokio::select! {
            obstacle = self.hold(wish, &subject) => obstacle,
            () = has_moved => None,
        }
    }

    /// A change of the wanted power claims the host anew at once, so that no other lease slips in.
    async fn hold(&self, first: &Wish, subject: &Subject) -> Option<Verdict> {
        let (wish, contested) = loop {
            let wish = Some(self.wish()).filter(|wish| wish.is_for_host_of(first))?;
            tokio::select! {
                Err(contested) = self.relay(&wish, subject) => break (wish, contested),
                () = self.until(|new| *new != wish) => {}
            }
        };
        match contested {
            // Its own former task, which is on its way out.
            Contested::ByLease(holder) if holder == self.title => {
                sleep(FIRST_RETRY).await;
                None
            }
            Contested::NoBmc(_) => Some(Verdict::unknown_host(wish, contested.to_string())),
            _ => Some(Verdict::conflict(wish, contested.to_string())),
        }
    }

    async fn relay(&self, wish: &Wish, subject: &Subject) -> Result<Infallible, Contested> {
        let mut claim = {
            let mut place = self.place.lock().await;
            if let Some(place) = &*place {
                place.turn().await;
            }
            let claim = power::lease(&self.app, subject.clone(), self.title.clone(), wish.power);
            *place = None;
            claim?
        };
        loop {
            self.tell(Verdict::of(wish.clone(), claim.next().await?));
        }
    }

    async fn find(&self, wish: &Wish) -> Result<Subject, Verdict> {
        let config = self.app.config();
        let settings = config.host_leases.as_ref();
        if let Some(machine) = settings.and_then(|settings| settings.hosts.get(&wish.host)) {
            return Ok(Subject::Machine(machine.clone()));
        }
        if let Some(ironic) = settings.and_then(|it| it.ironic.clone()).filter(|_| wish.class == HostLeases::OPENSTACK)
        {
            let found = power::subject_of_node(&self.app, Bmc { name: wish.host.clone(), ..ironic }).await;
            return found.map_err(|fault| Verdict::fault(wish.clone(), fault.kind, fault.to_string()));
        }
        let machine = self.app.machine_by_name_or_mac(&wish.host).ok_or_else(|| {
            let mend = "give a machine's name or MAC, or list the id among the `hosts` of [host_leases]";
            Verdict::unknown_host(
                wish.clone(),
                format!("muster knows no machine {}; {mend}", printable(&wish.host, 200)),
            )
        })?;
        Ok(Subject::Machine(machine.name.clone()))
    }
}
