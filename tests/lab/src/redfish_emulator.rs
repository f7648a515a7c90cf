//! sushy-tools on a namespace's loopback: a Redfish BMC with basic authentication.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{CommandExt, Libvirt, Namespace, Process, artefacts::Sushy, files, wait_until};

/// What the emulator switches.
pub enum Emulated<'a> {
    /// Systems of these names, which are off. A change of power takes 1 to 11 seconds, and happens only once
    /// somebody asks for the state. Each change is PUT to `notify`, as JSON with `power_state` and `boot_device`.
    Fakes { names: &'a [&'a str], notify: Option<&'a str> },
    /// Its domains. The emulator then runs in its root, which has the Python binding, and speaks no TLS.
    Libvirt(&'a Libvirt),
}

pub struct RedfishEmulator {
    _process: Process,
    _packages: Sushy,
    namespace: Namespace,
    log: PathBuf,
    scheme: &'static str,
    port: u16,
}

impl RedfishEmulator {
    pub const USERNAME: &str = "admin";
    pub const PASSWORD: &str = "emulated-secret";

    /// It speaks TLS if it is given a certificate and its key, and logs to `sushy-PORT.log` in `directory`.
    pub fn start(
        namespace: &Namespace,
        directory: &Path,
        port: u16,
        emulated: &Emulated,
        tls: Option<(&Path, &Path)>,
    ) -> Result<Self> {
        let packages = Sushy::new()?;
        let file = |extension: &str| directory.join(format!("sushy-{port}.{extension}"));
        let hash = "import bcrypt, sys; print(bcrypt.hashpw(sys.argv[1].encode(), bcrypt.gensalt(4)).decode())";
        let hash = packages.python(namespace).args(["-c", hash, Self::PASSWORD]).checked()?;
        files::write(&file("users"), format!("{}:{hash}", Self::USERNAME))?;

        let mut settings = vec![
            ("SUSHY_EMULATOR_LISTEN_IP", json!("127.0.0.1")),
            ("SUSHY_EMULATOR_LISTEN_PORT", json!(port)),
            ("SUSHY_EMULATOR_AUTH_FILE", json!(file("users"))),
            ("SUSHY_EMULATOR_STATE_DIR", json!(file("state"))),
        ];
        if let Some((certificate, key)) = tls {
            settings.extend([("SUSHY_EMULATOR_SSL_CERT", json!(certificate)), ("SUSHY_EMULATOR_SSL_KEY", json!(key))]);
        }
        let mut python = match emulated {
            Emulated::Fakes { names, notify } => {
                let system = |(index, name): (usize, &&str)| {
                    let (uuid, notifies) = (format!("00000000-0000-4000-8000-{index:012}"), u8::from(notify.is_some()));
                    json!({"uuid": uuid, "name": name, "power_state": "Off", "nics": [], "external_notifier": notifies})
                };
                settings.push(("SUSHY_EMULATOR_FAKE_DRIVER", json!(1)));
                settings.push(("SUSHY_EMULATOR_FAKE_SYSTEMS", names.iter().enumerate().map(system).collect()));
                settings.extend(notify.map(|url| ("EXTERNAL_NOTIFICATION_URL", json!(url))));
                packages.python(namespace)
            }
            Emulated::Libvirt(libvirt) => {
                settings.push(("SUSHY_EMULATOR_LIBVIRT_URI", json!("qemu:///system")));
                libvirt.copy_in(packages.folder())?;
                let mut python = libvirt.command("python3");
                python.env("PYTHONPATH", packages.folder());
                python
            }
        };
        // JSON without booleans and nulls is Python too.
        files::write(
            &file("conf"),
            settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect::<String>(),
        )?;

        if let Emulated::Libvirt(libvirt) = emulated {
            ["users", "conf"].into_iter().try_for_each(|extension| libvirt.copy_in(&file(extension)))?;
        }
        python.args(["-m", "sushy_tools.emulator.main", "--config"]).arg(file("conf"));
        let mut process = Process::spawn_logged(&mut python, &file("log"))?;
        wait_until("sushy-tools to listen", Duration::from_secs(120), || {
            process.ensure_running()?;
            namespace.run(|| Ok(TcpStream::connect(("127.0.0.1", port)).is_ok()))
        })?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        Ok(Self {
            _process: process,
            _packages: packages,
            namespace: namespace.clone(),
            log: file("log"),
            scheme,
            port,
        })
    }

    /// The `address` of a machine's `bmc`. `system` is a name, which the emulator redirects, or a UUID.
    pub fn address(&self, system: &str) -> String {
        format!("redfish+{}", self.url(system))
    }

    /// The system as the emulator describes it now.
    pub fn system(&self, system: &str) -> Result<Value> {
        let login = format!("{}:{}", Self::USERNAME, Self::PASSWORD);
        let answer = self.namespace.command("curl").args(["-fsSkL", "--user", &login, &self.url(system)]).checked()?;
        Ok(serde_json::from_str(&answer)?)
    }

    /// It has a line for each request.
    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&files::read(&self.log)?).into_owned())
    }

    fn url(&self, system: &str) -> String {
        format!("{}://127.0.0.1:{}/redfish/v1/Systems/{system}", self.scheme, self.port)
    }
}
