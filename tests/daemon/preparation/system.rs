use anyhow::Result;
use muster_lab::{Toolbox, skip_unless_enabled};

use super::{NOTHING, Node};

const VERSION: &str = "version = '1.34'";
const SETTINGS: &str =
    "containerd config dump | grep -oE '(SystemdCgroup|sandbox_image|bin_dir|max_concurrent_downloads) = .*' | sort -u";

const NEGLECTED: &str = r"
    systemctl disable chrony; systemctl mask chrony
    echo 31536000 >/lab/behind
    printf '# a swap file\nLABEL=swap /swap ext4 defaults\n/swap/file\tnone\tswap\tsw 0 0\n' >/etc/fstab
    echo '/swap/file file 1024 0 -2' >>/lab/swaps
    mkdir -p /run/systemd/generator /usr/lib/cni /opt/cni/bin
    printf '[Swap]\nWhat=/dev/zram0\n' >/run/systemd/generator/dev-zram0.swap
    printf '[Swap]\nWhat=/more\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/more.swap
    systemctl enable more.swap
    echo net.ipv4.ip_forward=0 >/etc/sysctl.d/99-hardening.conf
    touch /usr/lib/cni/portmap /usr/lib/cni/bridge /opt/cni/bin/bridge
    sed -i '/grpc.v1.cri.]/a max_concurrent_downloads = 7' /etc/containerd/config.toml";

#[test]
fn an_image_with_the_programs_is_put_right_without_a_network_and_then_left_alone() -> Result<()> {
    skip_unless_enabled!();
    let node = Node::boot(Toolbox::installed_system()?, None)?.with_kubernetes()?;
    node.shell(NEGLECTED)?;
    let keys = "registry_mirrors.'docker.io' = 'https://hub.invalid'";
    let cluster = "version = '1.34'\nimage_repository = 'registry.invalid/k8s'";
    assert!(node.prepare(keys, cluster, "")?.contains("warning: the system has no time daemon"));
    assert!(node.shell("cat /lab/behind")?.parse::<i64>()?.abs() < 10);
    node.expect(&[
        ("cat /etc/fstab", "# a swap file\nLABEL=swap /swap ext4 defaults\n#/swap/file\tnone\tswap\tsw 0 0"),
        ("wc -l </proc/swaps; systemctl is-enabled dev-zram0.swap more.swap swap.target || true", "1\nmasked\ndisabled\nmasked"),
        ("/usr/lib/systemd/systemd-sysctl --cat-config | grep ip_forward | tail -n 1", "net.ipv4.ip_forward = 1"),
        ("cat /proc/sys/net/ipv4/ip_forward /etc/modules-load.d/muster*", "1\noverlay\nbr_netfilter"),
        (
            SETTINGS,
            "SystemdCgroup = true\nbin_dir = \"/opt/cni/bin\"\nmax_concurrent_downloads = 3\nmax_concurrent_downloads = 7\n\
             sandbox_image = \"registry.invalid/k8s/pause:3.10.1\"",
        ),
        ("readlink -f /opt/cni/bin/*", "/opt/cni/bin/bridge\n/usr/lib/cni/portmap"),
        ("grep -c 'SystemdCgroup:true.*certs.d' /lab/containerd.log", "1"),
    ])?;
    let before = node.fingerprint()?;
    assert!(node.prepare(keys, cluster, "")?.ends_with(NOTHING));
    assert_eq!(node.fingerprint()?, before);

    node.shell(
        "mkdir -p /etc/kubernetes /var/lib/kubelet; touch /etc/kubernetes/kubelet.conf
         echo 'cgroupDriver: cgroupfs' >/var/lib/kubelet/config.yaml; systemctl unmask chrony
         echo '/swap/file file 1024 0 -2' >>/lab/swaps; echo 600 >/lab/behind",
    )?;
    let before = node.fingerprint()?;
    let joined = node.prepare("", VERSION, "")?;
    assert!(joined.contains("kubelet has the cgroup driver cgroupfs and containerd has systemd"), "{joined}");
    assert!(joined.contains("warning: swap is on") && !joined.contains("changed:"), "{joined}");
    assert_eq!((node.fingerprint()?, node.shell("cat /lab/behind")?), (before, "600".into()));
    Ok(())
}

#[test]
fn a_setting_that_cannot_take_effect_fails_the_step() -> Result<()> {
    skip_unless_enabled!();
    let node = Node::boot(Toolbox::installed_system()?, None)?.with_kubernetes()?;
    node.shell("echo 'KUBELET_EXTRA_ARGS=--cgroup-driver=cgroupfs' >/etc/default/kubelet")?;
    node.refuses(VERSION, "", "/etc/default/kubelet gives kubelet the cgroup driver cgroupfs")?;

    const IMPORTS: &str = "version = 2\nimports = ['/etc/containerd/*.conf']";
    node.shell("rm /etc/default/kubelet; mv /etc/containerd/config.toml /etc/containerd/site.conf")?;
    node.system.write("/etc/containerd/config.toml", 0o644, IMPORTS)?;
    node.refuses(VERSION, "", "containerd does not take SystemdCgroup")?;
    assert_eq!(node.shell("cat /etc/containerd/config.toml")?, IMPORTS);

    let inline = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.'docker.io']\nendpoint = ['https://own.invalid']";
    node.system.write("/etc/containerd/config.toml", 0o644, inline)?;
    let (is_done, output) = node.attempt("registry_mirrors.'docker.io' = 'https://hub.invalid'", VERSION, "")?;
    assert!(!is_done && output.contains("either the `registry.mirrors`"), "{output}");

    node.shell("echo '[broken' >/etc/containerd/config.toml")?;
    node.refuses(VERSION, "", "containerd cannot read /etc/containerd/config.toml").map(drop)
}

#[test]
fn a_time_server_is_waited_for_only_so_long() -> Result<()> {
    skip_unless_enabled!(full);
    let node = Node::boot(Toolbox::installed_system()?, None)?.with_kubernetes()?;
    node.shell("touch /lab/no-time-server; echo -7200 >/lab/behind")?;
    let output = node.prepare("", VERSION, "")?;
    assert!(
        output.contains("has reached no time server in 30 seconds") && output.contains("set the clock"),
        "{output}"
    );
    assert!(node.shell("cat /lab/behind")?.parse::<i64>()?.abs() < 10);
    Ok(())
}
