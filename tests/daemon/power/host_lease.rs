//! The watcher with its shipped rights, against a real API server, upstream's definitions and a real Ironic.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result};
use muster_lab::{
    Admission, BRIDGE, ControlPlane, Daemon, Ironic, Namespace, SERVER_IP, note, skip_unless_enabled, wait_for,
    wait_until,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    plug::Plugs,
    room::{self, Powered},
};
use crate::rig::PATIENCE;

const RBAC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/host-lease-rbac.yaml");
const MANUAL: &str = include_str!("../../../docs/host-leases.md");

const MACHINES: &str = "
[power]
interval = '1s'
stagger = '0s'
[bmc.ironic]
address = 'ironic+http://127.0.0.1:6385'
[machine]
listed = { mac = '52:54:00:00:00:01', bmc = 'plug' }
free = { mac = '52:54:00:00:00:02', bmc = 'plug' }
stuck = { mac = '52:54:00:00:00:03', bmc = 'plug' }
kept = { mac = '52:54:00:00:00:04', bmc = 'plug', power = 'off' }
declared = { mac = '52:54:00:00:00:05', bmc = 'ironic' }
[host_leases]
kubeconfig = 'leases.conf'
classes = ['openstack', 'muster']
bmc = 'ironic'
hosts = { inventory-17 = 'listed' }
";

struct Story {
    daemon: Daemon,
    plane: ControlPlane,
    ironic: Ironic,
    plugs: Plugs,
    schemas: PathBuf,
    folder: TempDir,
}

impl Story {
    fn new(schemas: PathBuf) -> Result<Self> {
        let (namespace, folder, plugs) = (Namespace::new()?, tempfile::tempdir()?, Plugs::new()?);
        namespace.add_bridge(BRIDGE, &format!("{SERVER_IP}/24"))?;
        let plane = ControlPlane::start(&namespace, SERVER_IP, &SERVER_IP.to_string(), folder.path())?;
        plane.kubectl(&["apply", "-f", RBAC])?;
        let ironic = Ironic::start(&namespace, folder.path(), Admission::Anyone)?;

        let template = MANUAL.split_once("go-template='").and_then(|(_, rest)| rest.split_once('\''));
        let template = template.context("the manual has no recipe")?.0.replace("API-SERVER", &SERVER_IP.to_string());
        plane.kubectl(&["-n", "muster", "wait", "secret/host-leases", "--for=jsonpath={.data.token}"])?;
        let kubeconfig =
            plane.kubectl(&["-n", "muster", "get", "secret/host-leases", "-o", &format!("go-template={template}")])?;
        fs::write(folder.path().join("leases.conf"), kubeconfig)?;
        let daemon = room::serve(&namespace, folder.path(), &(plugs.table() + MACHINES))?;
        Ok(Self { daemon, plane, ironic, plugs, schemas, folder })
    }

    fn define(&self, file: &str) -> Result<()> {
        let path = self.schemas.join(format!("osac.openshift.io_{file}.yaml")).display().to_string();
        self.plane.kubectl(&["apply", "-f", &path])?;
        self.plane.kubectl(&["wait", "--for=condition=Established", "-f", &path]).map(drop)
    }

    /// Waits until the API server goes by the definition that takes them.
    fn create(&self, kind: &str, leases: &[(&str, Value)]) -> Result<()> {
        let object = |(name, spec): &(&str, Value)| {
            let mut spec = spec.clone();
            (spec["hostType"], spec["templateID"]) = (json!("any"), json!("noop"));
            json!({"apiVersion": "osac.openshift.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        };
        let file = self.folder.path().join("leases.json");
        fs::write(&file, leases.iter().map(|lease| object(lease).to_string()).collect::<String>())?;
        let apply = || self.plane.kubectl(&["apply", "-f", &file.display().to_string()]);
        wait_until("the leases to be taken", PATIENCE, || Ok(apply().is_ok())).or_else(|_| apply().map(drop))
    }

    fn patch(&self, lease: &str, patch: Value) -> Result<()> {
        let part = if patch["status"].is_null() { "--subresource=" } else { "--subresource=status" };
        self.plane.kubectl(&["patch", lease, part, "--type=merge", "-p", &patch.to_string()]).map(drop)
    }

    fn get(&self, lease: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.plane.kubectl(&["get", lease, "-o", "json"])?)?)
    }

    /// Its `PowerSynced`, once that has this reason for the lease as it is now.
    fn wait(&self, lease: &str, reason: &str) -> Result<Value> {
        let found = wait_for(&format!("the reason {reason} of {lease}"), PATIENCE, || {
            let lease = self.get(lease)?;
            let is_current = |it: &&Value| it["observedGeneration"] == lease["metadata"]["generation"];
            let mut conditions = lease["status"]["conditions"].as_array().into_iter().flatten().filter(is_current);
            Ok(conditions.find(|it| it["type"] == "PowerSynced" && it["reason"] == reason).cloned())
        });
        found.with_context(|| format!("{:?}\n{}", self.get(lease), self.daemon.log().unwrap_or_default()))
    }

    fn the_first_form_drives_ironic(&self) -> Result<String> {
        self.daemon.wait_for_log("the cluster does not define HostLease")?;
        let (node, declared) = (self.ironic.enroll_fake("undeclared")?, self.ironic.enroll_fake("declared")?);
        self.define("hostleases.first")?;
        let on = |id: &str| json!({"hostClass": "openstack", "externalID": id, "poweredOn": true});
        // These are older, and so could hold up the others.
        let malformed =
            [("spaced", "rack 1"), ("slashed", "rack/1"), ("listing", "detail"), ("route", "validate"), ("dots", "..")];
        self.create("HostLease", &malformed.map(|(name, id)| (name, on(id))))?;
        let made = Instant::now();
        wait_until("the next second, by which ages are counted", PATIENCE, || Ok(made.elapsed().as_secs() > 0))?;
        self.create("HostLease", &[("node", on(&node)), ("declared", on(&declared)), ("lost", on("no-such-node"))])?;
        assert_eq!(self.wait("hl/node", "PowerOn")?["status"], "True");
        assert_eq!(self.ironic.node(&node)?["power_state"], "power on");
        assert!(self.wait("hl/lost", "IronicAPIFailure")?["message"].to_string().contains("could not be found"));
        assert!(self.wait("hl/spaced", "IronicAPIFailure")?["message"].to_string().contains("no node can be called"));

        // The lease has the node's UUID, and the machine its name.
        self.wait("hl/declared", "PowerOn")?;
        self.daemon.power("declared off")?;
        assert_eq!(self.wait("hl/declared", "HeldOff")?["status"], "False");

        self.ironic.switch(&node, "power off")?;
        // The node is locked until it is off.
        self.ironic.wait_for_power(&node, "power on")?;
        assert_eq!(self.ironic.node(&declared)?["power_state"], "power off");
        self.plane.kubectl(&["delete", "hl", "--all"])?;
        Ok(node)
    }

    fn the_later_form_drives_declared_machines(&self) -> Result<()> {
        self.plugs.set("stuck.hangs-status", "")?;
        self.define("hostleases")?;
        let on = |class: &str, id: &str| json!({"hostClass": class, "externalHostID": id, "poweredOn": true});
        self.create(
            "HostLease",
            &[
                ("theirs", on("metal3", "free")),
                ("unset", json!({"hostClass": "muster", "externalHostID": "free"})),
                ("stuck", on("muster", "stuck")),
                ("kept", on("muster", "kept")),
                ("unknown", on("muster", "new")),
                ("listed", on("muster", "inventory-17")),
            ],
        )?;
        self.wait("hl/listed", "PowerOn")?;
        self.wait("hl/kept", "Conflict")?;
        self.wait("hl/unknown", "UnknownHost")?;

        let since = "2026-01-01T00:00:00Z";
        let theirs = json!({"type": "Allocated", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": since});
        self.patch("hl/listed", json!({"status": {"phase": "Ready", "conditions": [theirs]}}))?;
        self.wait("hl/listed", "PowerOn")?;
        let listed = self.get("hl/listed")?;
        assert_eq!([&listed["status"]["conditions"][0], &listed["status"]["phase"]], [&theirs, &json!("Ready")]);
        self.plugs.wait_for_a_whole_check("listed")?;
        assert_eq!(self.get("hl/listed")?, listed);

        assert_eq!(
            [self.get("hl/theirs")?["status"].take(), self.get("hl/unset")?["status"].take()],
            [Value::Null, Value::Null]
        );
        assert_eq!([self.plugs.changes("free"), self.plugs.changes("kept"), self.plugs.changes("stuck")], ["", "", ""]);
        self.plugs.unset("stuck.hangs-status")?;
        self.wait("hl/stuck", "PowerOn").map(drop)
    }

    fn an_instance_waits_for_its_host(&self, node: &str) -> Result<()> {
        self.define("baremetalinstances")?;
        let halted = |class: &str, id: &str| json!({"hostClass": class, "externalHostID": id, "runStrategy": "Halted"});
        self.create(
            "BareMetalInstance",
            &[("node", halted("openstack", "undeclared")), ("rival", halted("muster", "52:54:00:00:00:03"))],
        )?;
        assert!(self.wait("bmi/rival", "Conflict")?["message"].to_string().contains("HostLease default/stuck"));
        assert!(self.plugs.is_on("stuck"));
        self.patch("hl/stuck", json!({"spec": {"poweredOn": null}}))?;
        self.wait("bmi/rival", "PowerOff")?;
        assert_eq!(self.plugs.changes("stuck"), "on off");
        self.wait("bmi/node", "PowerOff")?;
        assert_eq!(self.ironic.node(node)?["power_state"], "power off");
        Ok(())
    }

    fn the_api_server_restarts(&mut self) -> Result<()> {
        self.plane.without_api_server(|| {
            self.daemon.wait_for_log("cannot watch HostLease")?;
            self.plugs.set("listed.state", "off")?;
            self.plugs.wait_for_changes("listed", "on on")?;
            self.plugs.set("stuck.fails-status", "1")?;
            self.daemon.wait_for_log("cannot write the status of BareMetalInstance default/rival")
        })?;
        self.wait("bmi/rival", "Failed")?;
        self.patch("hl/listed", json!({"spec": {"poweredOn": false}}))?;
        self.wait("hl/listed", "PowerOff")?;
        assert!(!self.plugs.is_on("listed"));
        Ok(())
    }

    fn reloads_are_followed(&self) -> Result<()> {
        self.daemon.change("[host_leases]", "new = { mac = '52:54:00:00:00:06', bmc = 'plug' }\n[host_leases]")?;
        self.wait("hl/unknown", "PowerOn")?;
        self.daemon.change(", power = 'off'", "")?;
        self.wait("hl/kept", "PowerOn")?;
        self.daemon.change("'muster']", "'metal3']\nnamespace = 'default'")?;
        self.wait("hl/theirs", "PowerOn")?;
        assert!(self.plugs.is_on("free"));
        self.daemon.wait_for_reason("kept", "NotManaged").map(drop)
    }
}

#[test]
fn leases_of_every_form_have_their_power() -> Result<()> {
    skip_unless_enabled!();
    let Some(data) = std::env::var_os("MUSTER_TEST_DATA") else {
        note("skipped: HostLeases, whose definitions need MUSTER_TEST_DATA");
        return Ok(());
    };
    let mut story = Story::new(std::path::absolute(Path::new(&data).join("schemas"))?)?;
    let node = story.the_first_form_drives_ironic()?;
    story.the_later_form_drives_declared_machines()?;
    story.an_instance_waits_for_its_host(&node)?;
    story.the_api_server_restarts()?;
    story.reloads_are_followed()
}
