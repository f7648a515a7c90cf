//! Who logs in to Keystone, and for what.

use muster_core::secret::Secret;

use super::settings::Settings;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Identity {
    Password {
        user: Reference,
        password: Secret,
        /// `None`: the user's default project.
        scope: Option<Scope>,
    },
    /// It brings its own project.
    Application { credential: Reference, secret: Secret },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    System,
    Project(Reference),
    Domain(Reference),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reference {
    Id(String),
    /// Within its owner: the domain of a user or a project, or the user of a credential.
    Name(String, Option<Box<Reference>>),
}

impl Identity {
    pub(super) fn by_password(settings: &Settings) -> Result<Self, String> {
        let project = reference(settings, "project_id", "project_name", || Ok(Some(domain_of(settings, "project"))))?;
        let scope = project.map(Scope::Project).or(settings.get("system_scope").map(|_| Scope::System));
        Ok(Self::Password {
            user: user(settings)?,
            password: secret(settings, "password")?,
            scope: scope.or_else(|| domain(settings, "").map(Scope::Domain)),
        })
    }

    pub(super) fn by_application(settings: &Settings) -> Result<Self, String> {
        let (id, name) = ("application_credential_id", "application_credential_name");
        Ok(Self::Application {
            credential: reference(settings, id, name, || user(settings).map(Some))?.ok_or_else(|| lacks(id))?,
            secret: secret(settings, "application_credential_secret")?,
        })
    }
}

pub(super) fn lacks(key: &str) -> String {
    format!("it has no `{key}`; add that under `auth`, or set OS_{}", key.to_ascii_uppercase())
}

pub(super) fn secret(settings: &Settings, key: &str) -> Result<Secret, String> {
    settings.get(key).map(|text| Secret::new(text.to_owned())).ok_or_else(|| lacks(key))
}

fn user(settings: &Settings) -> Result<Reference, String> {
    reference(settings, "user_id", "username", || Ok(Some(domain_of(settings, "user"))))?
        .ok_or_else(|| lacks("username"))
}

fn reference(
    settings: &Settings,
    id: &str,
    name: &str,
    owner: impl FnOnce() -> Result<Option<Reference>, String>,
) -> Result<Option<Reference>, String> {
    Ok(match (settings.get(id), settings.get(name)) {
        (Some(id), _) => Some(Reference::Id(id.to_owned())),
        (None, Some(name)) => Some(Reference::Name(name.to_owned(), owner()?.map(Box::new))),
        (None, None) => None,
    })
}

fn domain(settings: &Settings, prefix: &str) -> Option<Reference> {
    let text = |ending| settings.get(&format!("{prefix}domain_{ending}")).map(str::to_owned);
    text("id").map(Reference::Id).or_else(|| Some(Reference::Name(text("name")?, None)))
}

fn domain_of(settings: &Settings, owned: &str) -> Reference {
    let default = || Reference::Id(settings.get("default_domain").unwrap_or("default").to_owned());
    domain(settings, &format!("{owned}_")).or_else(|| domain(settings, "")).unwrap_or_else(default)
}
