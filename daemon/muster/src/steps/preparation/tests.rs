use std::collections::BTreeMap;

use super::*;
use crate::config::{self, StepAction};

const KEY: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

/// Of a machine with `keys`, in a cluster with `cluster`.
fn settings(cluster: &str, keys: &str, kubeadm: &str) -> BTreeMap<&'static str, String> {
    let folder = tempfile::tempdir().unwrap();
    let text = format!(
        "[cluster.c]\nkind = 'kubeadm'\n{cluster}\n[machine.m]\nmac = '52:54:00:00:00:01'\ncluster = 'c'\n{keys}"
    );
    std::fs::write(folder.path().join("muster.toml"), text).unwrap();
    std::fs::write(folder.path().join("kubeadm.yaml"), kubeadm).unwrap();
    let config = config::load(&folder.path().join("muster.toml")).unwrap();
    let machine = config.machines.values().next().unwrap();
    let StepAction::PrepareNode(options) = &machine.steps().next().unwrap().action else { panic!("another step") };
    let circumstances =
        Circumstances { now: Timestamp::UNIX_EPOCH, domain: None, address: [10, 0, 0, 5].into(), subnet: None };
    Plan::new(options, machine).unwrap().settings(&circumstances).into_iter().collect()
}

#[test]
fn packages_come_from_upstreams_repository_of_the_minor_version() {
    let settings = settings("version = 'v1.34.2'", "", "");
    assert_eq!(settings["VERSION"], "1.34.2");
    assert!(settings["APT_SOURCES"].contains("URIs: https://pkgs.k8s.io/core:/stable:/v1.34/deb/\nSuites: /\n"));
    assert_eq!(settings["APT_KEY_URL"], "https://pkgs.k8s.io/core:/stable:/v1.34/deb/Release.key");
    let trust = "gpgcheck=1\ngpgkey=https://pkgs.k8s.io/core:/stable:/v1.34/rpm/repodata/repomd.xml.key";
    assert!(settings["DNF_KUBERNETES"].ends_with(trust));
    assert!(settings["DNF_CONTAINERD"].contains("gpgkey=https://download.docker.com/linux/centos/gpg\n"));
}

#[test]
fn a_mirrors_login_is_only_in_files_for_root() {
    let step = format!(
        "{{ builtin = 'prepare-node', package_mirror = 'https://me:hush@m.example/k8s/v$minor/', package_key = '{KEY}' }}"
    );
    let settings = settings(&format!("version = '1.34'\nsteps = [{step}]"), "", "");
    let holders: Vec<_> = settings.iter().filter(|(_, value)| value.contains("hush")).map(|(name, _)| *name).collect();
    assert_eq!(holders, ["APT_SOURCES", "DNF_KUBERNETES"]);
    assert_eq!([&settings["SOURCES_MODE"], &settings["PACKAGE_SOURCE"]], ["600", "https://m.example/k8s/v1.34"]);
}

#[test]
fn the_role_and_the_network_plugin_decide_the_ports() {
    const ALL: &str = "10250/tcp 10256/tcp 30000-32767/tcp 30000-32767/udp 80/tcp 443/tcp";
    let control_plane = settings("version = '1.34'", "role = 'control-plane'", "");
    assert_eq!(control_plane["PORTS"], format!("{ALL} 6443/tcp 2379-2380/tcp 8472/udp"));
    let cluster = "version = '1.34'\ncni = 'none'\nsteps = { builtin = 'prepare-node', ports = ['179/tcp', '80/tcp'] }";
    assert_eq!(settings(cluster, "", "")["PORTS"], format!("{ALL} 179/tcp"));
}

#[test]
fn the_runtime_and_swap_follow_the_clusters_kubelets() {
    let chosen = |kubelet: &str| {
        let kubeadm = format!("kind: KubeletConfiguration\n{kubelet}");
        let settings = settings("version = '1.34'\nkubeadm_config = 'kubeadm.yaml'", "", &kubeadm);
        format!("{} {}", settings["CGROUP_DRIVER"], settings["SWAP"])
    };
    assert_eq!(chosen("failSwapOn: true"), "systemd off");
    assert_eq!(chosen("failSwapOn: false\ncgroupDriver: cgroupfs"), "cgroupfs keep");
}

/// shellcheck cannot see across the two languages.
#[test]
fn the_script_and_the_plan_know_the_same_names() {
    const FROM_ELSEWHERE: [&str; 6] = ["VERSION_ID", "MUSTER_PROXY", "MUSTER_SCRATCH", "SSH_CONNECTION", "PATH", "NF"];
    let settings = settings("version = '1.34'", "", "");
    let ends_name = |it: char| !it.is_ascii_alphanumeric() && it != '_';
    let read = SCRIPT.split('$').skip(1).filter_map(|rest| rest.trim_start_matches('{').split(ends_name).next());
    for name in read.filter(|word| word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase)) {
        assert!(settings.contains_key(name) || FROM_ELSEWHERE.contains(&name), "{name} is not set");
    }
    for name in settings.keys() {
        assert!(SCRIPT.split(ends_name).any(|word| word == *name), "{name} is not used");
    }
}
