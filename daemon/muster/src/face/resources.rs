//! The bodies, with what fence agents and Ironic read of them.

use jiff::Timestamp;
use muster_core::{mac::MacAddr, name::MachineName};
use serde_json::{Value, json};

use super::{
    boot_override::{Enabled, Target},
    sessions::IDLE_TIMEOUT,
    systems::{ResetType, System},
};
use crate::config::Machine;

const SYSTEMS: &str = "/redfish/v1/Systems";
const MANAGERS: &str = "/redfish/v1/Managers";
const MANAGER: &str = "/redfish/v1/Managers/muster";
const SESSION_SERVICE: &str = "/redfish/v1/SessionService";
const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

pub fn system_path(name: &MachineName) -> String {
    format!("{SYSTEMS}/{name}")
}

pub fn session_path(id: &str) -> String {
    format!("{SESSIONS}/{id}")
}

fn cards_path(machine: &Machine) -> String {
    format!("{}/EthernetInterfaces", system_path(&machine.name))
}

fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

/// `rest` with the properties that every resource has.
fn resource(path: &str, (kind, version): (&str, &str), id: &str, mut rest: Value) -> Value {
    rest["@odata.id"] = json!(path);
    rest["@odata.type"] = json!(format!("#{kind}.{version}.{kind}"));
    rest["Id"] = json!(id);
    rest["Name"] = json!(id);
    rest
}

fn collection(path: &str, kind: &str, members: impl IntoIterator<Item = String>) -> Value {
    let members: Vec<Value> = members.into_iter().map(|path| link(&path)).collect();
    json!({
        "@odata.id": path,
        "@odata.type": format!("#{kind}Collection.{kind}Collection"),
        "Name": format!("{kind} Collection"),
        "Members@odata.count": members.len(),
        "Members": members,
    })
}

pub fn root() -> Value {
    let body = json!({
        "RedfishVersion": "1.6.0",
        "Vendor": "muster",
        "Systems": link(SYSTEMS),
        "Managers": link(MANAGERS),
        "SessionService": link(SESSION_SERVICE),
        "Links": {"Sessions": link(SESSIONS)},
    });
    resource("/redfish/v1/", ("ServiceRoot", "v1_5_0"), "RootService", body)
}

pub fn systems(served: &[MachineName]) -> Value {
    collection(SYSTEMS, "ComputerSystem", served.iter().map(system_path))
}

pub fn system(system: &System, power_state: &str) -> Value {
    let (machine, boot) = (&system.machine, *system.boot());
    let path = system_path(&machine.name);
    let mut body = json!({
        "Manufacturer": "muster",
        "PowerState": power_state,
        "Status": {"State": "Enabled"},
        "Boot": {
            "BootSourceOverrideTarget": boot.target,
            "BootSourceOverrideTarget@Redfish.AllowableValues": [Target::None, Target::Pxe, Target::Hdd],
            "BootSourceOverrideEnabled": boot.enabled,
            "BootSourceOverrideEnabled@Redfish.AllowableValues": [Enabled::Disabled, Enabled::Once, Enabled::Continuous],
        },
        "EthernetInterfaces": link(&cards_path(machine)),
        "Links": {"ManagedBy": [link(MANAGER)]},
        "Actions": {"#ComputerSystem.Reset": {
            "target": format!("{path}/Actions/ComputerSystem.Reset"),
            "ResetType@Redfish.AllowableValues": ResetType::ALL,
        }},
    });
    if let Some(mode) = system.mode() {
        body["Boot"]["BootSourceOverrideMode"] = json!(mode);
        body["Boot"]["BootSourceOverrideMode@Redfish.AllowableValues"] = json!([mode]);
    }
    if let Some(vm) = &machine.vm {
        body["SystemType"] = json!("Virtual");
        body["ProcessorSummary"] = json!({"Count": vm.cores});
        body["MemorySummary"] = json!({"TotalSystemMemoryGiB": vm.memory_mib as f64 / 1024.0});
    }
    resource(&path, ("ComputerSystem", "v1_5_0"), machine.name.as_str(), body)
}

pub fn cards(machine: &Machine) -> Value {
    let path = cards_path(machine);
    collection(&path, "EthernetInterface", machine.nics.iter().map(|nic| format!("{path}/{}", card_id(nic.mac))))
}

pub fn card(machine: &Machine, id: &str) -> Option<Value> {
    let mac = machine.nics.iter().find(|nic| card_id(nic.mac) == id)?.mac;
    // Ironic passes over a card that is not healthy.
    let body = json!({"MACAddress": mac, "PermanentMACAddress": mac, "Status": {"State": "Enabled", "Health": "OK"}});
    Some(resource(&format!("{}/{id}", cards_path(machine)), ("EthernetInterface", "v1_4_0"), id, body))
}

fn card_id(mac: MacAddr) -> String {
    hex::encode(mac.octets())
}

pub fn managers() -> Value {
    collection(MANAGERS, "Manager", [MANAGER.to_owned()])
}

pub fn manager(served: &[MachineName]) -> Value {
    let body = json!({
        "ManagerType": "Service",
        "FirmwareVersion": env!("CARGO_PKG_VERSION"),
        "DateTime": Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S+00:00").to_string(),
        "DateTimeLocalOffset": "+00:00",
        "Status": {"State": "Enabled", "Health": "OK"},
        "Links": {"ManagerForServers": served.iter().map(|name| link(&system_path(name))).collect::<Value>()},
    });
    resource(MANAGER, ("Manager", "v1_5_0"), "muster", body)
}

pub fn session_service() -> Value {
    let body = json!({"ServiceEnabled": true, "SessionTimeout": IDLE_TIMEOUT.as_secs(), "Sessions": link(SESSIONS)});
    resource(SESSION_SERVICE, ("SessionService", "v1_1_0"), "SessionService", body)
}

pub fn sessions(ids: &[String]) -> Value {
    collection(SESSIONS, "Session", ids.iter().map(|id| session_path(id)))
}

pub fn session(id: &str, username: &str) -> Value {
    resource(&session_path(id), ("Session", "v1_1_0"), id, json!({"UserName": username}))
}
