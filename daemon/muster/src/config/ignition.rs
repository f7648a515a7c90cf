//! `ignition_files`, and what CoreOS cannot do of a profile's other keys.

use std::{fmt, sync::Arc};

use ignition_config::{Error, Warning};
use serde_json::Value as Json;

use super::{FileSystem, Partition, Profile, attachment, problem::Checked, value::Value};

/// For each spec 3.N, the first Ignition 2.M that reads it.
const FIRST_READERS: [u32; 7] = [0, 3, 7, 11, 15, 20, 26];
/// What CoreOS asks for, to hold the running system and an update.
pub const SMALLEST_ROOT_MIB: u64 = 8192;
/// The links by which CoreOS keeps its writable folders under `/var`.
const LINKS_INTO_VAR: [(&str, &str); 6] = [
    ("/home", "/var/home"),
    ("/root", "/var/roothome"),
    ("/opt", "/var/opt"),
    ("/srv", "/var/srv"),
    ("/mnt", "/var/mnt"),
    ("/usr/local", "/var/usrlocal"),
];

/// An operator's config. Ignition itself merges it, so it keeps its own spec.
#[derive(Clone)]
pub struct IgnitionFile {
    pub text: Arc<str>,
    /// The minor version of the first Ignition that reads it.
    pub first_reader: u32,
    pub has_host_keys: bool,
}

/// The text may hold secrets.
impl fmt::Debug for IgnitionFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("IgnitionFile").finish_non_exhaustive()
    }
}

/// It repeats no value of the file, since any may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {mend}")]
pub struct Flaw {
    cause: String,
    mend: &'static str,
}

fn flaw(cause: impl Into<String>, mend: &'static str) -> Flaw {
    Flaw { cause: cause.into(), mend }
}

fn butane() -> Flaw {
    flaw("this is Butane, not Ignition", "convert it with `butane --strict`, and give the result")
}

fn position(error: &serde_json::Error) -> String {
    format!("line {}, column {}", error.line(), error.column())
}

impl IgnitionFile {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        let json: Json =
            serde_json::from_str(text).map_err(|error| match text.lines().any(|it| it.starts_with("variant:")) {
                true => butane(),
                false => flaw(format!("this is not valid JSON at {}", position(&error)), "give an Ignition config"),
            })?;
        let Some(version) = json["ignition"]["version"].as_str() else {
            let mend = "begin it with {\"ignition\": {\"version\": \"3.3.0\"}";
            return Err(if json["variant"].is_string() {
                butane()
            } else {
                flaw("this has no `ignition.version`", mend)
            });
        };
        let first_reader = (0..).zip(FIRST_READERS).find(|(minor, _)| version == format!("3.{minor}.0"));
        let (_, first_reader) = first_reader.ok_or_else(|| match version.starts_with(['1', '2']) {
            true => flaw("no current CoreOS reads a spec before 3", "convert it with ign-converter"),
            false => flaw("muster does not know this file's spec", "use a stable one, from \"3.0.0\" to \"3.6.0\""),
        })?;
        check_schema(text)?;
        let paths = json["storage"]["files"].as_array().into_iter().flatten().filter_map(|file| file["path"].as_str());
        Ok(Self { text: text.into(), first_reader, has_host_keys: paths.into_iter().any(is_host_key) })
    }
}

/// Ignition would stop the first boot for a wrong type, and pass over an unknown key.
fn check_schema(text: &str) -> Result<(), Flaw> {
    match ignition_config::Config::parse_str(text).map(|(_, warnings)| warnings.into_iter().next()) {
        Ok(Some(Warning::UnusedKey(key))) => {
            Err(flaw(format!("this file's spec has no key {key}"), "correct it, or raise `ignition.version`"))
        }
        Ok(_) => Ok(()),
        Err(error) => {
            let place = if let Error::Serialization(error) = &error { position(error) } else { "its version".into() };
            Err(flaw(format!("a key is missing or has the wrong type, at {place}"), "`ignition-validate` tells more"))
        }
    }
}

pub fn is_host_key(path: &str) -> bool {
    path.starts_with("/etc/ssh/ssh_host_") && path.ends_with("_key")
}

pub(super) fn files(list: Value) -> Checked<Vec<IgnitionFile>> {
    list.list(|item| {
        if item.text()?.contains("://") {
            return Err(item.refuse("muster does not fetch this", "give a file whose `ignition.config.merge` names it"));
        }
        IgnitionFile::parse(&attachment::text(item)?).map_err(|flaw| item.refuse(flaw.cause, flaw.mend))
    })
}

fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Where `path` really is, if that is under `/var`.
pub fn in_var(path: &str) -> Option<String> {
    let mut links = LINKS_INTO_VAR.into_iter().chain([("/var", "/var")]);
    links.find_map(|(link, target)| Some(format!("{target}{}", below(path, link)?)))
}

/// Each key, whether the profile asks too much of it, and why.
pub(super) fn limits(profile: &Profile) -> Vec<(&'static str, bool, &'static str)> {
    let system = &profile.system;
    let (root, others): (Vec<_>, Vec<_>) = system.partitions.iter().partition(|partition| partition.mount == "/");
    let root_mib = root.first().and_then(|root| root.size_mib);
    let mounts: Vec<_> = others.iter().filter(|it| it.mount != Partition::SWAP).map(|it| in_var(&it.mount)).collect();
    let repeats_a_mount = mounts.iter().enumerate().any(|(at, mount)| mount.is_some() && mounts[..at].contains(mount));
    let is_writable = |path: &str| below(path, "/etc").is_some() || in_var(path).is_some();
    let takes_over =
        |words: &[String]| words.iter().any(|it| it.starts_with("coreos.inst.") || it.starts_with("ignition."));
    const OURS: &str =
        "muster runs Ignition and coreos-installer itself, so `ignition.*` and `coreos.inst.*` are taken";
    vec![
        ("lvm", system.lvm, "Ignition makes no logical volumes"),
        ("partitions", mounts.contains(&None), "CoreOS adds only swap, and mounts in /var, /home, /opt and /srv"),
        ("partitions", repeats_a_mount, "two are one folder on CoreOS, where /home is /var/home"),
        ("partitions", root.iter().any(|it| it.filesystem == Some(FileSystem::Ext4)), "CoreOS brings its root as xfs"),
        ("partitions", root_mib.is_some_and(|size| size < SMALLEST_ROOT_MIB), "CoreOS needs a root of 8 GiB"),
        ("partitions", root_mib.is_some() && others.is_empty(), "CoreOS grows a root that no partition follows"),
        (
            "files",
            !system.files.iter().all(|it| is_writable(&it.path)),
            "only /etc, /var and what links there are writable",
        ),
        ("files", system.files.iter().any(|it| it.mode > 0o777), "Ignition's spec 3.3 drops set-id and sticky bits"),
        ("packages", system.packages.iter().any(|it| it.starts_with('@')), "rpm-ostree installs no groups"),
        ("kernel_args", takes_over(&profile.kernel_args), OURS),
        ("installer_args", takes_over(&profile.installer_args), OURS),
    ]
}
