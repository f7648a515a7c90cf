//! The runtimes that Debian 13 does not package. Scripts stand in for them, and print settings as they do.

use anyhow::Result;
use muster_lab::{Toolbox, skip_unless_enabled};

use super::{NOTHING, Node};

const CLUSTER: &str = "version = '1.34'\nimage_repository = 'registry.invalid'";

const CONTAINERD_2: &str = r#"#!/bin/sh
case "$*" in
--version) echo containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7 ;;
'config migrate') tr '"' "'" </etc/containerd/config.toml ;;
'') echo successfully booted; exec sleep 600 ;;
*) exit 1 ;;
esac"#;

const VERSION_3: &str = "\
version = 3
disabled_plugins = []
[plugins]
  [plugins.'io.containerd.cri.v1.images'.registry]
    config_path = '/etc/containerd/certs.d:/etc/docker/certs.d'
  [plugins.'io.containerd.cri.v1.images'.pinned_images]
    sandbox = 'registry.k8s.io/pause:3.10'
  [plugins.'io.containerd.cri.v1.runtime'.containerd]
    default_runtime_name = 'crun'
    [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.crun.options]
      BinaryName = 'crun'
  [plugins.'io.containerd.cri.v1.runtime'.cni]
    bin_dir = ''
    bin_dirs = ['/usr/libexec/cni', '/usr/lib/cni']
";

const CRIO: &str = r##"#!/bin/sh
printf '# cgroup_manager = "systemd"\n# pause_image = "registry.k8s.io/pause:3.10"\n# pause_image_auth_file = ""\n'
cat /etc/crio/crio.conf.d/* 2>/dev/null"##;

#[test]
fn containerd_2_and_cri_o_are_kept_and_set_in_their_own_words() -> Result<()> {
    skip_unless_enabled!(full);
    let node = Node::boot(Toolbox::installed_system()?, None)?.with_kubernetes()?;
    node.system.write("/usr/bin/containerd", 0o755, CONTAINERD_2)?;
    node.system.write("/usr/bin/ctr", 0o755, "#!/bin/sh\necho io.containerd.grpc.v1 cri - ok")?;
    node.system.write("/etc/containerd/config.toml", 0o644, VERSION_3)?;
    node.prepare("registry_mirrors.'docker.io' = 'https://hub.invalid'", CLUSTER, "")?;
    let mended = VERSION_3
        .replace(":/etc/docker/certs.d", "")
        .replace("registry.k8s.io/pause:3.10", "registry.invalid/pause:3.10.1")
        .replace("BinaryName", "SystemdCgroup = true\nBinaryName")
        .replace("'/usr/libexec/cni', '/usr/lib/cni'", "'/opt/cni/bin'");
    let written = node.shell("cat /etc/containerd/config.toml")?;
    assert_eq!(written.parse::<toml::Table>()?, mended.parse()?);

    node.system.write("/usr/bin/crio", 0o755, CRIO)?;
    node.shell("touch /run/active.crio; cp /etc/systemd/system/kubelet.service /etc/systemd/system/crio.service")?;
    node.refuses(CLUSTER, "", "both CRI-O and containerd run")?;
    node.shell("rm /run/active.containerd")?;
    node.prepare("", CLUSTER, "")?;
    node.expect(&[
        ("grep pause /etc/crio/crio.conf.d/*", "pause_image = \"registry.invalid/pause:3.10.1\""),
        ("tail -n 1 /lab/calls", "systemctl restart crio"),
    ])?;
    assert_eq!(node.prepare("", CLUSTER, "")?, NOTHING);
    Ok(())
}
