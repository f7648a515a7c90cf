//! From the end of the bootstrap until the nodes and the operators are ready.

use data_encoding::BASE64;
use kube::config::Kubeconfig;
use muster_core::{
    cluster::{Installation, Stage},
    lifecycle::{Part, State},
    secret::Secret,
    text::printable,
};
use serde_json::json;

use super::{
    Error, Progress, Site, bootstrap, day_two, files,
    objects::{self, ANYWHERE, Kind, Objects, kind},
    report::{self, CLUSTER_VERSION},
};
use crate::{config::openshift::ignition_name, render::BootFile, tracker::declared};

const REGISTRY: Kind = kind("imageregistry.operator.openshift.io/v1", "Config", "configs");

/// Goes by what `openshift-install wait-for install-complete` does.
pub(super) async fn follow(site: Site<'_>, installation: &Installation) -> Result<Progress, Error> {
    if installation.is_retiring {
        bootstrap::retire(site, installation).await?;
    }
    let cluster = Objects::of(site).await?;
    // The operators do not wait for a machine that is added meanwhile, so its trouble comes last.
    let tended = day_two::tend_in(site, &cluster).await;
    let lacks_registry = site.settings.has_empty_dir_registry && !store_registry(&cluster).await?;
    for machine in site.founders(installation) {
        let record = site.app.tracker.record(&machine.name);
        if record.state != State::Joined {
            tended?;
            let name = &machine.name;
            if record.order.is_none() && matches!(record.written_part(&site.cluster.name), Some(Part::Bootstrap { .. }))
            {
                return Ok(Progress::Awaits(format!("`muster install {name} --wipe`, to make a worker of {name}")));
            }
            return Ok(Progress::Awaits(format!(
                "{}, which is {}: {}",
                machine.name,
                record.state,
                record.status(&declared(&machine))
            )));
        }
    }
    if lacks_registry {
        return Ok(Progress::Awaits("the registry's operator to make its configuration".to_owned()));
    }
    let version = cluster.get(CLUSTER_VERSION, ANYWHERE, "version").await?.ok_or(Error::Lacks("ClusterVersion yet"))?;
    let operators = report::operators_of(&cluster).await?;
    let unsettled: Vec<_> = operators.iter().filter(|it| !it.is_settled()).map(|it| it.name.as_str()).collect();
    if !unsettled.is_empty() {
        let (count, all) = (unsettled.len(), operators.len());
        return Ok(Progress::Awaits(format!(
            "{count} of its {all} operators: {}",
            printable(&unsettled.join(", "), 300)
        )));
    }
    if !objects::holds(&version, "Available")
        || objects::holds(&version, "Failing")
        || objects::holds(&version, "Progressing")
    {
        return Ok(Progress::Awaits(format!(
            "its version to be rolled out: {}",
            objects::message(&version, "Progressing")
        )));
    }

    let trusting = installation.kubeconfig.as_ref().zip(cluster.ingress_authority().await?);
    let kubeconfig = trusting.and_then(|(kubeconfig, authority)| with_authority(kubeconfig, &authority));
    let running = version["status"]["desired"]["version"].as_str().map(|it| printable(it, 64));
    let now = site.app.tracker.clock().now;
    site.store(site.editing(move |it| {
        (it.kubeconfig, it.version) = (kubeconfig.or(it.kubeconfig.take()), running.or(it.version.take()));
        it.reach(Stage::Ready, now);
    }))
    .await?;
    // They are large or secret, and no machine needs them again.
    let folder = &site.settings.folder;
    let agents =
        [BootFile::Kernel, BootFile::Initrd(0), BootFile::Rootfs].map(|file| folder.agent_file(installation.id, file));
    let ignitions = [folder.ignition(None), folder.work(installation.id).join(ignition_name(None))];
    agents.into_iter().chain(ignitions).for_each(|path| drop(files::remove(&path)));
    Ok(Progress::Done)
}

/// False while there is nothing to change yet. Storage that somebody has given it stays.
async fn store_registry(cluster: &Objects) -> Result<bool, Error> {
    let Some(registry) = cluster.get(REGISTRY, ANYWHERE, "cluster").await? else { return Ok(false) };
    let mut kinds = registry["spec"]["storage"].as_object().into_iter().flat_map(|storage| storage.keys());
    if kinds.all(|key| key == "managementState") {
        let patch = json!({"spec": {"managementState": "Managed", "storage": {"emptyDir": {}}}});
        cluster.patch(REGISTRY, &registry, patch).await?;
    }
    Ok(true)
}

/// `oc login` goes through the ingress.
fn with_authority(kubeconfig: &Secret, authority: &str) -> Option<Secret> {
    let mut kubeconfig = Kubeconfig::from_yaml(kubeconfig.expose()).ok()?;
    for data in kubeconfig.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()?.certificate_authority_data.as_mut())
    {
        let known = String::from_utf8(BASE64.decode(data.as_bytes()).ok()?).ok()?;
        if !known.contains(authority.trim()) {
            *data = BASE64.encode(format!("{}\n{known}", authority.trim()).as_bytes());
        }
    }
    serde_json::to_string_pretty(&kubeconfig).ok().map(Secret::new)
}
