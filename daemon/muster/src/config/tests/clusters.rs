//! Clusters that muster makes.

use super::{Folder, mistakes::assert_last_line_refused};

const NEW: &str = "[cluster.new]\nkind = 'kubeadm'\nversion = '1.34'";

#[test]
fn what_kubeadm_would_refuse_is_refused_here() {
    assert_last_line_refused(
        NEW,
        &[
            ("pod_subnet = '10.244.0.0/24'", "cannot use this `pod_subnet`", "/8 to /23"),
            ("service_subnet = '10.96.0.0'", "cannot use this `service_subnet`", "/12 to /28"),
            ("service_subnet = '10.244.8.0/24'", "overlap", "apart"),
            ("pod_subnet = '10.0.0.0/16'", "overlaps the network lab", "another `pod_subnet`"),
            ("image_repository = 'https://mirror/k8s'", "name of an image", "without https://"),
            ("cni = 'calico'", "no network plugin \"calico\"", "path or URL"),
            ("manifests = ['a.yaml', './a.yaml']", "listed twice", "keep one"),
            ("api_vip = '10.0.0.2'\napi_endpoint = 'api.lab:8443'", "only on port 6443", "leave the port out"),
            ("load_balancer = 'kube-vip'", "needs an address", "`api_vip`"),
        ],
    );
    assert_last_line_refused("[cluster.new]\nkind = 'kubeadm'", &[("version = 'stable'", "not a version", "1.34")]);
    Folder::lab_and(format!("{NEW}\nload_balancer = 'external'")).refused(1, &["no `api_vip` or `api_endpoint`"]);
}

#[test]
fn several_control_planes_need_one_address() {
    let machine = |number| {
        format!("machine.cp{number} = {{ mac = '52540000010{number}', cluster = 'new', role = 'control-plane' }}\n")
    };
    let with = |count, keys| Folder::lab_and(format!("{}{NEW}\n{keys}", String::from_iter((0..count).map(machine))));
    with(3, "").refused(1, &["several control planes", "add `api_vip`"]);
    for (count, keys) in [(0, ""), (1, ""), (3, "api_vip = '10.0.0.2'"), (3, "api_endpoint = 'api.example.com'")] {
        with(count, keys).load().unwrap();
    }
}

#[test]
fn kubeadms_documents_may_not_set_what_muster_must_know() {
    let folder = Folder::lab_and(format!("{NEW}\nkubeadm_config = '../kubeadm.yaml'"));
    let cases = [
        ("kind: ClusterConfiguration\nnetworking: {podSubnet: 10.1.0.0/16}", "`networking.podSubnet`"),
        ("kind: ClusterConfiguration\napiServer: {extraArgs: {a: b}}", "form of another apiVersion"),
        ("kind: Pod", "no `kind` that kubeadm reads"),
        ("kind: KubeletConfiguration\n---\nkind: KubeletConfiguration", "two documents"),
        ("kind: InitConfiguration\ncertificateKey: [hunter2", "not valid YAML"),
    ];
    for (text, cause) in cases {
        assert!(!folder.write("kubeadm.yaml", text).refused(1, &[cause]).contains("hunter2"));
    }
    let config =
        folder.write("kubeadm.yaml", "\u{feff}---\r\nkind: KubeletConfiguration\r\nmaxPods: 200\r\n").load().unwrap();
    assert_eq!(
        config.clusters[&"new".parse().unwrap()].blueprint.kubeadm.get("KubeletConfiguration").unwrap()["maxPods"],
        200
    );
}
