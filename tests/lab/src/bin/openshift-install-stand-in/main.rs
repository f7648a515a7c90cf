//! Stands in for `openshift-install`, which needs a release and the internet. It installs nothing.
//!
//! The folder `STAND_IN` holds what it hands out, and gets a copy of what it was given. Where
//! `MUSTER_OPENSHIFT_INSTALL` names the real program, that must accept the same input too.

mod types;

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use muster_lab::{CommandExt, wait_until};
use serde::de::DeserializeOwned;
use serde_json::json;
use types::{AgentConfig, InstallConfig};

const STATE: &str = ".openshift_install_state.json";
/// It makes these on platforms that have machines.
const MACHINES: [&str; 3] = [
    "99_openshift-cluster-api_master-machines-0.yaml",
    "99_openshift-cluster-api_worker-machineset-0.yaml",
    "99_openshift-machine-api_master-control-plane-machine-set.yaml",
];

struct StandIn(PathBuf);

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("level=fatal msg={error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<()> {
    let stand_in = StandIn(env::var_os("STAND_IN").context("STAND_IN is not set")?.into());
    let words = Vec::from_iter(env::args().skip(1)).join(" ");
    let (command, folder) = words.split_once(" --dir ").unwrap_or((&words, "."));
    env::set_current_dir(folder)?;
    writeln!(fs::File::options().append(true).create(true).open(stand_in.0.join("calls"))?, "{command}")?;
    match command {
        "version" => println!("openshift-install {}\nrelease architecture amd64", stand_in.given("version")?),
        "coreos print-stream-json" => println!("{}", stand_in.given("stream.json")?),
        "create manifests" => stand_in.manifests()?,
        "create ignition-configs" => stand_in.ignition_configs()?,
        "agent create pxe-files" => stand_in.pxe_files()?,
        "agent wait-for bootstrap-complete" => eprintln!("level=warning msg=Host cp2 validation: No connectivity"),
        "create cluster" => stand_in.cluster()?,
        "destroy bootstrap" => bail!("error destroying bootstrap resources: Domain not found"),
        "destroy cluster" => ensure!(Path::new("metadata.json").exists(), "there is no metadata.json"),
        other => bail!("unknown command {other:?}"),
    }
    Ok(())
}

fn write(path: &str, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(Path::new(".").join(path).with_file_name(""))?;
    Ok(fs::write(path, content)?)
}

impl StandIn {
    fn given(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.0.join(name)).context(name.to_owned())
    }

    /// The real one removes what it has read.
    fn consume<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text = fs::read_to_string(name)?;
        fs::write(self.0.join(name), &text)?;
        fs::remove_file(name)?;
        serde_json::from_str(&text).with_context(|| format!("failed to unmarshal {name}"))
    }

    fn install_config(&self, real_command: &str) -> Result<InstallConfig> {
        ensure!(!Path::new(STATE).exists(), "this directory has been used, and its state would be taken again");
        if let Some(real) = env::var_os("MUSTER_OPENSHIFT_INSTALL") {
            let copy = tempfile::tempdir()?;
            Command::new("cp").args(["-r", "."]).arg(copy.path()).checked()?;
            Command::new(real).args(real_command.split(' ')).current_dir(copy.path()).checked()?;
        }
        let config: InstallConfig = self.consume("install-config.yaml")?;
        // So does the real one.
        ensure!(self.given("refuses").is_err(), "pullSecret: Invalid value: {:?}", config.pull_secret);
        config.validate(self.given("version")?.as_str() >= "4.22")?;
        write(STATE, serde_json::to_string(&config)?)?;
        Ok(config)
    }

    fn manifests(&self) -> Result<()> {
        self.install_config("create manifests")?;
        let names = MACHINES.into_iter().chain(["99_kubeadmin-password-secret.yaml"]);
        names.into_iter().try_for_each(|name| write(&format!("openshift/{name}"), "{}"))
    }

    fn take_manifests_and_make_credentials(&self) -> Result<()> {
        let mut taken = String::new();
        for entry in Path::new("openshift").read_dir().into_iter().flatten().flatten() {
            taken += &format!("{}\n{}\n", entry.file_name().display(), fs::read_to_string(entry.path())?);
            fs::remove_file(entry.path())?;
        }
        fs::write(self.0.join("manifests"), taken)?;
        write("auth/kubeconfig", self.given("kubeconfig")?)?;
        write("auth/kubeadmin-password", self.given("password")?)
    }

    fn ignition_configs(&self) -> Result<()> {
        let config: InstallConfig = serde_json::from_str(&fs::read_to_string(STATE)?)?;
        let resource = |name: &str| {
            let encoded = Command::new("base64").arg("-w0").arg(self.0.join(name)).checked()?;
            anyhow::Ok(json!({"source": format!("data:text/plain;charset=utf-8;base64,{encoded}")}))
        };
        for role in ["master", "worker"] {
            let source = format!("https://api-int.{}.{}:22623/config/{role}", config.metadata.name, config.base_domain);
            let security = json!({"tls": {"certificateAuthorities": [resource("ca.crt")?]}});
            let pointer = json!({"version": "3.2.0", "config": {"merge": [{"source": source}]}, "security": security});
            write(&format!("{role}.ign"), json!({"ignition": pointer}).to_string())?;
        }
        let certificate = json!({"path": "/opt/openshift/tls/kubelet-signer.crt", "contents": resource("signer.crt")?});
        write(
            "bootstrap.ign",
            json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [certificate]}}).to_string(),
        )?;
        self.take_manifests_and_make_credentials()
    }

    fn pxe_files(&self) -> Result<()> {
        self.install_config("agent create cluster-manifests")?;
        let config: AgentConfig = self.consume("agent-config.yaml")?;
        for end in ["vmlinuz", "initrd.img", "rootfs.img"] {
            write(&format!("boot-artifacts/agent.x86_64-{end}"), format!("the agent's {end}"))?;
        }
        if let Some(base) = config.boot_artifacts_base_url {
            let file = format!("{base}/agent.x86_64");
            let arguments = format!(
                "initrd=initrd coreos.live.rootfs_url={file}-rootfs.img ignition.firstboot ignition.platform.id=metal"
            );
            let script =
                format!("#!ipxe\ninitrd --name initrd {file}-initrd.img\nkernel {file}-vmlinuz {arguments}\nboot\n");
            write("boot-artifacts/agent.x86_64.ipxe", script)?;
        }
        self.take_manifests_and_make_credentials()
    }

    /// It runs until the test gives it an `exit`.
    fn cluster(&self) -> Result<()> {
        write("metadata.json", "{}")?;
        self.take_manifests_and_make_credentials()?;
        wait_until("its end", Duration::from_mins(5), || Ok(self.given("exit").is_ok()))?;
        eprintln!(
            "level=info msg=Login to the console with user: \"kubeadmin\", and password: {:?}",
            self.given("password")?
        );
        bail!("{}", self.given("exit")?)
    }
}
