//! Where a cloud's settings are found, in the order of openstacksdk.

use std::{
    collections::BTreeMap,
    env, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_saphyr::DuplicateKeyPolicy;

use super::{CloudError, settings::Settings};
use crate::config::{attachment, encoding, spelling};

/// What OpenStack's tools call the cloud that the variables describe.
const OF_VARIABLES: &str = "envvars";

/// The variables of the process that looks for a cloud.
#[derive(Default)]
pub struct Environment(BTreeMap<String, String>);

pub struct Found {
    pub settings: Settings,
    /// For messages.
    pub origin: String,
    /// Where a relative path starts.
    pub folder: PathBuf,
}

#[derive(Default, Deserialize)]
struct CloudsFile {
    #[serde(alias = "public-clouds")]
    clouds: Option<BTreeMap<String, Option<Settings>>>,
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl Environment {
    pub fn own() -> Self {
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn find(&self, cloud: Option<&str>, file: Option<&Path>) -> Result<Found, CloudError> {
        let name = cloud.or(self.get("OS_CLOUD"));
        let variables = self.0.iter().filter_map(|(name, value)| Some((name.strip_prefix("OS_")?, value.clone())));
        let variables = Settings::of_pairs(variables);
        let is_described = variables.first_of(&["auth_url", "endpoint", "baremetal_endpoint_override"]).is_some();
        if is_described && file.is_none() && name.is_none_or(|name| name == OF_VARIABLES) {
            let origin = "the cloud of the OS_* variables".to_owned();
            return Ok(Found { settings: variables.in_region(None), origin, folder: PathBuf::new() });
        }
        let mut found = self.find_in_files(name, file)?;
        // The variables complete only a cloud that the configuration has left to them.
        let variable = |key| variables.get(key).filter(|_| cloud.is_none() && file.is_none());
        let password = Settings::of_pairs(variable("password").map(|password| ("password", password.to_owned())));
        found.settings = password.under(found.settings).in_region(variable("region_name"));
        Ok(found)
    }

    fn find_in_files(&self, name: Option<&str>, file: Option<&Path>) -> Result<Found, CloudError> {
        let named = file.or(self.get("OS_CLIENT_CONFIG_FILE").map(Path::new));
        let mut folders = Vec::from_iter(named.and_then(Path::parent).map(Path::to_owned));
        if file.is_none() {
            folders.extend(self.usual_folders());
        }
        let path = named.map(Path::to_owned).or_else(|| first_in(&folders, "clouds"));
        let path = path.ok_or_else(|| CloudError::Nowhere { folders: list(&folders) })?;
        let secure = self.get("OS_CLIENT_SECURE_FILE").map(PathBuf::from).or_else(|| first_in(&folders, "secure"));

        let mut clouds = read(&path)?;
        for (name, secrets) in secure.as_deref().map(read).transpose()?.unwrap_or_default() {
            let open = clouds.remove(&name).unwrap_or_default();
            clouds.insert(name, open.under(secrets));
        }
        let (name, mut settings) = choose(clouds, name, &path)?;
        if let Some((profile, public)) = settings.get("profile").zip(first_in(&folders, "clouds-public")) {
            settings = read(&public)?.remove(profile).unwrap_or_default().under(settings);
        }
        let origin = format!("the cloud `{name}` of {}", path.display());
        Ok(Found { settings, origin, folder: path.parent().map(Path::to_owned).unwrap_or_default() })
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        let own = self.get("XDG_CONFIG_HOME").map(PathBuf::from);
        let home = self.get("HOME").map(|home| Path::new(home).join(".config"));
        let site = env::split_paths(self.get("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg"));
        let bases = own.into_iter().chain(home).chain(site).chain(["/etc".into()]);
        [PathBuf::from(".")].into_iter().chain(bases.map(|base| base.join("openstack"))).collect()
    }
}

fn list(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
}

fn first_in(folders: &[PathBuf], stem: &str) -> Option<PathBuf> {
    let candidates = |folder: &PathBuf| ["yaml", "yml", "json"].map(|ending| folder.join(format!("{stem}.{ending}")));
    folders.iter().flat_map(candidates).find(|path| path.exists())
}

fn choose(
    mut clouds: BTreeMap<String, Settings>,
    name: Option<&str>,
    path: &Path,
) -> Result<(String, Settings), CloudError> {
    let only = clouds.keys().next().filter(|_| clouds.len() == 1).cloned();
    if let Some(chosen) = name.or(only.as_deref()).and_then(|name| clouds.remove_entry(name)) {
        return Ok(chosen);
    }
    let names: Vec<&str> = clouds.keys().map(String::as_str).collect();
    let why = match name {
        _ if names.is_empty() => "it has no cloud; list one under `clouds:`".to_owned(),
        Some(name) => format!("it has no cloud `{name}`; {}", spelling::suggest(name, &names)),
        None => format!("it has several clouds; set `cloud` or OS_CLOUD to {}", spelling::alternatives(&names)),
    };
    Err(CloudError::Invalid { origin: path.display().to_string(), why })
}

pub fn bytes(path: &Path) -> Result<Vec<u8>, CloudError> {
    attachment::read_bounded(path).map_err(|error| CloudError::Unreadable { path: path.to_owned(), error })
}

fn read(path: &Path) -> Result<BTreeMap<String, Settings>, CloudError> {
    let decoded = encoding::decode(&bytes(path)?);
    if decoded.first_invalid.is_some() {
        let error = io::Error::other("it is not UTF-8 text");
        return Err(CloudError::Unreadable { path: path.to_owned(), error });
    }
    // As PyYAML has it.
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    let file: Option<CloudsFile> = serde_saphyr::from_str_with_options(&decoded.text, options).map_err(|error| {
        // The parser's own words may quote a password.
        let line = error.location().map(|at| format!("line {} of ", at.line())).unwrap_or_default();
        let why = "it is not the YAML of a list of clouds; check the indentation, and put passwords in quotes";
        CloudError::Invalid { origin: format!("{line}{}", path.display()), why: why.to_owned() }
    })?;
    let clouds = file.unwrap_or_default().clouds.into_iter().flatten();
    Ok(clouds.map(|(name, settings)| (name, settings.unwrap_or_default())).collect())
}
