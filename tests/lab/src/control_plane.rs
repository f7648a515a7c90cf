//! A Kubernetes control plane of plain processes, which a real `kubeadm join` accepts.
//!
//! It has no scheduler and no kubelet: the lab's nodes need only become Ready.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::{CommandExt, Namespace, Process, artefacts, files, wait_until};

const START_TIMEOUT: Duration = Duration::from_secs(180);
const ETCD_URL: &str = "http://127.0.0.1:2379";

pub struct ControlPlane {
    processes: Vec<(&'static str, Process)>,
    namespace: Namespace,
    address: Ipv4Addr,
    programs: PathBuf,
    /// kubeadm's `/`. Below it every path is the default, which is what joining nodes are told.
    root: PathBuf,
}

impl ControlPlane {
    /// `name` is what it calls itself, in its admin kubeconfig and in cluster-info.
    pub fn start(namespace: &Namespace, address: Ipv4Addr, name: &str, directory: &Path) -> Result<Self> {
        let mut plane = Self {
            processes: Vec::new(),
            namespace: namespace.clone(),
            address,
            programs: artefacts::kubernetes()?,
            root: directory.join("control-plane"),
        };
        plane.write_configuration(address, name)?;
        plane.start_etcd()?;
        for phase in ["certs all", "kubeconfig admin", "kubeconfig super-admin", "kubeconfig controller-manager"] {
            plane.init_phase(phase)?;
        }
        plane.start_api_server(address)?;
        plane.start_controller_manager()?;
        plane.init_phase("upload-config all")?;
        plane.init_phase("bootstrap-token")?;
        plane.wait_until_joinable()?;
        Ok(plane)
    }

    /// An administrator's kubeconfig. Its server can be reached only inside the lab's namespace.
    pub fn kubeconfig(&self) -> PathBuf {
        self.root.join("etc/kubernetes/admin.conf")
    }

    /// Runs kubectl as the administrator and returns its output.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.kubectl_command(&self.kubeconfig()).args(arguments).checked()
    }

    /// Whether the node exists and is Ready.
    pub fn is_ready(&self, node: &str) -> Result<bool> {
        let status = r#"--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}"#;
        Ok(self.kubectl(&["get", "node", node, "--ignore-not-found", status])? == "True")
    }

    fn kubectl_command(&self, kubeconfig: &Path) -> Command {
        let mut command = self.command("kubectl");
        command.env("KUBECONFIG", kubeconfig).env("HOME", &self.root).arg("--request-timeout=30s");
        command.arg(format!("--server=https://{}:6443", self.address));
        command
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.namespace.command(self.programs.join(program));
        command.current_dir(self.root.join("etc/kubernetes"));
        command
    }

    fn write_configuration(&self, address: Ipv4Addr, name: &str) -> Result<()> {
        std::fs::create_dir_all(self.root.join("etc/kubernetes"))?;
        files::write(&self.root.join("etc/hosts"), "127.0.0.1 localhost localhost.localdomain\n")?;
        let version = self.command("kubeadm").args(["version", "--output=short"]).checked()?;
        let configuration = format!(
            "\
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{ advertiseAddress: {address} }}
nodeRegistration: {{ name: control-plane, criSocket: 'unix:///run/containerd/containerd.sock' }}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {version}
controlPlaneEndpoint: {name}:6443
encryptionAlgorithm: ECDSA-P256
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
resolvConf: ''
"
        );
        files::write(&self.root.join("kubeadm.yaml"), configuration)
    }

    /// Runs a phase of `kubeadm init`, such as `addon kube-proxy`.
    pub fn init_phase(&self, phase: &str) -> Result<()> {
        let mut kubeadm = self.command("kubeadm");
        kubeadm.args(["init", "phase"]).args(phase.split(' ')).arg("--config=/kubeadm.yaml");
        kubeadm.env_remove("KUBECONFIG").arg("--rootfs").arg(&self.root).checked()?;
        Ok(())
    }

    fn start_etcd(&mut self) -> Result<()> {
        let mut etcd = self.namespace.command(artefacts::etcd()?);
        etcd.arg("--data-dir").arg(self.root.join("etcd")).arg("--unsafe-no-fsync");
        etcd.arg(format!("--listen-client-urls={ETCD_URL},{}", self.outer_etcd_url()));
        etcd.args(["--advertise-client-urls", ETCD_URL]);
        etcd.args(["--listen-peer-urls=http://127.0.0.1:2380", "--log-level=warn"]);
        self.spawn("etcd", &mut etcd)
    }

    fn outer_etcd_url(&self) -> String {
        format!("http://{}:2379", self.address)
    }

    /// The command for another API server of this cluster, on a neighbouring computer.
    pub fn another_api_server(&self, namespace: &Namespace, address: Ipv4Addr) -> Command {
        self.api_server(namespace, address, &self.outer_etcd_url())
    }

    fn api_server(&self, namespace: &Namespace, address: Ipv4Addr, etcd_url: &str) -> Command {
        let mut server = namespace.command(self.programs.join("kube-apiserver"));
        server.current_dir(self.root.join("etc/kubernetes"));
        server.arg(format!("--advertise-address={address}")).args([
            "--etcd-servers",
            etcd_url,
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--enable-bootstrap-token-auth",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/12",
            "--client-ca-file=pki/ca.crt",
            "--tls-cert-file=pki/apiserver.crt",
            "--tls-private-key-file=pki/apiserver.key",
            "--kubelet-client-certificate=pki/apiserver-kubelet-client.crt",
            "--kubelet-client-key=pki/apiserver-kubelet-client.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--service-account-key-file=pki/sa.pub",
            "--service-account-signing-key-file=pki/sa.key",
        ]);
        server
    }

    /// Kills the API server, runs `meanwhile`, and starts it again.
    pub fn without_api_server(&mut self, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        self.processes.retain(|(name, _)| *name != "kube-apiserver");
        meanwhile()?;
        self.start_api_server(self.address)
    }

    fn start_api_server(&mut self, address: Ipv4Addr) -> Result<()> {
        self.spawn("kube-apiserver", &mut self.api_server(&self.namespace, address, ETCD_URL))?;
        self.wait("the API server", |plane| {
            let mut kubectl = plane.kubectl_command(Path::new("super-admin.conf"));
            kubectl.args(["get", "--raw=/readyz"]).succeeds()
        })
    }

    fn start_controller_manager(&mut self) -> Result<()> {
        let mut manager = self.command("kube-controller-manager");
        manager.args([
            "--kubeconfig=controller-manager.conf",
            "--use-service-account-credentials",
            "--controllers=*,bootstrapsigner,tokencleaner",
            // Where a test plays kubelet, it sends no heartbeats.
            "--node-monitor-grace-period=1h",
            "--leader-elect=false",
            "--secure-port=0",
            "--root-ca-file=pki/ca.crt",
            "--cluster-signing-cert-file=pki/ca.crt",
            "--cluster-signing-key-file=pki/ca.key",
            "--service-account-private-key-file=pki/sa.key",
            // It makes this directory, by default under the host's /usr.
            "--flex-volume-plugin-dir=volume-plugins",
        ]);
        self.spawn("kube-controller-manager", &mut manager)
    }

    /// A joining node trusts the cluster only once the controller manager signs for its token.
    fn wait_until_joinable(&mut self) -> Result<()> {
        self.wait("cluster-info to be signed", |plane| {
            let get = ["get", "configmap/cluster-info", "--namespace=kube-public", "--output=json"];
            Ok(plane.kubectl(&get)?.contains("jws-kubeconfig-"))
        })
    }

    fn spawn(&mut self, name: &'static str, command: &mut Command) -> Result<()> {
        let log = self.root.join(format!("{name}.log"));
        self.processes.push((name, Process::spawn_logged(command, &log)?));
        Ok(())
    }

    fn wait(&mut self, what: &str, condition: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        wait_until(what, START_TIMEOUT, || {
            self.processes.iter_mut().try_for_each(|(_, process)| process.ensure_running())?;
            condition(self)
        })
    }
}
