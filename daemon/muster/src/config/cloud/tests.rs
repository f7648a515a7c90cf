use std::fs;

use muster_core::secret::Secret;
use tempfile::TempDir;

use super::*;

const CLOUDS: &str = "
cache: {expiration_time: 3600}
clouds:
  lab: &lab
    auth:
      auth_url: https://keystone.example:5000
      username: ops
      tenant-name: metal
      domain_name: Lab
    region_name: East
    endpoint_type: internalURL
    identity_api_version: 3
    networks: [{name: provisioning}]
  twin:
    <<: *lab
    password: no
    regions:
      - {name: North, values: {baremetal_endpoint_override: 'https://ironic.{region_name}.example'}}
      - South
  bifrost:
    auth_type: http_basic
    endpoint: https://ironic.example:6385
    auth: {username: admin, password: 1e3}
    verify: False
";
const SECURE: &str = "clouds: {lab: {auth: {password: 0123}}}";

/// A home, so that its files come before this computer's.
struct Home(TempDir);

impl Home {
    fn new(clouds: &str) -> Self {
        let home = Self(TempDir::new().unwrap());
        fs::create_dir_all(home.path("")).unwrap();
        fs::write(home.path("clouds.yaml"), clouds).unwrap();
        fs::write(home.path("secure.yml"), "").unwrap();
        home
    }

    fn with(self, name: &str, text: &str) -> Self {
        fs::write(self.path(name), text).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(".config/openstack").join(name)
    }

    fn find(&self, name: Option<&str>, variables: &[(&str, &str)]) -> Result<Cloud, CloudError> {
        let home = [("HOME", self.0.path().to_str().unwrap())];
        let environment = variables.iter().chain(&home).map(|(name, value)| (name.to_string(), value.to_string()));
        Cloud::find(name, None, None, &environment.collect())
    }

    fn keystone(&self, name: Option<&str>, variables: &[(&str, &str)]) -> Keystone {
        match self.find(name, variables).unwrap().entrance {
            Entrance::Keystone(keystone) => *keystone,
            other => panic!("{other:?}"),
        }
    }
}

fn named(name: &str, owner: Reference) -> Reference {
    Reference::Name(name.into(), Some(Box::new(owner)))
}

fn password_of(keystone: &Keystone) -> &str {
    match &keystone.identity {
        Identity::Password { password: secret, .. } | Identity::Application { secret, .. } => secret.expose(),
    }
}

#[test]
fn secure_yaml_completes_a_cloud_with_old_spellings() {
    let domain = Reference::Name("Lab".into(), None);
    let expected = Keystone {
        url: "https://keystone.example:5000".parse().unwrap(),
        identity: Identity::Password {
            user: named("ops", domain.clone()),
            password: Secret::new("0123".into()),
            scope: Some(Scope::Project(named("metal", domain))),
        },
        endpoint: None,
        region: Some("East".into()),
        interfaces: vec!["internal".into()],
    };
    for text in [CLOUDS.to_owned(), format!("\u{feff}{}", CLOUDS.replace('\n', "\r\n"))] {
        assert_eq!(Home::new(&text).with("secure.yml", SECURE).keystone(Some("lab"), &[]), expected);
    }
}

#[test]
fn a_region_brings_its_own_settings() {
    let home = Home::new(CLOUDS);
    let north = home.keystone(None, &[("OS_CLOUD", "twin")]);
    assert_eq!(password_of(&north), "no");
    assert_eq!(north.endpoint.unwrap().as_str(), "https://ironic.north.example/");
    let south = home.keystone(None, &[("OS_CLOUD", "twin"), ("OS_REGION_NAME", "South")]);
    assert_eq!((south.region.as_deref(), south.endpoint), (Some("South"), None));
}

#[test]
fn variables_touch_no_cloud_that_the_configuration_names() {
    let (home, variables) = (Home::new(CLOUDS), [("OS_CLOUD", "lab"), ("OS_PASSWORD", "typed")]);
    assert_eq!(password_of(&home.keystone(None, &variables)), "typed");
    assert!(home.find(Some("lab"), &variables).unwrap_err().to_string().contains("no `password`"));
    let login = Some(BmcLogin { username: "admin".into(), password: Secret::new("1e3".into()) });
    let entrance = Entrance::Direct { endpoint: "https://ironic.example:6385".parse().unwrap(), login };
    assert_eq!(home.find(Some("bifrost"), &variables).unwrap(), Cloud { entrance, trust: Trust::Any });
}

#[test]
fn variables_alone_describe_a_cloud() {
    let variables = [
        ("OS_AUTH_URL", "https://keystone.example/identity/v3"),
        ("OS_USERNAME", "ops"),
        ("OS_APPLICATION_CREDENTIAL_NAME", "power"),
        ("OS_APPLICATION_CREDENTIAL_SECRET", "s"),
    ];
    let credential = named("power", named("ops", Reference::Id("default".into())));
    let identity = Identity::Application { credential, secret: Secret::new("s".into()) };
    assert_eq!(Home::new(CLOUDS).keystone(None, &variables).identity, identity);
}

#[test]
fn a_named_file_comes_first_and_a_profile_lies_beneath() {
    let home = Home::new(CLOUDS)
        .with("other.json", r#"{"clouds": {"only": {"profile": "campus", "user_id": "u", "password": "p"}}}"#)
        .with("clouds-public.yaml", "public-clouds: {campus: {auth: {auth_url: 'https://campus.example'}}}");
    let keystone = home.keystone(None, &[("OS_CLIENT_CONFIG_FILE", home.path("other.json").to_str().unwrap())]);
    assert_eq!(keystone.url.as_str(), "https://campus.example/");
}

#[test]
fn a_mistake_is_named_and_no_secret_is_shown() {
    let open = "auth_type: none, endpoint: 'http://ironic.example'";
    for (clouds, said) in [
        ("{}".to_owned(), "it has no cloud;"),
        ("{a: {}, b: {}}".to_owned(), "several clouds"),
        ("{a: {password: hunter2}}".to_owned(), "no `auth_url`"),
        ("{a: {auth_type: v3oidcpassword}}".to_owned(), "v3oidcpassword"),
        ("{a: {auth_url: 'http://keystone.example/v2.0'}}".to_owned(), "/v3"),
        ("{a: {auth_url: 'keystone.example:5000'}}".to_owned(), "not a URL"),
        ("{a: {auth_url: 'http://ops:hunter2@keystone.example'}}".to_owned(), "holds credentials"),
        ("\n  a:\n    password: *hunter2".to_owned(), "line 3 of"),
        ("\n  a:\n    auth: hunter2".to_owned(), "line 3 of"),
        (format!("{{a: {{{open}, verify: /etc/ca.pem}}}}"), "`cacert`"),
        (format!("{{a: {{{open}, cacert: clouds.yaml}}}}"), "holds no certificate"),
        (format!("{{a: {{{open}, cacert: ~/gone.pem}}}}"), "gone.pem: No such file"),
        (format!("{{a: {{{open}, cert: client.pem}}}}"), "client certificate"),
    ] {
        let error = Home::new(&format!("clouds: {clouds}")).find(None, &[]).unwrap_err().to_string();
        assert!(error.contains(said) && !error.contains("hunter2"), "{clouds}: {error}");
    }
    assert!(Home::new(CLOUDS).find(Some("bifrots"), &[]).unwrap_err().to_string().contains("`bifrost`"));
}

#[test]
fn a_trust_that_is_given_outranks_the_clouds() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("clouds.yaml");
    for own in ["verify: false", "cacert: missing.pem"] {
        std::fs::write(&file, format!("clouds: {{a: {{auth_type: none, endpoint: 'https://a', {own}}}}}")).unwrap();
        let found = Cloud::find(None, Some(&file), Some(&Trust::System), &std::iter::empty().collect());
        assert_eq!(found.unwrap().trust, Trust::System);
    }
}
