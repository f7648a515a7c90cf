//! Logging in to Keystone's API 3, and finding Ironic in its catalog.

use std::time::Duration;

use jiff::Timestamp;
use muster_core::secret::Secret;
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::time::Instant;
use url::Url;

use super::http::{below, complaint, with_json};
use crate::{
    config::cloud::{Identity, Keystone, Reference, Scope},
    power::drivers::{Fault, web},
};

const SERVICE_TYPES: [&str; 2] = ["baremetal", "bare-metal"];
const LONGEST_USE: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct Token {
    pub text: Secret,
    /// Ironic's.
    pub endpoint: Url,
    pub renew_at: Instant,
}

#[derive(Deserialize)]
struct Issued {
    token: Details,
}

#[derive(Deserialize)]
struct Details {
    issued_at: Timestamp,
    expires_at: Timestamp,
    catalog: Option<Vec<Service>>,
}

#[derive(Deserialize)]
struct Service {
    r#type: String,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    url: String,
}

pub async fn log_in(client: &Client, keystone: &Keystone) -> Result<Token, Fault> {
    let (url, asked_at) = (below(&keystone.url, "v3", &["auth", "tokens"]), Instant::now());
    let answer = web::send(with_json(client.post(url), &json!({"auth": auth(&keystone.identity)}))).await?;
    let is_application = matches!(keystone.identity, Identity::Application { .. });
    let said = complaint(&answer);
    match answer.status {
        status if status.is_success() => {}
        // It gives no reason, so as to tell a stranger nothing.
        StatusCode::UNAUTHORIZED if !is_application => {
            return Err(Fault::login_refused(
                "Keystone refuses the user name, the password, their domain or the project",
            ));
        }
        StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND if is_application && !said.is_empty() => {
            return Err(Fault::login_refused("Keystone refuses the application credential"));
        }
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            return Err(Fault::misconfigured(format!("there is no Keystone at {}; correct `auth_url`", keystone.url)));
        }
        _ => {
            let fault = answer.fault(&said);
            return Err(Fault::new(fault.kind, format!("cannot log in to Keystone: {fault}")));
        }
    }
    let text = answer.header("x-subject-token").ok_or_else(|| Fault::failed("Keystone's answer has no token"))?;
    let Details { issued_at, expires_at, catalog } = answer.json::<Issued>()?.token;
    // By Keystone's clock alone, which need not agree with ours.
    let life = Duration::try_from(expires_at.duration_since(issued_at)).unwrap_or_default();
    Ok(Token {
        text: Secret::new(text.to_owned()),
        endpoint: keystone.endpoint.clone().map_or_else(|| endpoint(catalog, keystone), Ok)?,
        renew_at: asked_at + life.min(LONGEST_USE) * 9 / 10,
    })
}

fn auth(identity: &Identity) -> Json {
    let (method, proof, scope) = match identity {
        Identity::Password { user, password, scope } => {
            let mut user = reference(user, &["domain"]);
            user["password"] = password.expose().into();
            ("password", json!({"user": user}), scope.as_ref())
        }
        Identity::Application { credential, secret } => {
            let mut credential = reference(credential, &["user", "domain"]);
            credential["secret"] = secret.expose().into();
            ("application_credential", credential, None)
        }
    };
    let mut auth = json!({"identity": {"methods": [method], method: proof}});
    if let Some(scope) = scope {
        auth["scope"] = match scope {
            Scope::System => json!({"system": {"all": true}}),
            Scope::Project(project) => json!({"project": reference(project, &["domain"])}),
            Scope::Domain(domain) => json!({"domain": reference(domain, &[])}),
        };
    }
    auth
}

/// `owners` are the keys of its owner, and of that one's.
fn reference(it: &Reference, owners: &[&str]) -> Json {
    match (it, owners) {
        (Reference::Id(id), _) => json!({"id": id}),
        (Reference::Name(name, Some(owner)), [key, rest @ ..]) => json!({"name": name, *key: reference(owner, rest)}),
        (Reference::Name(name, _), _) => json!({"name": name}),
    }
}

fn endpoint(catalog: Option<Vec<Service>>, keystone: &Keystone) -> Result<Url, Fault> {
    let unscoped = "Keystone's token is for no project; give the cloud `project_name`, or `system_scope: all`";
    let services = catalog.ok_or_else(|| Fault::misconfigured(unscoped))?.into_iter();
    let all: Vec<_> = services.filter(|it| SERVICE_TYPES.contains(&&*it.r#type)).flat_map(|it| it.endpoints).collect();
    let is_in_region = |endpoint: &Endpoint| keystone.region.is_none() || endpoint.region_id == keystone.region;
    let of_interface = |interface: &String| all.iter().find(|it| it.interface == *interface && is_in_region(it));
    let Some(found) = keystone.interfaces.iter().find_map(of_interface) else {
        let listed =
            all.iter().map(|it| format!("{} in {}", it.interface, it.region_id.as_deref().unwrap_or("no region")));
        let listed = listed.collect::<Vec<_>>().join(", ");
        return Err(Fault::misconfigured(match all.is_empty() {
            true => "Keystone's catalog has no `baremetal`; give the cloud `baremetal_endpoint_override`".to_owned(),
            false => format!("Keystone's catalog has Ironic only as {listed}; correct `interface` or `region_name`"),
        }));
    };
    let url = Url::parse(&found.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        Fault::misconfigured(format!("Keystone's catalog has {:?} for Ironic, which is no URL", found.url))
    })
}
