//! A spoke of a hub that has upstream's own resource definitions. One API server serves as both.

use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_lab::{note, skip_unless_enabled, wait_until};
use serde_json::{Value, json};

use super::{
    agent::{FENCING_PASSWORD, agent_files, face},
    api::{Api, conditions},
    site::{PASSWORD, Site, assert_has, control_planes},
};
use crate::{
    power::{plug::Plugs, room::Powered},
    rig::{Host, PATIENCE},
};

const KEYS: &str = "method = 'hub'\nversion = '4.22.1'\nload_balancer = 'cluster'\napi_vip = '192.168.25.19'\ningress_vip = '192.168.25.3'\n\
    verify_bmc_tls = false\nmanifests = 'extra.yaml'\ninstall_config = 'more.yaml'\nhub = { kubeconfig = 'installer/kubeconfig', owns_power = true }\n";
const DEFINITIONS: [&str; 7] = [
    "agent-install.openshift.io_agentserviceconfigs",
    "agent-install.openshift.io_agents",
    "agent-install.openshift.io_infraenvs",
    "extensions.hive.openshift.io_agentclusterinstalls",
    "hive.openshift.io_clusterdeployments",
    "hive.openshift.io_clusterimagesets",
    "metal3.io_baremetalhosts",
];
const TOKEN: &str = "the-hubs-own-token";
const PROVISIONING: &str = "provisioning provisioning-configuration";
const INSTALL: &str = "-n ocp agentclusterinstall ocp";

struct Story {
    api: Api,
    hosts: [Host; 3],
    plugs: Plugs,
    schemas: PathBuf,
    site: Site,
}

impl Story {
    fn the_hub_is_checked_and_prepared(&mut self) -> Result<()> {
        let Self { api, site, .. } = self;
        assert_has(
            &site.daemon.refusal("cluster create ocp --wipe")?,
            &["has no multicluster engine", "prepare = true"],
        );
        api.define_loosely("subscriptions.operators.coreos.com", "v1alpha1", "Subscription", "Namespaced")?;
        api.define_loosely("operatorgroups.operators.coreos.com", "v1", "OperatorGroup", "Namespaced")?;
        site.daemon.change("owns_power", "prepare = true, owns_power")?;
        site.cli("cluster create ocp --wipe")?;
        assert_eq!(
            api.wait_for("-n multicluster-engine subscription multicluster-engine")?["spec"]["source"],
            "redhat-operators"
        );
        api.define_loosely("multiclusterengines.multicluster.openshift.io", "v1", "MultiClusterEngine", "Cluster")?;
        api.wait_for("multiclusterengine multiclusterengine")?;
        site.restart()?;
        DEFINITIONS.iter().try_for_each(|name| api.define(&self.schemas.join(format!("{name}.yaml"))))?;
        site.wait_for("preparing waiting for the hub, which has an assisted service that lacks ReconcileCompleted")?;
        assert_eq!(
            api.get("-n multicluster-engine configmap assisted-service-settings")?["data"],
            json!({"TNF_CLUSTERS_SUPPORT": "true"})
        );
        let healthy = conditions(&[("ReconcileCompleted", true, ""), ("DeploymentsHealthy", true, "")]);
        api.set_status("agentserviceconfig agent", json!({"conditions": healthy}))?;

        site.wait_for("waiting for the hub, which has no Provisioning with watchAllNamespaces")?;
        api.define_loosely("provisionings.metal3.io", "v1alpha1", "Provisioning", "Cluster")?;
        assert_eq!(
            api.wait_for(PROVISIONING)?["spec"],
            json!({"provisioningNetwork": "Disabled", "watchAllNamespaces": true})
        );
        Ok(())
    }

    fn the_spoke_is_described_and_its_image_fetched(&mut self) -> Result<()> {
        let Self { api, site, .. } = self;
        api.wait_for("-n ocp infraenv ocp")?;
        let install = api.get(INSTALL)?;
        assert_eq!(install["spec"]["provisionRequirements"], json!({"controlPlaneAgents": 2, "workerAgents": 0}));
        assert_eq!([&install["spec"]["platformType"], &install["spec"]["apiVIPs"][0]], ["BareMetal", "192.168.25.19"]);
        assert_has(&install["metadata"]["annotations"].to_string(), &["install-config-overrides", "hyperthreading"]);
        assert_has(&api.get("-n ocp configmap ocp-manifests")?["data"].to_string(), &["second"]);
        assert_eq!(
            api.get("clusterimageset muster-ocp-ocp")?["spec"]["releaseImage"],
            "quay.io/openshift-release-dev/ocp-release:4.22.1-x86_64"
        );
        assert!(self.hosts[0].boots_its_disk()? && self.plugs.changes("cp1").is_empty());

        let script = "#!ipxe\ninitrd --name initrd https://hub/i\nkernel https://hub/k initrd=initrd coreos.live.rootfs_url=https://hub/r \
            random.trust_cpu=on coreos.inst.persistent-kargs=\"console=tty1 console=ttyS1,115200n8\"\nboot\n";
        let signed = format!("initrd?api_key={TOKEN}");
        let files =
            [("ipxeScript", script), ("kernel", "its kernel"), (&signed, "its initrd"), ("rootfs", "its rootfs")];
        site.serve_tls(&self.hosts[2].namespace, 443, &files)?;
        let urls = files.map(|(path, _)| {
            (path.split('?').next().unwrap().to_owned(), json!(format!("https://192.168.25.19/{path}")))
        });
        let status = json!({"conditions": conditions(&[("ImageCreated", true, "")]), "bootArtifacts": Value::Object(urls.into_iter().collect())});
        api.set_status("-n ocp infraenv ocp", status)?;
        site.wait_for("cannot fetch the agent's script from the hub")?;
        api.put(
            "ConfigMap",
            "openshift-config-managed",
            "default-ingress-cert",
            json!({"ca-bundle.crt": site.read("installer/ca.crt")?}),
        )?;
        self.plugs.wait_for_changes("cp1", "netboot on")
    }

    fn register(&self, agent: &str, mac: &str) -> Result<()> {
        let metadata =
            json!({"name": agent, "namespace": "ocp", "labels": {"infraenvs.agent-install.openshift.io": "ocp"}});
        self.api.apply(&[json!({"apiVersion": "agent-install.openshift.io/v1beta1", "kind": "Agent", "metadata": metadata, "spec": {"approved": false, "role": ""}})])?;
        let disk = |path: &str, serial: &str| json!({"id": format!("/dev/disk/by-id/{serial}"), "path": path, "serial": serial, "sizeBytes": 200_u64 << 30, "installationEligibility": {"eligible": true, "notEligibleReasons": []}});
        let card = json!({"macAddress": mac, "flags": [], "ipV4Addresses": [], "ipV6Addresses": []});
        let inventory = json!({"interfaces": [card], "disks": [disk("/dev/sda", "DATA"), disk("/dev/sdb", "S1")]});
        self.api.set_status(&format!("-n ocp agent {agent}"), json!({"inventory": inventory}))
    }

    fn only_its_own_agents_are_approved(&self) -> Result<()> {
        let ([_, initrd, rootfs], script) = agent_files(&self.hosts[0])?;
        assert_has(
            &script,
            &["random.trust_cpu=on coreos.inst.persistent-kargs=\"console=tty1 console=ttyS1,115200n8\""],
        );
        assert_eq!([self.hosts[0].get(&initrd)?.body, self.hosts[0].get(&rootfs)?.body], ["its initrd", "its rootfs"]);
        for (agent, mac) in
            [("stranger", "52:54:00:00:00:77"), ("second", "52:54:00:00:00:02"), ("first", "52:54:00:00:00:01")]
        {
            self.register(agent, mac)?;
        }
        self.site.wait_for("waiting for cp2 to boot its agent")?;
        let spec = |agent| self.api.get(&format!("-n ocp agent {agent}")).map(|mut it| it["spec"].take());
        let approved = json!({
            "approved": true, "hostname": "cp1", "role": "master",
            "installation_disk_id": "/dev/disk/by-id/S1", "fencingCredentialsSecretRef": "ocp-cp1-fencing",
        });
        assert_eq!([spec("first")?, spec("second")?["approved"].take()], [approved, json!(false)]);
        assert_eq!(self.api.get("-n ocp baremetalhost cp1")?["spec"]["bmc"]["credentialsName"], "ocp-cp1-bmc");

        self.hosts[1].get(&agent_files(&self.hosts[1])?.0[2])?;
        wait_until("the second to be approved", PATIENCE, || Ok(spec("second")?["approved"] == true))?;
        assert_eq!(spec("stranger")?["approved"], false);
        Ok(())
    }

    fn the_install_is_followed_to_its_credentials(&self) -> Result<()> {
        let Self { api, site, .. } = self;
        api.set_status("-n ocp agent first", json!({"progress": {"currentStage": "Writing image to disk"}}))?;
        api.set_status(INSTALL, json!({"progress": {"totalPercentage": 40}}))?;
        site.wait_for("at 40%")?;
        site.wait_for_machine("cp1", "Writing image to disk")?;
        api.set_status(
            "-n ocp agent second",
            json!({"conditions": conditions(&[("Validated", false, "its clock is off")])}),
        )?;
        api.set_status(INSTALL, json!({"conditions": conditions(&[("Failed", true, "a host timed out")])}))?;
        assert_has(
            &site.wait_for("failed the hub has given up: a host timed out")?["details"].to_string(),
            &["Agent second has Validated=False: its clock is off"],
        );

        api.put("Secret", "ocp", "ocp-admin-kubeconfig", json!({"kubeconfig": site.read("installer/kubeconfig")?}))?;
        api.put("Secret", "ocp", "ocp-admin-password", json!({"password": PASSWORD}))?;
        let references = json!({"clusterID": "a", "infraID": "a", "adminKubeconfigSecretRef": {"name": "ocp-admin-kubeconfig"}, "adminPasswordSecretRef": {"name": "ocp-admin-password"}});
        api.kubectl(&format!("patch {INSTALL} --type=merge -p {}", json!({"spec": {"clusterMetadata": references}})))?;
        api.set_status(INSTALL, json!({"conditions": conditions(&[("Completed", true, "")])}))?;
        api.register("cp1", 1)?;
        api.register("cp2", 2)?;
        api.run_operators(None)?;
        site.wait_for("ready every member has joined")?;
        assert_has(&site.daemon.refusal("install cp1 --hold")?, &["it is a node of a cluster"]);
        assert_eq!(site.cli("cluster kubeconfig ocp --password")?.trim(), PASSWORD);
        Ok(())
    }

    fn only_what_muster_made_is_removed(&self) -> Result<()> {
        let Self { api, site, .. } = self;
        let uid = || api.get(INSTALL).map(|mut it| it["metadata"]["uid"].take());
        let first = uid()?;
        let spec = |watches| json!({"provisioningNetwork": "Managed", "watchAllNamespaces": watches});
        api.kubectl(&format!("patch {PROVISIONING} --type=merge -p {}", json!({"spec": spec(false)})))?;
        site.cli("cluster rebuild ocp --wipe")?;
        site.wait_for("preparing waiting for the hub to make the agent's image")?;
        assert!(uid()?.is_string() && uid()? != first && api.get("-n ocp baremetalhost cp1")?.is_null());
        assert_eq!(api.get(PROVISIONING)?["spec"], spec(true));

        assert_has(&site.daemon.refusal("cluster destroy ocp")?, &["the hub's ClusterDeployment ocp", "--yes"]);
        site.cli("cluster destroy ocp --yes")?;
        let left = api.kubectl("get -n ocp secrets,clusterdeployments,agentclusterinstalls,infraenvs,clusterimagesets,agentserviceconfigs -o name")?;
        assert_eq!(
            left,
            "secret/ocp-admin-kubeconfig\nsecret/ocp-admin-password\nagentserviceconfig.agent-install.openshift.io/agent\n"
        );
        api.put("Secret", "ocp", "ocp-pull-secret", json!({}))?;
        assert_has(
            &site.daemon.refusal("cluster create ocp --wipe")?,
            &["Secret ocp-pull-secret that this installation did not make"],
        );
        site.keeps_secrets(&[FENCING_PASSWORD, TOKEN])
    }
}

#[test]
fn a_hub_is_prepared_and_installs_two_nodes() -> Result<()> {
    skip_unless_enabled!();
    let Some(data) = std::env::var_os("MUSTER_TEST_DATA") else {
        note("skipped: a hub, whose definitions need MUSTER_TEST_DATA");
        return Ok(());
    };
    let plugs = Plugs::new()?;
    let site = Site::new(&format!(
        "{KEYS}{}{}{}",
        plugs.table(),
        face(),
        control_planes(2, "bmc = 'plug'\ndisk.serial = 'S1'")
    ))?;
    let hosts = [site.host("cp1", 1)?, site.host("cp2", 2)?, site.host("hub", 9)?];
    let schemas = std::path::absolute(Path::new(&data).join("schemas"))?;
    let mut story = Story { api: Api::start(&site, &hosts[2], 9)?, hosts, plugs, schemas, site };
    story.the_hub_is_checked_and_prepared()?;
    story.the_spoke_is_described_and_its_image_fetched()?;
    story.only_its_own_agents_are_approved()?;
    story.the_install_is_followed_to_its_credentials()?;
    story.only_what_muster_made_is_removed()
}
