//! Calls each machine when its turn to join has come. Being one task, it never calls two for one turn.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use muster_core::{
    cluster::{Candidate, Role, Roll, Turn},
    lifecycle::{Input, Record, SeatInput},
    name::MachineName,
};
use tokio::time::{sleep, timeout};

use super::{addresses, route::Route};
use crate::{
    app::App,
    config::{Balancer, Cluster, Config, Machine},
};

/// What a machine waits for may end without any record changing.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

type Known<'c> = (&'c Arc<Machine>, Arc<Record>);

pub(super) async fn run(app: &App) {
    let mut changes = app.tracker.changes();
    loop {
        let config = app.config();
        let all = config.machines.values().map(|machine| (machine, app.tracker.record(&machine.name)));
        let machines: Vec<Known> = all.filter(|(_, record)| record.seat.is_some() || record.awaits_call()).collect();
        let waiting = machines.iter().filter(|(_, record)| record.awaits_call());
        let mut clusters = HashSet::new();
        for (machine, _) in waiting {
            match &machine.membership {
                Some(membership) => drop(clusters.insert(&membership.cluster.name)),
                None => {
                    tell(
                        app,
                        machine,
                        SeatInput::Queued("it is in no cluster any more; give it `cluster` again".into()),
                    )
                    .await
                }
            }
        }
        join_all(clusters.into_iter().filter_map(|name| config.clusters.get(name)).map(|it| call(app, &config, it)))
            .await;
        sleep(SHORTEST_PAUSE).await;
        let _ = timeout(LONGEST_PAUSE, changes.changed()).await;
    }
}

async fn call(app: &App, config: &Config, cluster: &Cluster) {
    let mut turns = decide(app, config, cluster, &Answering::default());
    if turns.iter().any(|(.., turn)| *turn == Turn::Found) {
        turns = decide(app, config, cluster, &probe(app, config, cluster).await);
    }
    let inputs = turns.into_iter().filter_map(|(machine, role, turn)| {
        let input = match turn {
            Turn::Wait(ahead) => {
                let why = ahead.to_string();
                (app.tracker.record(&machine.name).trouble.as_ref() != Some(&why)).then_some(SeatInput::Queued(why))?
            }
            turn => SeatInput::Called { cluster: cluster.name.clone(), role, founds: turn == Turn::Found },
        };
        Some(tell(app, machine, input))
    });
    join_all(inputs).await;
}

fn decide<'c>(
    app: &App,
    config: &'c Config,
    cluster: &Cluster,
    answering: &Answering,
) -> Vec<(&'c Machine, Role, Turn)> {
    let records: Vec<Known> = config.machines.values().map(|it| (it, app.tracker.record(&it.name))).collect();
    let candidates = records.iter().filter_map(|(machine, record)| {
        let role = machine.membership.as_ref().filter(|it| it.cluster.name == cluster.name).map(|it| it.role);
        let is_seated = record.seat.as_ref().is_some_and(|seat| seat.cluster == cluster.name);
        let serves_api = answering.machines.contains(&machine.name);
        (role.is_some() || is_seated).then_some(Candidate { name: &machine.name, role, record, serves_api })
    });
    let record = app.tracker.cluster(&cluster.name);
    let roll = Roll {
        cluster: &cluster.name,
        // OpenShift's own installer sees to the order of its control planes.
        record: (cluster.is_own() && cluster.openshift.is_none()).then_some(&record),
        candidates: candidates.collect(),
        is_endpoint_taken: answering.endpoint,
        clusters: config.clusters.keys().collect(),
    };
    roll.turns().into_iter().map(|(name, role, turn)| (&*config.machines[name], role, turn)).collect()
}

/// Where an API server answers already.
#[derive(Default)]
struct Answering {
    machines: Vec<MachineName>,
    endpoint: bool,
}

async fn probe(app: &App, config: &Config, cluster: &Cluster) -> Answering {
    let control_planes = config.members(&cluster.name).filter(|(_, role)| *role == Role::ControlPlane);
    let machines = join_all(
        control_planes
            .map(async |(machine, _)| addresses::serves_api(app, machine).await.then(|| machine.name.clone())),
    );
    // muster's own balancer has only those machines behind it.
    let is_ours = cluster.balancing.by == Balancer::Muster && cluster.api_endpoint.is_none();
    let endpoint = join_all(cluster.shared_endpoint().filter(|_| !is_ours).map(Route::is_served));
    let (machines, endpoint) = tokio::join!(machines, endpoint);
    Answering { machines: machines.into_iter().flatten().collect(), endpoint: endpoint.contains(&true) }
}

async fn tell(app: &App, machine: &Machine, input: SeatInput) {
    if let Err(error) = app.tracker.apply(machine, Input::Seat(input)).await {
        error.log(&machine.name);
    }
}
