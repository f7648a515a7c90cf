//! Power through a real Ironic, and a real Keystone.

use std::fs;

use anyhow::Result;
use muster_lab::{Admission, Emulated, Ironic, Namespace, RedfishEmulator, skip_unless_enabled};
use serde_json::json;

use super::room::{self, Powered};

/// Each is a machine's name and the keys of its `bmc`.
fn machines(machines: &[(&str, &str)]) -> String {
    let table = |(index, (name, bmc)): (usize, &(&str, &str))| {
        format!("[machine.{name}]\nmac = '52:54:00:00:00:{index:02x}'\nbmc = {{ {bmc} }}\n")
    };
    "[power]\nstagger = '0s'\n".to_owned() + &machines.iter().enumerate().map(table).collect::<String>()
}

#[track_caller]
fn assert_says(said: String, words: &str) {
    assert!(said.contains(words), "no {words:?} in {said}");
}

#[test]
fn an_ironic_that_stands_alone_switches_its_nodes() -> Result<()> {
    skip_unless_enabled!();
    let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
    let bmc = RedfishEmulator::start(
        &namespace,
        folder.path(),
        8000,
        &Emulated::Fakes { names: &["s"], notify: None },
        None,
    )?;
    let ironic = Ironic::start(&namespace, folder.path(), Admission::Basic)?;
    let uuid = ironic.enroll_fake("rack1-17")?;
    for (name, password) in [("real", RedfishEmulator::PASSWORD), ("broken", "stale")] {
        let info = json!({
            "redfish_address": "http://127.0.0.1:8000",
            "redfish_auth_type": "basic",
            "redfish_username": RedfishEmulator::USERNAME,
            "redfish_password": password,
        });
        ironic.enroll_redfish(name, &info)?;
    }
    let clouds = |password: &str| {
        let (url, user) = (ironic.url(), Ironic::USERNAME);
        let cloud = format!("auth_type: http_basic, endpoint: '{url}/v1', cacert: ironic.crt");
        let auth = format!("auth: {{username: {user}, password: {password}}}");
        fs::write(folder.path().join("clouds.yaml"), format!("clouds: {{metal3: {{{cloud}, {auth}}}}}"))
    };
    clouds("mistyped")?;
    let address = format!("address = 'ironic+{}'", ironic.url());
    let login = format!("username = '{}', password = '{}'", Ironic::USERNAME, Ironic::PASSWORD);
    let (direct, by_uuid) = (format!("{address}, {login}, ca_file = 'ironic.crt'"), format!("name = '{uuid}'"));
    let tables = machines(&[
        ("fake", &format!("address = 'ironic://', clouds_file = 'clouds.yaml', {by_uuid}")),
        ("real", &direct),
        ("broken", &direct),
        ("absent", &direct),
        ("wary", &format!("{address}, {login}")),
        ("nameless", &format!("{address}, verify_tls = false")),
    ]);
    let daemon = room::serve(&namespace, folder.path(), &tables)?;

    assert_says(daemon.refusal("power absent status")?, "Node absent could not be found");
    assert_says(daemon.refusal("power wary status")?, "certificate is not trusted");
    assert_says(daemon.refusal("power nameless status")?, "Ironic wants a login");
    assert_says(daemon.refusal("power fake status")?, "Ironic refuses the user name or password");
    assert_says(daemon.refusal("power fake status")?, "has been refused");
    clouds(Ironic::PASSWORD)?;
    assert_eq!(daemon.power("fake status")?, "fake unknown");
    assert_eq!(daemon.power("fake on")?, "fake on");
    assert_eq!(ironic.node(&uuid)?["power_state"], "power on");

    // Somebody else's change has the node locked for two seconds.
    ironic.switch(&uuid, "rebooting")?;
    assert_eq!(daemon.power("fake off")?, "fake off");
    assert_eq!(ironic.node(&uuid)?["power_state"], "power off");

    let maintenance = format!("nodes/{uuid}/maintenance");
    ironic.request("PUT", &maintenance, Some(&json!({"reason": "new fan"})))?;
    assert_says(daemon.refusal("power fake on")?, "in maintenance (new fan)");
    ironic.request("DELETE", &maintenance, None)?;
    assert_eq!(daemon.power("fake status")?, "fake off");
    daemon.power("fake on")?;
    daemon.power("fake shutdown")?;
    ironic.wait_for_power(&uuid, "power off")?;
    assert_says(ironic.log()?, "to power off by soft power off");

    assert_says(daemon.refusal("power broken on")?, "Ironic says: Failed to change power state");
    assert_eq!(daemon.power("real on --netboot")?, "real on");
    let system = bmc.system("s")?;
    assert_eq!([&system["PowerState"], &system["Boot"]["BootSourceOverrideTarget"]], ["On", "Pxe"]);
    assert!(!daemon.log()?.contains(Ironic::PASSWORD));
    Ok(())
}

mod full {
    use muster_lab::{CommandExt, Keystone, Process, wait_until};

    use super::*;
    use crate::rig::PATIENCE;

    /// Logins that Keystone has answered with this status. Ironic's own is one of them.
    fn logins(keystone: &Keystone, status: u16) -> Result<usize> {
        Ok(keystone.log()?.matches(&format!("POST /v3/auth/tokens HTTP/1.1\" {status}")).count())
    }

    #[test]
    fn keystone_lets_muster_in_and_names_ironic() -> Result<()> {
        skip_unless_enabled!(full);
        let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
        let keystone = Keystone::start(&namespace, folder.path())?;
        keystone.publish("baremetal", "public", "Elsewhere", "http://127.0.0.1:1")?;
        let ironic = Ironic::start(&namespace, folder.path(), Admission::Keystone(&keystone))?;

        let id_of = |path: &str, list: &str| anyhow::Ok(keystone.request("GET", path, None)?[list][0]["id"].take());
        let (project, role) = (id_of("projects?name=admin", "projects")?, id_of("roles?name=admin", "roles")?);
        let user = keystone.request("POST", "users", Some(&json!({"user": {"name": "ops", "password": "0123"}})))?;
        let [project, role, user] = [&project, &role, &user["user"]["id"]].map(|id| id.as_str().unwrap_or_default());
        keystone.request("PUT", &format!("projects/{project}/users/{user}/roles/{role}"), None)?;
        let (token, credentials) =
            (keystone.project_token("ops", "0123")?, format!("users/{user}/application_credentials"));
        let wanted = json!({"application_credential": {"name": "power", "secret": "app-secret"}});
        let credential = keystone.request_with(&token, "POST", &credentials, Some(&wanted))?;
        for name in ["p1", "p2", "p3", "by-id", "by-name", "system"] {
            ironic.request(
                "POST",
                "nodes",
                Some(&json!({"name": name, "driver": "fake-hardware", "owner": project})),
            )?;
        }

        let (url, region, id) = (Keystone::URL, Keystone::REGION, &credential["application_credential"]["id"]);
        let clouds = format!(
            "
clouds:
  lab: &lab
    region_name: {region}
    auth: {{auth_url: '{url}', username: ops, project_name: admin, user_domain_name: Default}}
  wrong: *lab
  inner: {{<<: *lab, interface: internal}}
  by-id:
    auth_type: v3applicationcredential
    auth: {{auth_url: '{url}/v3/', application_credential_id: {id}, application_credential_secret: app-secret}}
    baremetal_endpoint_override: {endpoint}
  by-name: {{<<: *lab, application_credential_name: power, application_credential_secret: app-secret}}
  revoked: {{<<: *lab, application_credential_id: '00', application_credential_secret: app-secret}}
",
            endpoint = ironic.url()
        );
        fs::write(folder.path().join("clouds.yaml"), clouds)?;
        let secure = "clouds: {lab: &lab {auth: {password: 0123}}, inner: *lab, wrong: {auth: {password: x}}}";
        fs::write(folder.path().join("secure.yaml"), secure)?;
        let clouds = ["lab", "wrong", "inner", "by-id", "by-name", "revoked"];
        let [lab, wrong, inner, by_id, by_name, revoked] =
            clouds.map(|it| format!("address = 'ironic://', cloud = '{it}'"));
        let tables = machines(&[
            ("p1", &lab),
            ("p2", &lab),
            ("p3", &lab),
            ("w1", &wrong),
            ("w2", &wrong),
            ("inner", &inner),
            ("by-id", &by_id),
            ("by-name", &by_name),
            ("revoked", &revoked),
            ("system", "address = 'ironic://'"),
        ]);
        let mut daemon = room::serve(&namespace, folder.path(), &tables)?;
        daemon.kill()?;
        let mut serve = daemon.command(&["serve"]);
        serve.env("OS_CLIENT_CONFIG_FILE", folder.path().join("clouds.yaml")).env_remove("OS_CLOUD");
        serve.envs([("OS_AUTH_URL", url), ("OS_USERNAME", "admin"), ("OS_PASSWORD", Keystone::PASSWORD)]);
        serve.envs([("OS_SYSTEM_SCOPE", "all"), ("OS_REGION_NAME", region)]);
        let _process = Process::spawn_logged(&mut serve, &daemon.log_path())?;
        wait_until("muster to answer", PATIENCE, || daemon.command(&["machine", "list"]).succeeds())?;

        let before = logins(&keystone, 201)?;
        assert_eq!(daemon.power("p* on")?, "p1 on\np2 on\np3 on");
        assert_eq!(logins(&keystone, 201)?, before + 1);

        // Disabling a user revokes the tokens that were issued up to that second.
        for enabled in [false, true] {
            keystone.request("PATCH", &format!("users/{user}"), Some(&json!({"user": {"enabled": enabled}})))?;
        }
        wait_until("a new token to hold", PATIENCE, || {
            let token = keystone.project_token("ops", "0123")?;
            Ok(keystone.request_with(&token, "GET", "auth/catalog", None).is_ok())
        })?;
        let before = logins(&keystone, 201)?;
        assert_eq!(daemon.power("p* status")?, "p1 on\np2 on\np3 on");
        assert_eq!(logins(&keystone, 201)?, before + 1);

        assert_eq!(daemon.power("by-id by-name system on")?, "by-id on\nby-name on\nsystem on");
        assert_says(daemon.refusal("power inner status")?, "public in RegionOne");
        assert_says(daemon.refusal("power w* status")?, "Keystone refuses the user name");
        assert_says(daemon.refusal("power w* status")?, "has been refused");
        assert_eq!(logins(&keystone, 401)?, 1);
        assert_says(daemon.refusal("power revoked status")?, "refuses the application credential");
        assert!(!daemon.log()?.contains("secret"));
        Ok(())
    }
}
