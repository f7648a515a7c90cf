//! A spoke of an ACM or MCE hub. The hub's assisted service installs it, and muster boots and approves its machines.

mod agents;
mod artifacts;
mod preparation;
mod spoke;

use muster_core::{
    cluster::{Installation, Remote, Stage},
    facts::InstallId,
    secret::Secret,
    text::printable,
};
use serde_json::{Value, json};

use self::spoke::{BARE_METAL_HOST, INFRA_ENV, INSTALL, KINDS, MARK};
use super::{
    Error, Progress, Site, files,
    objects::{self, ANYWHERE, Kind, Objects, SECRET, items, name_of, namespace_of, text},
    preflight::Survey,
    report,
};
use crate::{cluster::load_manifests, config, kubeconfig};

/// One installation's place on the hub.
struct Spoke<'a> {
    site: Site<'a>,
    settings: &'a config::openshift::Hub,
    installation: &'a Installation,
    hub: Objects,
    namespace: &'a str,
    /// The cluster's, which most of its objects have too.
    name: &'a str,
}

impl<'a> Spoke<'a> {
    async fn open(site: Site<'a>, installation: &'a Installation) -> Result<Self, Error> {
        let (Some(settings), Some(Remote::HubNamespace(namespace))) = (&site.settings.hub, &installation.remote) else {
            return Err(Error::Undeclared("hub"));
        };
        let unusable = |why: String| {
            Error::unusable(&settings.kubeconfig, format!("{why}; correct the `kubeconfig` of its `hub`"))
        };
        let config =
            kubeconfig::configure(kubeconfig::read(&settings.kubeconfig).map_err(unusable)?).await.map_err(unusable)?;
        let hub = Objects(kube::Client::try_from(config).map_err(|error| unusable(error.to_string()))?);
        Ok(Self { site, settings, installation, hub, namespace, name: site.cluster.name.as_str() })
    }

    async fn get(&self, kind: Kind) -> Result<Option<Value>, Error> {
        self.hub.get(kind, self.namespace, self.name).await
    }

    /// What is there under its name. An error if neither this installation has made that, nor one that it replaces.
    async fn find(&self, (kind, wanted): &(Kind, Value)) -> Result<Option<Value>, Error> {
        let found = self.hub.get(*kind, namespace_of(wanted), name_of(wanted)).await?;
        let is_ours = |id| id == self.installation.id || self.installation.replaces.contains(&id);
        match found {
            Some(found) if !maker(&found).is_some_and(is_ours) => Err(Error::Foreign(title(*kind, &found))),
            found => Ok(found),
        }
    }

    /// False while its kind is not defined. What is there is never changed.
    async fn ensure(&self, mut wanted: (Kind, Value)) -> Result<bool, Error> {
        let labels = json!({MARK: self.installation.id, "app.kubernetes.io/managed-by": "muster"});
        wanted.1["metadata"]["labels"] = labels;
        Ok(self.find(&wanted).await?.is_some() || self.hub.create(&wanted).await?)
    }

    async fn made_by(&self, makers: &[InstallId]) -> Result<Vec<(Kind, Value)>, Error> {
        let mut made = Vec::new();
        for &kind in if makers.is_empty() { &[][..] } else { &KINDS } {
            let namespace = if kind == spoke::IMAGE_SET { ANYWHERE } else { self.namespace };
            let marked = self.hub.list(kind, namespace, &format!("labelSelector={MARK}")).await?.into_iter().flatten();
            made.extend(marked.filter(|it| maker(it).is_some_and(|id| makers.contains(&id))).map(|it| (kind, it)));
        }
        Ok(made)
    }

    async fn delete(&self, (kind, object): &(Kind, Value)) -> Result<(), Error> {
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return Ok(());
        }
        // The hub would switch off a host that it still manages.
        if *kind == BARE_METAL_HOST {
            let detached = json!({"metadata": {"annotations": {"baremetalhost.metal3.io/detached": "muster"}}});
            self.hub.patch(*kind, object, detached).await?;
        }
        self.hub.delete(*kind, object).await
    }
}

fn maker(object: &Value) -> Option<InstallId> {
    text(&object["metadata"]["labels"][MARK]).parse().ok()
}

fn title(kind: Kind, object: &Value) -> String {
    format!("{} {}", kind.name, name_of(object))
}

/// Changes nothing on the hub.
pub(super) async fn check(
    site: Site<'_>,
    survey: &Survey,
    manifests: &[Value],
    new: &mut Installation,
) -> Result<(), Error> {
    new.version.clone_from(&site.cluster.version);
    let spoke = Spoke::open(site, new).await?;
    if let Some(lack) = preparation::lack(&spoke, survey).await?.filter(|_| !spoke.settings.may_be_prepared) {
        return Err(Error::UnreadyHub { lack });
    }
    for wanted in spoke::objects(&spoke, survey, manifests) {
        spoke.find(&wanted).await?;
    }
    Ok(())
}

pub(super) async fn prepare(site: Site<'_>, installation: &Installation) -> Result<Progress, Error> {
    let (spoke, survey) = (Spoke::open(site, installation).await?, Survey::of(site, Some(installation))?);
    if let Some(lack) = preparation::lack(&spoke, &survey).await? {
        if spoke.settings.may_be_prepared {
            preparation::go_on(&spoke, &survey).await?;
        }
        return Ok(Progress::Awaits(format!("the hub, which {lack}")));
    }
    let old = spoke.made_by(&installation.replaces).await?;
    if let Some((kind, first)) = old.first() {
        for object in &old {
            spoke.delete(object).await?;
        }
        return Ok(Progress::Awaits(format!("the hub to remove the old cluster's {}", title(*kind, first))));
    }
    // It is made last.
    let Some(environment) = spoke.get(INFRA_ENV).await?.filter(|it| maker(it) == Some(installation.id)) else {
        preparation::ensure(&spoke.hub, preparation::NAMESPACE.object(ANYWHERE, spoke.namespace, json!({}))).await?;
        for wanted in spoke::objects(&spoke, &survey, &load_manifests(site.cluster, &site.app.images).await?) {
            let kind = wanted.0.name;
            if !spoke.ensure(wanted).await? {
                return Ok(Progress::Awaits(format!("the hub to define the kind {kind}")));
            }
        }
        return Ok(Progress::Awaits("the hub to make the agent's image".to_owned()));
    };
    if !objects::holds(&environment, "ImageCreated") {
        return Ok(Progress::Awaits(format!(
            "the hub to make the agent's image: {}",
            objects::message(&environment, "ImageCreated")
        )));
    }
    site.app.openshift.of(&site.cluster.name).tell(Some("fetching the agent's image from the hub".to_owned()));
    let kernel_args = artifacts::fetch(&spoke, &environment["status"]["bootArtifacts"]).await?;
    let now = site.app.tracker.clock().now;
    site.store(site.editing(move |it| {
        (it.kernel_args, it.replaces) = (kernel_args, Vec::new());
        it.reach(Stage::Bootstrapping, now);
    }))
    .await?;
    installation.replaces.iter().for_each(|old| drop(files::remove(&site.settings.folder.work(*old))));
    Ok(Progress::Done)
}

pub(super) async fn follow(site: Site<'_>, installation: &Installation) -> Result<Progress, Error> {
    let spoke = Spoke::open(site, installation).await?;
    let unapproved = agents::tend(&spoke).await?;
    let install = spoke.get(INSTALL).await?.ok_or(Error::Lacks("AgentClusterInstall on its hub any more"))?;
    if objects::holds(&install, "Failed") {
        return Ok(Progress::Failed(format!("the hub has given up: {}", objects::message(&install, "Failed"))));
    }
    if !objects::holds(&install, "Completed") {
        let percent = install["status"]["progress"]["totalPercentage"].as_u64().filter(|percent| *percent > 0);
        let unmet =
            ["SpecSynced", "Validated", "RequirementsMet"].into_iter().find(|kind| !objects::holds(&install, kind));
        return Ok(Progress::Awaits(match (unapproved, percent) {
            (Some(unapproved), _) => unapproved,
            (None, Some(percent)) => {
                format!("the hub's install, at {percent}%: {}", objects::message(&install, "Completed"))
            }
            (None, None) => format!("the hub to begin: {}", objects::message(&install, unmet.unwrap_or("Completed"))),
        }));
    }
    let secret = async |reference: &str, key| match install["spec"]["clusterMetadata"][reference]["name"].as_str() {
        Some(name) => Ok::<_, Error>(spoke.hub.text(SECRET, spoke.namespace, name, key).await?.map(Secret::new)),
        None => Ok(None),
    };
    let (kubeconfig, password) =
        (secret("adminKubeconfigSecretRef", "kubeconfig").await?, secret("adminPasswordSecretRef", "password").await?);
    if kubeconfig.is_none() || password.is_none() {
        return Ok(Progress::Awaits("the hub to publish the cluster's credentials".to_owned()));
    }
    files::keep_credentials(&site.settings.folder.work(installation.id), kubeconfig.as_ref(), password.as_ref())?;
    let now = site.app.tracker.clock().now;
    site.store(site.editing(move |it| {
        (it.kubeconfig, it.kubeadmin_password) = (kubeconfig, password);
        it.reach(Stage::Finishing, now);
    }))
    .await?;
    Ok(Progress::Done)
}

pub(super) async fn explain(site: Site<'_>, installation: &Installation) -> Result<Vec<String>, Error> {
    let spoke = Spoke::open(site, installation).await?;
    let mut all = Vec::from_iter(preparation::service(&spoke.hub).await?.map(|it| (preparation::SERVICE, it)));
    for kind in [INFRA_ENV, INSTALL] {
        all.extend(spoke.get(kind).await?.map(|object| (kind, object)));
    }
    all.extend(agents::list(&spoke).await?.into_iter().map(|agent| (agents::AGENT, agent)));
    let warnings = report::warnings(&spoke.hub, spoke.namespace).await?;
    let conditions = all.iter().flat_map(|(kind, object)| {
        let is_amiss = |it: &&Value| {
            (it["status"] == "True")
                == matches!(text(&it["type"]), "Failed" | "Stopped" | "LastInstallationPreparationFailed")
        };
        items(&object["status"]["conditions"]).filter(is_amiss).map(move |it| {
            printable(
                &format!(
                    "{} has {}={}: {}",
                    title(*kind, object),
                    text(&it["type"]),
                    text(&it["status"]),
                    text(&it["message"])
                ),
                800,
            )
        })
    });
    Ok(conditions.chain(warnings).collect())
}

/// Returns what it removes. The namespace stays, and so does what has prepared the hub, since others may use them.
pub(super) async fn remove(
    site: Site<'_>,
    installation: &Installation,
    is_dry_run: bool,
) -> Result<Vec<String>, Error> {
    let spoke = Spoke::open(site, installation).await?;
    let made = spoke.made_by(&[&installation.replaces[..], &[installation.id]].concat()).await?;
    if !is_dry_run {
        for object in &made {
            spoke.delete(object).await?;
        }
    }
    Ok(made.iter().map(|(kind, object)| format!("the hub's {}", title(*kind, object))).collect())
}
