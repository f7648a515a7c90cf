//! What a guest needs for a plain `kubeadm join` with no registry in reach.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Archive;
use super::system::shell;
use crate::{CommandExt, files, tethered};

const PAUSE_IMAGE: &str = "registry.k8s.io/pause:3.10.1";

/// Less than half of what the packages hold.
const RUNTIME_FILES: [&str; 8] = [
    "usr/bin/containerd",
    "usr/bin/containerd-shim-runc-v2",
    "usr/bin/ctr",
    "usr/sbin/runc",
    "usr/lib/cni/bridge",
    "usr/lib/cni/host-local",
    "usr/lib/cni/loopback",
    "usr/lib/systemd/system/containerd.service",
];

/// The condition spares an emulated CPU the usual crash loop before the join.
const KUBELET_UNIT: &str = "\
[Unit]
Description=Kubernetes node agent
After=containerd.service
ConditionPathExists=/var/lib/kubelet/config.yaml

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
    --kubeconfig=/etc/kubernetes/kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
";

const PAUSE_UNIT: &str = "\
[Unit]
Description=Import the pause image
Requires=containerd.service
After=containerd.service

[Service]
ExecStart=/usr/bin/ctr --namespace k8s.io images import /usr/share/pause.tar
Restart=on-failure

[Install]
WantedBy=multi-user.target
";

const SYSCTLS: &str = "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\n";

pub(super) fn install(archive: &Archive, kubernetes: &Path, busybox: &Path, root: &Path) -> Result<()> {
    let runtime = archive.unpack(&["containerd", "runc", "containernetworking-plugins"])?;
    for path in RUNTIME_FILES {
        files::copy(&runtime.join(path), &root.join(path))?;
    }
    for program in ["kubeadm", "kubelet"] {
        files::copy(&kubernetes.join(program), &root.join("usr/bin").join(program))?;
    }
    for (path, contents) in [
        ("etc/containerd/config.toml", containerd_config().as_str()),
        ("etc/cni/net.d/10-bridge.conflist", pod_network().as_str()),
        ("etc/modules-load.d/kubernetes.conf", "overlay\nbr_netfilter\n"),
        ("etc/sysctl.d/kubernetes.conf", SYSCTLS),
        ("etc/systemd/system/kubelet.service", KUBELET_UNIT),
        ("etc/systemd/system/pause-image.service", PAUSE_UNIT),
    ] {
        files::write(&root.join(path), contents)?;
    }
    make_pause_image(busybox, &root.join("usr/share/pause.tar"))?;
    shell(root, "systemctl enable containerd.service kubelet.service pause-image.service")?;
    Ok(())
}

fn containerd_config() -> String {
    format!(
        r#"version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
cni.bin_dir = "/usr/lib/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"#
    )
}

/// A node is Ready only once it has a pod network. This one does not reach other nodes.
fn pod_network() -> String {
    let addresses = json!({ "type": "host-local", "ranges": [[{ "subnet": "10.244.0.0/24" }]] });
    let bridge = json!({ "type": "bridge", "bridge": "cni0", "isGateway": true, "ipam": addresses });
    json!({ "cniVersion": "1.0.0", "name": "lab", "plugins": [bridge] }).to_string()
}

/// An image that only sleeps, in the format of `docker save`.
fn make_pause_image(busybox: &Path, archive: &Path) -> Result<()> {
    let scratch = files::scratch_directory()?;
    let directory = scratch.path();
    let pack = |archive: &Path, members: &[&str]| {
        tethered("tar").current_dir(directory).arg("-cf").arg(archive).args(members).checked()
    };
    let layer = directory.join("layer.tar");
    files::copy(busybox, &directory.join("busybox"))?;
    pack(&layer, &["busybox"])?;
    let config = json!({
        "architecture": "amd64",
        "os": "linux",
        "config": { "Entrypoint": ["/busybox", "sleep", "infinity"] },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", files::sha256(&layer)?)] },
    });
    let manifest = json!([{ "Config": "config.json", "RepoTags": [PAUSE_IMAGE], "Layers": ["layer.tar"] }]);
    files::write(&directory.join("config.json"), config.to_string())?;
    files::write(&directory.join("manifest.json"), manifest.to_string())?;
    pack(archive, &["manifest.json", "config.json", "layer.tar"])?;
    Ok(())
}
