use std::fs;

use anyhow::Result;
use muster_lab::{Toolbox, WebServer, skip_unless_enabled};

use super::{NOTHING, Node};

const MIRROR: &str = "package_mirror = 'https://localhost:8443',";
const EXACT: &str = "version = '1.34.3'";

#[test]
fn apt_installs_and_holds_the_signed_packages_of_the_version() -> Result<()> {
    skip_unless_enabled!();
    let node = Node::boot(Toolbox::installed_system()?, None)?;
    node.shell("/lab/mirror.sh deb")?;
    let other_key = format!("{MIRROR} package_key = {:?},", node.system.path("other.asc"));
    node.refuses(EXACT, &other_key, "its signature is refused")?;
    node.refuses("version = '1.35'", MIRROR, "cannot read https://localhost:8443/core:/stable:/v1.35/deb/Release.key")?;
    node.refuses("version = '1.34.4'", MIRROR, "cannot install kubeadm kubelet kubectl 1.34.4")?;

    // As if that try had been cut off.
    node.shell("dpkg --unpack /srv/mirror/*/*/*/deb/kubectl_1.34.3.deb")?;
    node.prepare("", EXACT, MIRROR)?;
    node.expect(&[
        ("apt-get -qqy upgrade; dpkg-query -Wf '${Version} ' 'kube*'", "1.34.3-1.1 1.34.3-1.1 1.34.3-1.1"),
        ("apt-mark showhold; dpkg --audit", "kubeadm\nkubectl\nkubelet"),
        ("systemctl is-enabled kubelet", "enabled"),
    ])?;
    let (before, requests) = (node.fingerprint()?, node.shell("cat /lab/requests")?);
    assert_eq!(node.prepare("", "version = '1.34'", MIRROR)?, NOTHING);
    node.refuses("version = '1.34.30'", MIRROR, "has kubeadm v1.34.3 and the cluster's `version` is 1.34.30")?;
    assert_eq!((node.fingerprint()?, node.shell("cat /lab/requests")?), (before, requests));
    Ok(())
}

#[test]
fn a_minor_version_comes_through_the_proxy_after_another_apt_and_no_password_shows() -> Result<()> {
    skip_unless_enabled!(full);
    let node = Node::boot(Toolbox::installed_system()?, None)?;
    node.shell("/lab/mirror.sh deb")?;
    let proxy = node.rig.controller.run(|| WebServer::start("192.168.25.1"))?;
    for file in fs::read_dir(node.system.path("srv/mirror/core:/stable:/v1.34/deb"))? {
        let file = file?;
        proxy.put(&format!("v1.34/deb/{}", file.file_name().display()), fs::read(file.path())?);
    }
    let keys = format!("proxy = {:?}", proxy.url("").replace("//", "//me:p%40ssword@"));
    let key = node.system.path("lab.asc");
    let options = format!("package_mirror = 'http://ops:hunter2@mirror.invalid/v$minor', package_key = {key:?},");
    let hold = "import fcntl, os, time
fcntl.lockf(lock := open('/var/lib/apt/lists/lock', 'w'), fcntl.LOCK_EX)
while not os.path.exists('/etc/apt/sources.list.d/muster-kubernetes.sources'): time.sleep(0.1)
time.sleep(3)";
    node.system.write("/lab/other-apt.py", 0o644, hold)?;
    node.shell("mkdir -p /var/lib/apt/lists; python3 /lab/other-apt.py >/dev/null 2>&1 &")?;
    let output = node.prepare(&keys, "version = '1.34'", &options)?;
    assert!(!output.contains("ssword") && !output.contains("hunter2"), "{output}");
    assert!(
        proxy.take_requests().iter().all(|it| it.contains("\nproxy-authorization") && it.contains("\nauthorization"))
    );
    let unit = "/etc/systemd/system/containerd.service.d/muster-proxy.conf";
    node.expect(&[
        ("dpkg-query -Wf '${Version}' kubeadm", "1.34.30-1.1"),
        ("stat -c %a /etc/apt/sources.list.d/*", "600"),
        (
            &format!("f=$(sed -n s/^EnvironmentFile=//p {unit}); stat -c %a $f; grep -c 'me:p%40ssword@' $f; grep -o '10.244.*' $f | uniq"),
            "600\n4\n10.244.0.0/16,10.96.0.0/12,192.168.25.1\"",
        ),
    ])
}

/// What is left of Debian knows only dnf, and has no runtime.
const AS_EL: &str = "
    rm /usr/bin/apt-get /etc/containerd/config.toml
    mv /usr/bin/containerd /lab/
    echo 'VERSION_ID=\"9.6\"' >>/etc/os-release
    systemctl disable chrony; rm /usr/lib/systemd/system/chrony.service
    mkdir -p /etc/dnf/vars /etc/selinux
    echo 9.6 >/etc/dnf/vars/releasever
    printf 'SELINUX=enforcing\\nSELINUXTYPE=targeted\\n' >/etc/selinux/config
    echo Enforcing >/lab/selinux";

#[test]
fn dnf_installs_and_holds_them_with_dockers_containerd() -> Result<()> {
    skip_unless_enabled!();
    let node = Node::boot(Toolbox::with_rpm()?, None)?;
    node.shell(&format!("/lab/mirror.sh rpm{AS_EL}"))?;
    let mirrors = format!("{MIRROR} containerd_mirror = 'https://localhost:8443',");
    let other_key = format!("{mirrors} selinux = 'keep', package_key = {:?},", node.system.path("other.asc"));
    assert!(node.refuses(EXACT, &other_key, "`package_key` is not its key")?.contains("GPG check FAILED"));
    assert_eq!(node.shell("getenforce; touch /lab/no-module")?, "Enforcing");

    node.prepare("ntp = 'time.invalid'", EXACT, &mirrors)?;
    node.expect(&[
        ("cat /etc/chrony.conf", "#pool pool.invalid iburst\nserver time.invalid iburst"),
        (
            "dnf -qy upgrade; rpm -q --qf '%{version} ' kubeadm kubelet kubectl containerd.io",
            "1.34.3 1.34.3 1.34.3 1.7.24",
        ),
        ("getenforce; cat /etc/selinux/config", "Permissive\nSELINUX=permissive\nSELINUXTYPE=targeted"),
        ("cat /etc/containerd/config.toml.before-muster", "disabled_plugins = [\"cri\"]"),
        (
            "containerd config dump | grep -oE 'disabled_plugins.*|SystemdC.*'",
            "disabled_plugins = []\nSystemdCgroup = true",
        ),
    ])?;
    let before = node.fingerprint()?;
    assert_eq!(node.prepare("", EXACT, &mirrors)?, NOTHING);
    assert_eq!(node.fingerprint()?, before);
    Ok(())
}
