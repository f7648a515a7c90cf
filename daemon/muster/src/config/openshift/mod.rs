//! The keys of a cluster with `kind = "openshift"`.

mod folder;
mod members;
mod methods;
mod names;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use folder::{Folder, ignition_name, pool_name};
pub(super) use members::{check_members, fit_profile, settle};
pub use methods::{Hub, Provisioner};
use muster_core::{
    cluster::{Method, Stage},
    firmware::Arch,
    name::{ClusterName, Domain, MachineName, NetworkName},
};
pub(super) use names::add_names;
pub use names::zone;
use russh::keys::PublicKey;
use serde_json::{Map, Value as Json};

use super::{
    Cluster, Image, ImageFiles, Machine, Network, Server, Source, attachment,
    catalog::Catalog,
    problem::Checked,
    profile::Resources,
    table::{Shape, Table},
    value::Value,
};

pub(super) const KEYS: &[&str] = &["base_domain", "architecture"];
/// An existing cluster has no use for these.
pub(super) const OWN_KEYS: &[&str] = &[
    "method",
    "pull_secret_file",
    "ssh_keys",
    "install_config",
    "openshift_install",
    "registry_storage",
    "etcd_records",
    "check_hardware",
    "verify_bmc_tls",
    "timeouts",
    "bootstrap",
    "install_dir",
    "hub",
    "provisioner",
];
const METHODS: &[(&str, Method)] = &[
    (Method::UserProvisioned.name(), Method::UserProvisioned),
    (Method::Agent.name(), Method::Agent),
    (Method::Hub.name(), Method::Hub),
    (Method::InstallerProvisioned.name(), Method::InstallerProvisioned),
    ("upi", Method::UserProvisioned),
    ("agent-based", Method::Agent),
    ("ipi", Method::InstallerProvisioned),
];
const TIMEOUTS: Shape =
    Shape { kind: "timeouts", example: "{ bootstrap = \"90m\" }", keys: &[&["prepare", "bootstrap", "operators"]] };
/// muster must know these, so its own keys set them.
const TAKEN: [(&str, &str); 9] = [
    ("/baseDomain", "give the cluster `base_domain`"),
    ("/metadata/name", "remove it; it is the cluster's name"),
    ("/pullSecret", "give the cluster `pull_secret_file`"),
    ("/sshKey", "give the cluster `ssh_keys`"),
    ("/controlPlane/replicas", "remove it; the machines' `role` decides"),
    ("/compute/0/replicas", "remove it; the machines' `role` decides"),
    ("/networking/clusterNetwork", "give the cluster `pod_subnet`"),
    ("/networking/serviceNetwork", "give the cluster `service_subnet`"),
    ("/networking/machineNetwork", "give the cluster `network`"),
];
const LONGEST_NAME: usize = 54;
/// Leaves room for `console-openshift-console.apps.` and for a machine's name.
const LONGEST_DOMAIN: usize = 189;

#[derive(Debug)]
pub struct Openshift {
    pub method: Method,
    pub base_domain: Domain,
    /// With the cluster's name before it.
    pub domain: Domain,
    pub arch: Arch,
    pub pull_secret_file: Option<PathBuf>,
    pub ssh_keys: Vec<PublicKey>,
    pub install_config: Additions,
    /// `openshift-install`: a path, or a name on the `PATH`.
    pub program: PathBuf,
    pub has_empty_dir_registry: bool,
    pub has_etcd_records: bool,
    pub checks_hardware: bool,
    /// Whether the cluster, or its hub, verifies the certificates of the BMCs.
    pub verifies_bmc_tls: bool,
    timeouts: [Duration; 3],
    pub bootstrap: Option<MachineName>,
    pub install_dir: Option<PathBuf>,
    pub hub: Option<Hub>,
    pub provisioner: Option<Provisioner>,
    pub folder: Folder,
    /// What a machine without a profile is installed from.
    pub image: Arc<Image>,
}

/// The operator's part of install-config.
#[derive(Default)]
pub struct Additions(pub Map<String, Json>);

/// It may hold secrets.
impl fmt::Debug for Additions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
}

/// What a cluster's keys refer to.
#[derive(Clone, Copy)]
pub(super) struct Known<'r> {
    pub server: &'r Checked<Server>,
    pub networks: &'r Catalog<NetworkName, Network>,
    pub resources: Resources<'r>,
}

pub(super) fn read(name: &Checked<ClusterName>, value: Value, table: &Table, known: Known) -> Checked<Openshift> {
    let method = table.optional("method", |it| it.choice(METHODS)).map(|it| it.unwrap_or(Method::UserProvisioned));
    let base_domain = table.optional("base_domain", |it| it.parse_text::<Domain>(it.text()?.trim_end_matches('.')));
    let arch = table.optional("architecture", |it| it.choice(&[("x86_64", Arch::X86_64), ("aarch64", Arch::Aarch64)]));
    let pull_secret_file = table.optional("pull_secret_file", Value::path);
    let ssh_keys = table.optional("ssh_keys", |keys| known.resources.key_files.read(keys));
    let install_config = table.optional("install_config", additions);
    let program = table
        .optional("openshift_install", |it| if it.text()?.contains('/') { it.path() } else { Ok(it.line()?.into()) });
    let registry = table.optional("registry_storage", |it| it.choice(&[("emptyDir", true), ("none", false)]));
    let [etcd_records, check_hardware, verify_bmc_tls] =
        ["etcd_records", "check_hardware", "verify_bmc_tls"].map(|key| table.optional(key, Value::boolean));
    let timeouts = table.optional("timeouts", timeouts);
    let (bootstrap, install_dir) =
        (table.optional("bootstrap", Value::parse), table.optional("install_dir", Value::path));
    let hub = table.optional("hub", |hub| methods::hub(hub, name));
    let provisioner = table.optional("provisioner", |it| methods::provisioner(it, known.networks));
    methods::check_keys(method?, value, table)?;

    let (name, server) = (name.as_ref().map_err(|it| *it)?, known.server.as_ref().map_err(|it| *it)?);
    let base_domain = base_domain?.or(server.domain.clone()).ok_or_else(|| {
        value.refuse_key(format!("cluster `{name}` has no `base_domain`"), "add one, or give [server] a `domain`")
    })?;
    let domain = format!("{name}.{base_domain}");
    if name.as_str().len() > LONGEST_NAME || domain.len() > LONGEST_DOMAIN {
        let mend = format!("keep the name to {LONGEST_NAME} characters, and to {LONGEST_DOMAIN} with `base_domain`");
        return Err(value.refuse_key("the names of this cluster would be too long for DNS", mend));
    }
    let folder = Folder::of(&server.state_dir, name);
    Ok(Openshift {
        method: method?,
        domain: value.parse_text(&domain)?,
        base_domain,
        arch: arch?.unwrap_or_default(),
        pull_secret_file: pull_secret_file?,
        ssh_keys: ssh_keys?.unwrap_or_default(),
        install_config: install_config?.unwrap_or_default(),
        program: program?.unwrap_or_else(|| "openshift-install".into()),
        has_empty_dir_registry: registry? == Some(true),
        has_etcd_records: etcd_records? == Some(true),
        checks_hardware: check_hardware? != Some(false),
        verifies_bmc_tls: verify_bmc_tls? != Some(false),
        timeouts: timeouts?.unwrap_or(USUAL_TIMEOUTS),
        bootstrap: bootstrap?,
        install_dir: install_dir?,
        hub: hub?,
        provisioner: provisioner?,
        image: {
            let name = value.parse_text(&format!("{name}-coreos"))?;
            known.resources.images.get(&name).unwrap_or_else(|| Arc::new(Image::of_stream(name, &folder.stream())))
        },
        folder,
    })
}

const USUAL_TIMEOUTS: [Duration; 3] = [Duration::from_hours(1), Duration::from_hours(2), Duration::from_mins(90)];

fn timeouts(value: Value) -> Checked<[Duration; 3]> {
    let table = Table::open(value, &TIMEOUTS)?;
    let [prepare, bootstrap, operators] = std::array::from_fn(|index| {
        let given = table.optional(TIMEOUTS.keys[0][index], |limit| limit.duration(Duration::from_secs(1)));
        given.map(|given| given.unwrap_or(USUAL_TIMEOUTS[index]))
    });
    Ok([prepare?, bootstrap?, operators?])
}

fn additions(value: Value) -> Checked<Additions> {
    let documents = super::yaml_documents(&attachment::bytes(value)?)
        .map_err(|why| value.refuse(format!("this file is not valid YAML: {why}"), "correct it"))?;
    let [document @ Json::Object(keys)] = &documents[..] else {
        return Err(value.refuse("this file is not one table of install-config's keys", "write it as in `fips: true`"));
    };
    match TAKEN.iter().find(|(path, _)| document.pointer(path).is_some()) {
        Some((path, mend)) => {
            Err(value.refuse(format!("this file sets `{}`, which muster sets", path[1..].replace('/', ".")), mend))
        }
        None => Ok(Additions(keys.clone())),
    }
}

impl Image {
    pub fn of_stream(name: muster_core::name::ImageName, path: &Path) -> Self {
        let files = ImageFiles::Stream { source: Source::Path(path.to_owned()) };
        Self { name, distribution: None, version: None, files, signed: Default::default() }
    }
}

impl Openshift {
    /// Whether it is the CoreOS that the cluster itself names.
    pub fn is_own_stream(&self, image: &Image) -> bool {
        matches!(&image.files, ImageFiles::Stream { source: Source::Path(path) } if *path == self.folder.stream())
    }

    /// With its key.
    pub fn timeout(&self, stage: Stage) -> Option<(&'static str, Duration)> {
        TIMEOUTS.keys[0].iter().copied().zip(self.timeouts).nth(stage as usize)
    }
}

impl Machine {
    /// The OpenShift cluster of which it is a member, or the bootstrap machine.
    pub fn openshift(&self) -> Option<(&Arc<Cluster>, &Openshift)> {
        let cluster = self.membership.as_ref().map(|it| &it.cluster).or(self.bootstraps.as_ref())?;
        Some((cluster, cluster.openshift.as_ref()?))
    }
}
