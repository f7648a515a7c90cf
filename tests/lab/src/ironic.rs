//! A real Ironic on a namespace's loopback, with fake hardware and with Redfish.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{CommandExt, Keystone, Namespace, Process, artefacts::OpenStack, files, tethered, wait_until};

const START_TIMEOUT: Duration = Duration::from_secs(300);

/// Whom Ironic lets in.
#[derive(Clone, Copy)]
pub enum Admission<'a> {
    Anyone,
    /// [`Ironic::USERNAME`] by HTTP basic, behind TLS, as Metal3 sets it up.
    Basic,
    /// Ironic enters itself in the catalog.
    Keystone(&'a Keystone),
}

pub struct Ironic {
    _process: Process,
    _packages: OpenStack,
    namespace: Namespace,
    directory: PathBuf,
    url: String,
    /// For curl.
    login: Vec<String>,
}

impl Ironic {
    pub const USERNAME: &str = "ironic";
    pub const PASSWORD: &str = "ironic-secret";

    /// It listens on port 6385 and logs to `ironic.log` in `directory`.
    pub fn start(namespace: &Namespace, directory: &Path, admission: Admission) -> Result<Self> {
        let packages = OpenStack::new()?;
        let scheme = if matches!(admission, Admission::Basic) { "https" } else { "http" };
        let url = format!("{scheme}://127.0.0.1:6385");
        let (admitting, login) = match admission {
            Admission::Anyone => ("auth_strategy = noauth\n".to_owned(), Vec::new()),
            Admission::Basic => {
                let login = format!("{}:{}", Self::USERNAME, Self::PASSWORD);
                (set_up_basic(&packages, namespace, directory)?, vec!["--insecure".into(), "--user".into(), login])
            }
            Admission::Keystone(keystone) => {
                keystone.publish("baremetal", "public", Keystone::REGION, &url)?;
                (keystone_settings(), vec!["--header".into(), format!("X-Auth-Token: {}", keystone.system_token())])
            }
        };
        let file = directory.join("ironic.conf");
        files::write(
            &file,
            format!("[DEFAULT]\n{admitting}{}{}", settings(packages.path()), packages.ironic_database()),
        )?;
        let mut command = packages.program(namespace, "ironic");
        let mut process = Process::spawn_logged(command.arg("--config-file").arg(file), &directory.join("ironic.log"))?;
        wait_until("Ironic to answer", START_TIMEOUT, || {
            process.ensure_running()?;
            namespace.command("curl").args(["--fail", "--insecure", &url]).succeeds()
        })?;
        let (namespace, directory) = (namespace.clone(), directory.to_owned());
        Ok(Self { _process: process, _packages: packages, namespace, directory, url, login })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Of an Ironic behind TLS.
    pub fn certificate(&self) -> PathBuf {
        self.directory.join("ironic.crt")
    }

    /// Adds a node and returns its UUID. Its power is unknown until it is set, and a change takes two seconds.
    pub fn enroll_fake(&self, name: &str) -> Result<String> {
        self.enroll(&json!({"name": name, "driver": "fake-hardware"}))
    }

    /// `driver_info` has `redfish_address` and its kin.
    pub fn enroll_redfish(&self, name: &str, driver_info: &Value) -> Result<String> {
        self.enroll(&json!({"name": name, "driver": "redfish", "driver_info": driver_info}))
    }

    fn enroll(&self, node: &Value) -> Result<String> {
        Ok(self.request("POST", "nodes", Some(node))?["uuid"].as_str().context("the node has no UUID")?.to_owned())
    }

    pub fn node(&self, node: &str) -> Result<Value> {
        self.request("GET", &format!("nodes/{node}"), None)
    }

    /// Asks for `power on` or `power off`, and does not wait.
    pub fn switch(&self, node: &str, target: &str) -> Result<()> {
        self.request("PUT", &format!("nodes/{node}/states/power"), Some(&json!({"target": target}))).map(drop)
    }

    /// Until the node has that power and is free for another order.
    pub fn wait_for_power(&self, node: &str, power: &str) -> Result<()> {
        wait_until(&format!("{power} of {node}"), Duration::from_secs(120), || {
            let node = self.node(node)?;
            Ok(node["power_state"] == power && node["reservation"].is_null())
        })
    }

    /// `path` lies below `/v1/`. An empty answer is null, and a refusal is an error.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let mut curl = json_request(&self.namespace, method, &format!("{}/v1/{path}", self.url), body);
        let answer = curl.args(&self.login).args(["--header", "X-OpenStack-Ironic-API-Version: latest"]).checked()?;
        Ok(if answer.is_empty() { Value::Null } else { serde_json::from_str(&answer)? })
    }

    /// It has a line for each request that was let in.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&files::read(&self.directory.join("ironic.log"))?).into_owned())
    }
}

pub(crate) fn json_request(namespace: &Namespace, method: &str, url: &str, body: Option<&Value>) -> Command {
    let mut curl = namespace.command("curl");
    curl.args(["--silent", "--show-error", "--fail-with-body", "--request", method, url]);
    if let Some(body) = body {
        curl.args(["--header", "Content-Type: application/json", "--data", &body.to_string()]);
    }
    curl
}

/// Ironic would otherwise wait out a lock and a silent BMC by itself, and tests want to see both.
fn settings(state: &Path) -> String {
    let state = state.display();
    format!(
        "\
[DEFAULT]
rpc_transport = none
host = lab
my_ip = 127.0.0.1
state_path = {state}
enabled_hardware_types = fake-hardware,redfish
enabled_boot_interfaces = fake,pxe
enabled_deploy_interfaces = fake,direct
enabled_management_interfaces = fake,redfish
enabled_power_interfaces = fake,redfish
enabled_network_interfaces = noop
[api]
host_ip = 127.0.0.1
[conductor]
node_locked_retry_attempts = 1
[dhcp]
dhcp_provider = none
[fake]
power_delay = 1
[pxe]
tftp_root = {state}
[redfish]
connection_attempts = 1
"
    )
}

fn set_up_basic(packages: &OpenStack, namespace: &Namespace, directory: &Path) -> Result<String> {
    let [users, certificate, key] = ["users", "crt", "key"].map(|ending| directory.join(format!("ironic.{ending}")));
    let hash = "import bcrypt, sys; print(bcrypt.hashpw(sys.argv[1].encode(), bcrypt.gensalt(4)).decode())";
    let hash = packages.python(namespace).args(["-c", hash, Ironic::PASSWORD]).checked()?;
    files::write(&users, format!("{}:{hash}", Ironic::USERNAME))?;
    let mut openssl = tethered("openssl");
    openssl.args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=ironic".split(' '));
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]);
    openssl.arg("-out").arg(&certificate).arg("-keyout").arg(&key).checked()?;
    let [users, certificate, key] = [users.display(), certificate.display(), key.display()];
    Ok(format!(
        "auth_strategy = http_basic\nhttp_basic_auth_user_file = {users}\n\
         [api]\nenable_ssl_api = true\ncert_file = {certificate}\nkey_file = {key}\n"
    ))
}

/// Tokens are not cached, so that one which is revoked is refused at once.
fn keystone_settings() -> String {
    format!(
        "\
auth_strategy = keystone
[keystone_authtoken]
www_authenticate_uri = {url}
auth_url = {url}/v3
auth_type = password
username = admin
password = {password}
project_name = admin
user_domain_id = default
project_domain_id = default
interface = public
token_cache_time = -1
",
        url = Keystone::URL,
        password = Keystone::PASSWORD,
    )
}
