//! One cluster from `cluster create` through its second day to `cluster destroy`.

use std::{fs, os::unix::fs::MetadataExt};

use anyhow::Result;
use data_encoding::BASE64;
use muster_lab::{CommandExt, Process, Toolbox, artefacts, skip_unless_enabled, tethered, wait_until};
use serde_json::{Value, json};

use super::{
    api::{Api, NO_API},
    node::{self, System, Written},
    site::{KEY, PASSWORD, Site, assert_has, control_planes, machine},
};
use crate::{
    power::room::Powered,
    rig::{Host, PATIENCE},
};

const KEYS: &str = "api_vip = '192.168.25.2'\ningress_vip = '192.168.25.3'\nbootstrap = 'w2'\netcd_records = true\n\
    registry_storage = 'emptyDir'\nmanifests = 'extra.yaml'\ninstall_config = 'more.yaml'\nversion = '4.20'\n";
const NAMES: [&str; 6] = ["cp1", "cp2", "cp3", "w1", "w2", "w3"];

struct Story {
    systems: Vec<System>,
    api: Api,
    hosts: Vec<Host>,
    site: Site,
}

impl Story {
    /// The API server has the host of cp3.
    fn new() -> Result<Self> {
        let workers = machine("w1", 4, "worker", "addressing = 'static'") + &machine("w2", 5, "worker", "");
        let site = Site::new(&format!("{KEYS}{}{workers}", control_planes(3, "")))?;
        let hosts =
            NAMES.into_iter().zip(1..).map(|(name, number)| site.host(name, number)).collect::<Result<Vec<_>>>()?;
        Ok(Self { systems: Vec::new(), api: Api::start(&site, &hosts[2], 3)?, hosts, site })
    }

    fn install(&mut self, index: usize, contents: &str) -> Result<Written> {
        let written = node::write(&self.site, &self.hosts[index], NAMES[index], contents)?;
        self.systems.push(System::boot(&self.site, &self.hosts[index], &written.install_id)?);
        Ok(written)
    }

    fn names_are_served_before_anything_is_made(&self) -> Result<()> {
        for (question, answer) in [
            ("api.ocp.example.com", "192.168.25.2"),
            ("api-int.ocp.example.com", "192.168.25.2"),
            ("console.apps.ocp.example.com", "192.168.25.3"),
            ("w1.ocp.example.com", "192.168.25.14"),
            ("-x 192.168.25.14", "w1.ocp.example.com."),
            ("-x 192.168.25.2", "api-int.ocp.example.com., api.ocp.example.com."),
            ("etcd-2.ocp.example.com", "192.168.25.13"),
        ] {
            assert_eq!(self.site.dig(question)?, answer, "{question}");
        }
        assert_has(
            &self.site.dig("SRV _etcd-server-ssl._tcp.ocp.example.com")?,
            &["0 10 2380 etcd-0.ocp.example.com., 0"],
        );
        let zone = self.site.cli("cluster zone ocp")?;
        for line in zone.lines().filter(|line| !line.starts_with(';')) {
            let [name, _, _, kind, data @ ..] = &Vec::from_iter(line.split_whitespace())[..] else { panic!("{line}") };
            assert_has(&self.site.dig(&format!("{kind} {name}"))?, &[&data.join(" ")]);
        }
        assert_eq!(zone.lines().count(), 2 + 5 + 6 + 10);
        assert!(self.hosts[0].boots_its_disk()?);
        self.site.wait_for_machine("cp1", "muster cluster create ocp")
    }

    fn it_is_begun(&self) -> Result<()> {
        let site = &self.site;
        site.controller.ip(&format!("rule add {NO_API}"))?;
        assert_has(&site.cli("cluster create ocp")?, &["start these from the network yourself: w2, cp1, cp2, cp3, w1"]);
        let config = site.given("install-config.yaml")?;
        assert_eq!(
            config["compute"],
            json!([{"name": "worker", "replicas": 2, "architecture": "amd64", "hyperthreading": "Disabled"}])
        );
        assert_eq!(config["networking"]["machineNetwork"], json!([{"cidr": "192.168.25.0/24"}]));
        assert_has(config["sshKey"].as_str().unwrap(), &[KEY, self.hosts[0].get("/_/ssh-key.pub")?.body.trim()]);
        let manifests = site.read("installer/manifests")?;
        assert_has(&manifests, &["kubeadmin-password", "\"first\"", "\"second\""]);
        assert!(!manifests.contains("machine"), "{manifests}");
        assert_eq!(fs::metadata(site.path("state/openshift/ocp"))?.mode() & 0o077, 0);

        let calls = site.read("installer/calls")?;
        assert_has(&site.cli("cluster create ocp --wipe")?, &["has been begun", "muster install NAME --wipe"]);
        assert_eq!(site.read("installer/calls")?, calls);
        site.wait_for("bootstrapping waiting for w2, which is pending").map(drop)
    }

    /// The real Ignition finds `api-int` in muster's DNS, and the bootstrap machine behind muster's balancer.
    fn a_worker_gets_its_role_from_the_bootstrap_machine(&mut self) -> Result<()> {
        assert_has(&self.install(4, "blank")?.role_config()?, &["/opt/openshift/tls/kubelet-signer.crt"]);
        assert_eq!(self.hosts[4].get("/_/machines/w2/boot/kernel")?.body, "first-kernel");
        let file = json!({"path": "/etc/from-the-cluster", "contents": {"source": "data:,worker"}});
        let served = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}).to_string();
        self.site.serve_tls(&self.hosts[4].namespace, 22623, &[("healthz", "ok"), ("config/worker", &served)])?;

        let (written, system) = (self.install(3, "blank")?, Toolbox::with_ignition()?);
        self.site.controller.add_veth("lab0", system.namespace(), "eth0", "52:54:00:00:00:09")?;
        system.namespace().ip("address add 192.168.25.19/24 dev eth0")?;
        system.write("/etc/resolv.conf", 0o644, "nameserver 192.168.25.1\n")?;
        system.write("/config.ign", 0o600, written.ignition.to_string())?;
        assert_eq!(system.shell("ignition-validate /config.ign")?, "");
        let run = format!(
            "IGNITION_CONFIG_FILE=/config.ign timeout 60 {} -platform file -root / -log-to-stdout -stage",
            Toolbox::IGNITION
        );
        system.shell(&format!("{run} fetch; {run} files"))?;
        let applied =
            system.shell("cat /etc/from-the-cluster /etc/hostname /etc/NetworkManager/system-connections/*")?;
        assert_has(&applied, &["workerw1\n", "192.168.25.14/24"]);
        Ok(())
    }

    fn the_bootstrap_ends_across_a_restart(&mut self) -> Result<()> {
        self.site.controller.ip(&format!("rule delete {NO_API}"))?;
        for (index, name) in NAMES[..3].iter().enumerate() {
            assert_has(&self.install(index, "blank")?.role_config()?, &["api-int.ocp.example.com:22623/config/master"]);
            self.api.register(name, index as u8 + 1)?;
        }
        self.site.wait_for("waiting for the control planes to take over")?;
        self.api.complete_bootstrap()?;
        self.site.restart()?;
        self.site.wait_for("waiting for etcd to do without the bootstrap machine")?;
        assert_eq!(self.backends("machine-config")?, "cp1 cp2 cp3 w2");
        self.site.wait_for_machine("w2", "is the bootstrap machine")?;

        self.api.publish_user_data(&self.site.serve_coreos("second")?)?;
        self.api.remove_bootstrap_member()?;
        assert_eq!(self.systems.remove(0).wait_for_systemctl()?, "--no-block reboot\n");
        wait_until("w2 to leave the balancer", PATIENCE, || Ok(self.backends("machine-config")? == "cp1 cp2 cp3"))?;
        assert_has(&self.install(4, "used")?.role_config()?, &["/config/worker"]);
        Ok(())
    }

    fn backends(&self, service: &str) -> Result<String> {
        let status: Value = serde_json::from_str(&self.site.cli("cluster status ocp --json")?)?;
        let listener = status["balancer"].as_array().unwrap().iter().find(|it| it["service"] == service);
        let backends = listener.and_then(|it| it["backends"].as_array()).into_iter().flatten();
        let mut names = Vec::from_iter(backends.filter_map(|backend| backend["machine"].as_str()));
        names.sort_unstable();
        Ok(names.join(" "))
    }

    fn only_its_own_machines_get_certificates(&self) -> Result<()> {
        let Self { api, site, .. } = self;
        site.wait_for_machine("cp1", "joined its node")?;
        let strangers = [
            ("unknown", "w9", None, "for no machine that muster has joined"),
            ("taken", "cp1", None, "a Node of its name exists"),
            ("greedy", "cp1", Some("DNS:cp1,IP:192.168.25.2"), "192.168.25.2, which is not the machine's"),
        ];
        strangers
            .iter()
            .try_for_each(|(request, node, names, _)| api.request_certificate(site, request, node, *names))?;
        api.join(site, "w1", 4)?;
        api.join(site, "w2", 5)?;
        for (request, .., why) in strangers {
            assert!(!api.is_signed(request)?);
            site.daemon.wait_for_log(why)?;
        }
        Ok(())
    }

    fn a_timeout_is_explained_and_taken_back(&self) -> Result<()> {
        let Self { api, site, .. } = self;
        site.wait_for("waiting for the registry's operator")?;
        let spec = json!({"managementState": "Removed", "replicas": 1, "storage": {}});
        api.apply(&[json!({"apiVersion": "imageregistry.operator.openshift.io/v1", "kind": "Config", "metadata": {"name": "cluster"}, "spec": spec})])?;
        api.run_operators(Some("no router is up"))?;
        let about = json!({"kind": "Pod", "name": "router", "namespace": "default"});
        api.apply(&[json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": about, "type": "Warning", "reason": "FailedScheduling", "message": "no port is free"})])?;
        site.wait_for("forming waiting for 1 of its 2 operators: ingress")?;
        let registry = &api.get("configs.imageregistry.operator.openshift.io cluster")?["spec"];
        assert_eq!([&registry["managementState"], &registry["storage"]["emptyDir"]], [&json!("Managed"), &json!({})]);

        site.daemon.change("version = '4.20'", "timeouts.operators = '1s'")?;
        let output = site.daemon.command(&["cluster", "status", "ocp", "--follow"]).output()?;
        assert_eq!(output.status.code(), Some(1));
        let details = [
            "`operators` timeout",
            "Working towards 4.20.3",
            "operator ingress: no router is up",
            "FailedScheduling: no port is free",
            "DEGRADED",
        ];
        assert_has(&String::from_utf8(output.stdout)?, &details);

        let authority = site.read("installer/ca.crt")?;
        api.put("ConfigMap", "openshift-config-managed", "default-ingress-cert", json!({"ca-bundle.crt": authority}))?;
        api.run_operators(None)?;
        site.wait_for("ready every member has joined")?;
        let find = || tethered("find").arg(site.path("state/openshift")).args(["-name", "bootstrap.ign"]).checked();
        wait_until("the bootstrap's Ignition to be deleted", PATIENCE, || Ok(find()?.is_empty()))?;
        assert_eq!(site.cli("cluster kubeconfig ocp --password")?.trim(), PASSWORD);
        let kubeconfig = site.cli("cluster kubeconfig ocp")?;
        let trusted =
            serde_json::from_str::<Value>(&kubeconfig)?["clusters"][0]["cluster"]["certificate-authority-data"].take();
        assert_has(&String::from_utf8(BASE64.decode(trusted.as_str().unwrap().as_bytes())?)?, &[authority.trim()]);
        site.write("kubeconfig", &kubeconfig)?;
        let mut kubectl = site.controller.command(artefacts::kubernetes()?.join("kubectl"));
        kubectl.env("KUBECONFIG", site.path("kubeconfig")).env("HOME", site.path(""));
        assert_has(
            &kubectl
                .args(["get", "nodes", "--server=https://192.168.25.2:6443", "--tls-server-name=192.168.25.13"])
                .checked()?,
            &["w2"],
        );
        Ok(())
    }

    fn a_worker_is_added_and_reinstalled(&mut self) -> Result<()> {
        self.site.cli("machine add w3 --mac 52:54:00:00:00:06 --ip 192.168.25.16 --cluster ocp")?;
        assert_eq!(self.site.dig("w3.ocp.example.com")?, "192.168.25.16");
        assert_has(&self.install(5, "blank")?.role_config()?, &["https://day-two/config/worker"]);
        assert_eq!(self.hosts[5].get("/_/machines/w3/boot/kernel")?.body, "second-kernel");
        self.api.join(&self.site, "w3", 6)?;

        self.site.cli("install w3 --wipe")?;
        assert!(self.api.get("node w3")?.is_null());
        self.systems.pop();
        self.install(5, "used")?;
        self.api.join(&self.site, "w3", 6)
    }

    /// Two real members of three, with the keys that OpenShift publishes.
    fn start_etcd(&self) -> Result<Vec<Process>> {
        let peers =
            (1..=3).map(|number| format!("cp{number}=https://192.168.25.1{number}:2380")).collect::<Vec<_>>().join(",");
        let [authority, certificate, key] =
            ["ca.crt", "signer.crt", "signer.key"].map(|name| self.site.read(&format!("installer/{name}")));
        self.api.put("ConfigMap", "openshift-etcd", "etcd-ca-bundle", json!({"ca-bundle.crt": authority?}))?;
        self.api.put("Secret", "openshift-etcd", "etcd-client", json!({"tls.crt": certificate?, "tls.key": key?}))?;
        self.api.put("Secret", "openshift-etcd", "etcd-peer-cp3", json!({}))?;
        let member = |number: usize| {
            let (peer, client) =
                (format!("https://192.168.25.1{number}:2380"), format!("https://192.168.25.1{number}:2379"));
            let words = format!(
                "--name=cp{number} --unsafe-no-fsync --initial-cluster={peers} --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} \
                 --listen-client-urls={client} --advertise-client-urls={client} --client-cert-auth --trusted-ca-file=ca.crt \
                 --peer-auto-tls --cert-file=signer.crt --key-file=signer.key"
            );
            let host = &self.hosts[number - 1].namespace;
            self.site.listening(
                host,
                2379,
                host.command(artefacts::etcd()?).args(words.split(' ')).current_dir(self.site.path("installer")),
            )
        };
        (1..=2).map(member).collect()
    }

    fn a_dead_control_plane_is_replaced(&mut self) -> Result<()> {
        let _etcd = self.start_etcd()?;
        let replace = || self.site.cli("machine replace cp3 --mac 52:54:00:00:01:03");
        wait_until("etcd to have a leader", PATIENCE, || Ok(replace().is_ok())).or_else(|_| replace().map(drop))?;
        self.site.daemon.wait_for_log("cp3: removed its etcd member")?;
        assert!(
            self.api.get("node cp3")?.is_null() && self.api.get("secret -n openshift-etcd etcd-peer-cp3")?.is_null()
        );
        let is_unguarded =
            |api: &Api| Ok::<_, anyhow::Error>(api.get("etcd cluster")?["spec"].to_string().contains("true"));
        assert!(is_unguarded(&self.api)?);

        self.systems.remove(3);
        assert_has(&self.install(2, "blank")?.role_config()?, &["https://day-two/config/master"]);
        self.api.join(&self.site, "cp3", 3)?;
        wait_until("the quorum guard to be on again", PATIENCE, || Ok(!is_unguarded(&self.api)?))
    }

    fn a_lost_database_destroys_nothing(&mut self) -> Result<()> {
        self.site.daemon.kill()?;
        ["", "-wal", "-shm"]
            .iter()
            .try_for_each(|end| fs::remove_file(self.site.path(&format!("state/muster.db{end}"))))?;
        self.site.daemon.start()?;
        assert!(self.hosts[0].boots_its_disk()?);
        let calls = self.site.read("installer/calls")?;
        self.site.controller.ip(&format!("rule add {NO_API}"))?;
        assert_has(&self.site.daemon.refusal("cluster create ocp --wipe")?, &["may only be down"]);
        self.site.controller.ip(&format!("rule delete {NO_API}"))?;
        assert_has(&self.site.cli("cluster create ocp --wipe")?, &["is taken up as it is"]);
        NAMES.into_iter().zip(1..).try_for_each(|(name, number)| self.api.register(name, number))?;
        self.site.wait_for("ready every member has joined")?;
        assert_eq!(self.site.read("installer/calls")?, calls);
        Ok(())
    }

    fn it_is_rebuilt_and_destroyed(&self) -> Result<()> {
        let site = &self.site;
        site.write("installer/refuses", "")?;
        assert_has(&site.daemon.refusal("cluster rebuild ocp --wipe")?, &["create manifests", "Invalid value", "***"]);
        site.wait_for("ready")?;
        fs::remove_file(site.path("installer/refuses"))?;
        site.write("installer/kubeconfig", "of the new cluster")?;
        site.cli("cluster rebuild ocp --wipe")?;
        site.wait_for("bootstrapping")?;
        assert_eq!(site.cli("cluster kubeconfig ocp")?.trim(), "of the new cluster");
        // The old machines still answer.
        wait_until("the old machines to leave the balancer", PATIENCE, || Ok(self.backends("api")?.is_empty()))?;
        assert!(!self.hosts[0].boots_its_disk()?);

        assert_has(&site.daemon.refusal("cluster destroy ocp")?, &["state/openshift/ocp", "--yes"]);
        site.cli("cluster destroy ocp --yes")?;
        assert!(self.hosts[0].boots_its_disk()? && !site.path("state/openshift/ocp").exists());
        assert_has(&site.daemon.refusal("cluster create ocp --wipe")?, &["cp3 runs the API server", "cluster rebuild"]);
        site.keeps_secrets(&[])
    }
}

#[test]
fn a_cluster_is_made_grown_mended_and_given_up() -> Result<()> {
    skip_unless_enabled!();
    let mut story = Story::new()?;
    story.names_are_served_before_anything_is_made()?;
    story.it_is_begun()?;
    story.a_worker_gets_its_role_from_the_bootstrap_machine()?;
    story.the_bootstrap_ends_across_a_restart()?;
    story.only_its_own_machines_get_certificates()?;
    story.a_timeout_is_explained_and_taken_back()?;
    story.a_worker_is_added_and_reinstalled()?;
    story.a_dead_control_plane_is_replaced()?;
    story.a_lost_database_destroys_nothing()?;
    story.it_is_rebuilt_and_destroyed()
}

#[test]
fn a_bootstrap_machine_that_was_switched_on_by_hand_takes_no_hold_and_becomes_a_worker() -> Result<()> {
    skip_unless_enabled!();
    let plugs = crate::power::plug::Plugs::new()?;
    let workers = machine("w1", 4, "worker", "") + &machine("w2", 5, "worker", "bmc = 'plug'");
    let site = Site::new(&format!(
        "api_vip = '192.168.25.19'\nload_balancer = 'external'\nbootstrap = 'w2'\n{}{}{workers}",
        plugs.table(),
        control_planes(3, "bmc = 'plug'")
    ))?;
    let (w2, balancer) = (site.host("w2", 5)?, site.host("balancer", 9)?);
    let api = Api::start(&site, &balancer, 9)?;
    site.write("running.csv", "name,mac,ip\ncp1,52:54:00:00:00:01,192.168.25.11")?;
    site.cli(&format!("machine import --installed {}", site.path("running.csv").display()))?;
    assert_has(&site.daemon.refusal("install cp1 --hold")?, &["perhaps a node of its cluster"]);

    site.cli("power w2 off")?;
    site.cli("cluster create ocp --wipe --no-power")?;
    plugs.set("w2.state", "on")?;
    let _system = System::boot(&site, &w2, &node::write(&site, &w2, "w2", "blank")?.install_id)?;
    wait_until("w2 to be installed", PATIENCE, || Ok(site.daemon.state("w2")? == "installed"))?;
    assert_has(&site.daemon.refusal("install w2 --hold")?, &["bootstrapping its cluster"]);

    api.publish_user_data(&site.serve_coreos("second")?)?;
    api.complete_bootstrap()?;
    api.remove_bootstrap_member()?;
    plugs.wait_for_changes("w2", "off netboot on")
}

#[test]
fn a_spare_bootstrap_machine_is_switched_off_and_an_existing_cluster_takes_workers() -> Result<()> {
    skip_unless_enabled!();
    let plugs = crate::power::plug::Plugs::new()?;
    let machines = control_planes(1, "bmc = 'plug'") + &machine("spare", 2, "", "bmc = 'plug'\npower = 'on'");
    let site = Site::new(&format!(
        "api_vip = '192.168.25.19'\nload_balancer = 'external'\nbootstrap = 'spare'\n{}{machines}",
        plugs.table()
    ))?;
    let (spare, worker, balancer) = (site.host("spare", 2)?, site.host("w1", 4)?, site.host("balancer", 9)?);
    let api = Api::start(&site, &balancer, 9)?;
    site.cli("cluster create ocp")?;
    plugs.wait_for_changes("cp1", "netboot on")?;
    plugs.wait_for_changes("spare", "on off netboot on")?;
    node::write(&site, &spare, "spare", "blank")?;
    api.complete_bootstrap()?;
    api.remove_bootstrap_member()?;
    site.daemon.wait_for_reason("spare", "HeldOff")?;
    assert!(!plugs.is_on("spare"));

    let existing = format!("[cluster.other]\nkind = 'openshift'\nkubeconfig = {:?}\n", api.plane.kubeconfig());
    site.daemon.change(
        "[machine.spare]",
        &format!("{existing}{}[machine.spare]", machine("w1", 4, "", "cluster = 'other'")),
    )?;
    wait_until("its lack to be told", PATIENCE, || {
        Ok(site.cli("cluster status other")?.contains("no Secret with the user data"))
    })?;
    assert!(worker.boots_its_disk()?);
    api.publish_user_data(&site.serve_coreos("second")?)?;
    assert_has(&node::write(&site, &worker, "w1", "blank")?.role_config()?, &["https://day-two/config/worker"]);
    Ok(())
}
