use super::{machine, system::machine_with};

#[test]
fn each_mistake_is_one_error_with_its_mend() {
    for (steps, words) in [
        ("['reboot']", "unknown step \"reboot\""),
        ("['prepare-node']", "no version of Kubernetes to install: machine `m` is in no cluster"),
        ("['prepare-node', { builtin = 'prepare-node' }]", "another step is named prepare-node"),
        ("[{ builtin = 'prepare-nod' }]", "did you mean"),
        ("[{ builtin = 'prepare-node', swpa = 'keep' }]", "did you mean `swap`?"),
        ("[{ builtin = 'prepare-node', package_mirror = 'http://a.example' }]", "key as `package_key`"),
        ("[{ builtin = 'prepare-node', containerd_mirror = 'https://a:b@a.example' }]", "key as `containerd_key`"),
        ("[{ builtin = 'prepare-node', ports = '9-8/tcp' }]", "is not a port"),
        ("[{ builtin = 'prepare-node', ports = '80/tcp; reboot' }]", "is not a port"),
        ("[{ run = 'a', env.UID = '7' }]", "a shell keeps `UID` for itself"),
        ("[{}]", "unknown step"),
        ("[{ ansible = 'site.yml' }]", "unknown key `ansible`"),
        ("[{ scirpt = 'a.sh' }]", "did you mean `script`?"),
        ("[{ script = 'missing.sh' }]", "cannot read"),
        ("[{ run = 'a', script = '../muster.toml' }]", "make two steps"),
        ("[{ run = 'a', branch = 'main' }]", "unknown key `branch`"),
        ("[{ run = 'a', retries = 99 }]", "from 0 to 20"),
        ("[{ run = 'a', args = [\"\\u0000\"] }]", "NUL"),
        ("[{ run = 'a', env = { 'A;B' = 'c' } }]", "cannot be a variable"),
        ("[{ run = 'a', env = { MUSTER_MACHINE = 'c' } }]", "muster's own"),
        ("[{ run = 'a', name = 'x' }, { run = 'b', name = 'X' }]", "another step is named x"),
        ("[{ script = '../muster.toml' }, { script = '../muster.toml', args = 'a' }]", "a `name` of its own"),
        ("[{ run = 'a', name = 'cluster.a' }]", "leave it out"),
        ("[{ git = 'https://a.example/r' }]", "has no `path`"),
        ("[{ git = '--upload-pack=x', path = '/r' }]", "for an option"),
        ("[{ git = 'https://token@a.example/r', path = '/r' }]", "`password_file` in its place"),
        ("[{ git = 'git@a.example:r', path = '/r', password_file = '../muster.toml' }]", "of no use with this URL"),
    ] {
        machine_with(&format!("steps = {steps}")).refused(1, &[words]);
    }
}

#[test]
fn a_profiles_steps_come_before_the_clusters_and_each_has_a_name_of_its_own() {
    let folder = machine_with(
        "cluster = 'c'
         steps = [{ run = 'dnf -y a' }, { run = '/usr/bin/dnf b' }, { run = 'KEY=hush c' }, { run = '[ a ]' },
                  { git = 'git@a.example:ops/Lab.git', path = '/lab' }, { script = '../muster.toml' }]
         [cluster.c]
         kind = 'kubeadm'
         kubeconfig = 'k'
         steps = [{ run = 'dnf c' }]",
    );
    let config = folder.load().unwrap();
    let names: Vec<_> = machine(&config, "m").steps().map(|step| step.rule.name.to_string()).collect();
    assert_eq!(names, ["dnf-86e1", "dnf-026f", "key-6e53", "step-db8b", "lab", "muster", "cluster.dnf-208f"]);
}

#[test]
fn a_cluster_that_muster_makes_prepares_its_nodes_unless_told_otherwise() {
    let names = |machine_keys: &str, cluster_keys: &str| {
        let keys =
            format!("cluster = 'c'\n{machine_keys}\n[cluster.c]\nkind = 'kubeadm'\nversion = '1.34'\n{cluster_keys}");
        let config = machine_with(&keys).load().unwrap();
        machine(&config, "m").steps().map(|step| step.rule.name.to_string()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("", ""), "cluster.prepare-node");
    assert_eq!(names("steps = [{ builtin = 'prepare-node', selinux = 'keep' }]", ""), "prepare-node");
    assert_eq!(names("", "steps = []"), "");
    assert_eq!(names("", "kubeconfig = 'k'"), "");
}

#[test]
fn preparing_for_an_existing_cluster_takes_its_version() {
    for (machine, cluster) in [("steps = 'prepare-node'", ""), ("", "steps = 'prepare-node'")] {
        let keys = format!("cluster = 'c'\n{machine}\n[cluster.c]\nkind = 'kubeadm'\nkubeconfig = 'k'\n{cluster}");
        machine_with(&keys).refused(1, &["no version of Kubernetes to install: cluster `c` has no `version`"]);
    }
}
