//! An OpenStack cloud, as clouds.yaml or the `OS_*` variables describe it.
//!
//! It is read at each use and not with the configuration: the variables are the daemon's own, and a cloud that is
//! missing must not keep machines from booting.

mod check;
mod identity;
mod search;
mod settings;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use check::check;
pub use identity::{Identity, Reference, Scope};
use rustls::pki_types::{CertificateDer, pem::PemObject};
pub use search::Environment;
use search::Found;
use settings::Settings;
use url::Url;

use super::{BmcLogin, Certificate, Trust};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cloud {
    pub entrance: Entrance,
    pub trust: Trust,
}

/// How Ironic is found, and how it lets muster in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entrance {
    /// With HTTP basic auth, or none.
    Direct {
        endpoint: Url,
        login: Option<BmcLogin>,
    },
    Keystone(Box<Keystone>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Keystone {
    pub url: Url,
    pub identity: Identity,
    /// Ironic's, in place of the catalog's.
    pub endpoint: Option<Url>,
    pub region: Option<String>,
    /// The best first.
    pub interfaces: Vec<String>,
}

/// None quotes a secret.
#[derive(Debug, thiserror::Error)]
pub enum CloudError {
    #[error(
        "found no cloud: no OS_AUTH_URL is set, and no clouds.yaml is to be seen in {folders}; name one as `clouds_file`"
    )]
    Nowhere { folders: String },
    #[error("cannot read {}: {error}; muster's user must be able to", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("cannot use {origin}: {why}")]
    Invalid { origin: String, why: String },
}

impl Cloud {
    /// Without a `name`, it is that of `OS_CLOUD`, the one that the variables describe, or the only one in the file.
    /// A trust that is `given` outranks the cloud's.
    pub fn find(
        name: Option<&str>,
        file: Option<&Path>,
        given: Option<&Trust>,
        environment: &Environment,
    ) -> Result<Self, CloudError> {
        let found = environment.find(name, file)?;
        let entrance = entrance(&found.settings).map_err(|why| found.invalid(why))?;
        Ok(Self { entrance, trust: trust(&found, given, environment)? })
    }
}

impl Found {
    fn invalid(&self, why: String) -> CloudError {
        CloudError::Invalid { origin: self.origin.clone(), why }
    }
}

fn entrance(settings: &Settings) -> Result<Entrance, String> {
    let has_application = settings.get("application_credential_secret").is_some();
    let usual = if has_application { "v3applicationcredential" } else { "password" };
    let direct = |login| {
        let endpoint = url(settings, "baremetal_endpoint_override")?.or(url(settings, "endpoint")?);
        Ok(Entrance::Direct { endpoint: endpoint.ok_or_else(|| identity::lacks("endpoint"))?, login })
    };
    match &*settings.get("auth_type").unwrap_or(usual).to_ascii_lowercase() {
        "none" | "noauth" => direct(None),
        "http_basic" => direct(Some(BmcLogin {
            username: settings.get("username").ok_or_else(|| identity::lacks("username"))?.to_owned(),
            password: identity::secret(settings, "password")?,
        })),
        "password" | "v3password" => keystone(settings, Identity::by_password),
        "v3applicationcredential" => keystone(settings, Identity::by_application),
        other => Err(format!(
            "muster cannot log in by `auth_type: {other}`; use password, v3applicationcredential, http_basic or none"
        )),
    }
}

fn keystone(settings: &Settings, identity: fn(&Settings) -> Result<Identity, String>) -> Result<Entrance, String> {
    let lack =
        || format!("{}; an Ironic without Keystone takes `auth_type` http_basic or none", identity::lacks("auth_url"));
    let auth_url = url(settings, "auth_url")?.ok_or_else(lack)?;
    if auth_url.path().trim_end_matches('/').ends_with("/v2.0") {
        return Err("its `auth_url` is of Keystone's API 2; end it with /v3".to_owned());
    }
    let interfaces = settings.first_of(&["baremetal_interface", "interface"]).unwrap_or("public").split(',');
    Ok(Entrance::Keystone(Box::new(Keystone {
        url: auth_url,
        identity: identity(settings)?,
        endpoint: url(settings, "baremetal_endpoint_override")?,
        region: settings.first_of(&["baremetal_region_name", "region_name"]).map(str::to_owned),
        interfaces: interfaces.map(|name| name.trim().trim_end_matches("URL").to_owned()).collect(),
    })))
}

fn url(settings: &Settings, key: &str) -> Result<Option<Url>, String> {
    let Some(text) = settings.get(key) else { return Ok(None) };
    let url = Url::parse(&text.replace("{region_name}", settings.get("region_name").unwrap_or_default())).ok();
    match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
        Some(url) if url.username().is_empty() && url.password().is_none() => Ok(Some(url)),
        Some(_) => Err(format!("its `{key}` holds credentials; give them as `username` and `password`")),
        None => Err(format!("its `{key}` is not a URL; begin it with https:// or http://")),
    }
}

fn trust(found: &Found, given: Option<&Trust>, environment: &Environment) -> Result<Trust, CloudError> {
    let settings = &found.settings;
    let flag = |key| match settings.get(key).map(str::to_ascii_lowercase).as_deref() {
        None => Ok(None),
        Some("true" | "yes" | "on" | "1") => Ok(Some(true)),
        Some("false" | "no" | "off" | "0") => Ok(Some(false)),
        Some(_) => {
            Err(found.invalid(format!("its `{key}` is neither true nor false; a CA's file is given as `cacert`")))
        }
    };
    if settings.get("cert").is_some() {
        return Err(found.invalid("muster cannot show a client certificate; remove `cert`".to_owned()));
    }
    if let Some(given) = given {
        return Ok(given.clone());
    }
    if flag("insecure")? == Some(true) || flag("verify")? == Some(false) {
        return Ok(Trust::Any);
    }
    let Some(file) = settings.get("cacert") else { return Ok(Trust::System) };
    let at_home = file.strip_prefix("~/").zip(environment.get("HOME"));
    let path = at_home.map_or_else(|| found.folder.join(file), |(rest, home)| Path::new(home).join(rest));
    let bundle = search::bytes(&path)?;
    let authorities: Vec<_> =
        CertificateDer::pem_slice_iter(&bundle).flatten().map(|it| Certificate::of_der(&it)).collect();
    if authorities.is_empty() {
        return Err(found.invalid(format!("its `cacert` {} holds no certificate; give one in PEM", path.display())));
    }
    Ok(Trust::Authorities(authorities))
}
