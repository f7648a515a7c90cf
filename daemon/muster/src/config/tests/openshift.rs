use super::{Folder, machine, profile};
use crate::config::{Balancer, Installer};

fn with(keys: &str) -> Folder {
    Folder::lab_and(format!(
        "[machine.cp]\nmac = '52:54:00:ab:00:02'\nip = '10.0.0.11'\ncluster = 'ocp'\nrole = 'control-plane'\n\
         [cluster.ocp]\nkind = 'openshift'\nbase_domain = 'Example.com.'\n{keys}\n"
    ))
}

#[test]
fn a_member_needs_no_profile_and_a_single_node_no_vip() {
    let config = with("method = 'agent'").load().unwrap();
    assert_eq!(
        (profile(&config, "cp").installer, profile(&config, "cp").image.name.as_str()),
        (Installer::Ignition, "ocp-coreos")
    );
    assert!(!config.images.keys().any(|name| name.as_str() == "ocp-coreos"));
    let (_, settings) = machine(&config, "cp").openshift().unwrap();
    assert_eq!(settings.domain.as_str(), "ocp.example.com");
    for labels in ["api", "api-int", "*.apps"] {
        assert_eq!(config.dns.records[&settings.name(labels).unwrap()][0].to_string(), "10.0.0.11");
    }
}

#[test]
fn a_profile_may_name_the_clusters_coreos_and_an_image_of_that_name_replaces_it() {
    let shared = "api_vip = '10.0.0.2'\n[profile.coreos]\ninstaller = 'ignition'\nimage = 'ocp-coreos'\n";
    let config = with(&format!("{shared}[image.ocp-coreos]\niso = 'rhcos.iso'")).load().unwrap();
    assert_eq!(profile(&config, "cp").image.files.key(), "iso");
    let balancing = with(shared).load().unwrap().clusters[&"ocp".parse().unwrap()].balancing;
    assert_eq!((balancing.by, balancing.ingress_vip), (Balancer::Muster, balancing.api_vip));
}

#[test]
fn mistakes() {
    for (keys, said) in [
        ("method = 'agnet'", "did you mean `agent`"),
        ("method = 'hub'", "needs `hub`"),
        ("method = 'agent'\nbootstrap = 'first'", "means nothing for the method"),
        ("bootstrap = 'nobody'", "unknown machine `nobody`"),
        ("bootstrap = 'cp'", "has another task"),
        ("api_vip = '10.0.0.150'", "inside the DHCP range"),
        ("api_vip = '10.9.0.2'", "outside the subnet"),
        ("load_balancer = 'cluster'", "cannot have this `load_balancer`"),
        ("method = 'agent'\nload_balancer = 'cluster'\napi_vip = '10.0.0.2'", "holds two addresses"),
        ("cni = 'flannel'", "only for kind = \"kubeadm\""),
        ("kubeconfig = 'a'\npull_secret_file = 'b'", "only for a cluster that muster makes"),
        ("install_dir = 'a'\nmanifests = 'b'", "comes too late"),
        ("version = 'latest'", "not a version of OpenShift"),
        ("[machine.w]\nmac = '52:54:00:ab:00:03'\ncluster = 'ocp'\nprofile = 'node'", "runs on CoreOS"),
    ] {
        with(keys).refused(1, &[said]);
    }
    with("install_config = 'more.yaml'").write("conf.d/more.yaml", "pullSecret: x").refused(1, &["which muster sets"]);
    Folder::lab_and("[cluster.ocp]\nkind = 'openshift'").refused(1, &["no `base_domain`"]);
    Folder::lab_and(format!("[cluster.{}]\nkind = 'openshift'\nbase_domain = 'a.b'", "a".repeat(55)))
        .refused(1, &["too long"]);
    Folder::lab_and("[cluster.k]\nkind = 'kubeadm'\nversion = '1.34'\nmethod = 'agent'")
        .refused(1, &["only for kind = \"openshift\""]);
}
