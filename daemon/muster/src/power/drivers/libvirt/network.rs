//! The networks that muster makes. Each is a bridge of the same name, without libvirt's DHCP and DNS.

use quick_xml::escape::escape;

use super::{
    virsh::Virsh,
    xml::{self, NAMESPACE, attribute},
};
use crate::{config::OwnNetwork, power::Fault};

pub async fn names(virsh: &Virsh) -> Result<Vec<String>, Fault> {
    virsh.lines(&["net-list", "--all", "--name"]).await
}

/// As it is, if muster made it.
pub async fn own(virsh: &Virsh, name: &str) -> Result<Option<OwnNetwork>, Fault> {
    if !names(virsh).await?.iter().any(|it| it == name) {
        return Ok(None);
    }
    let description = ask(virsh, "net-dumpxml", name).await?;
    let document = xml::parse(&description)?;
    let root = document.root_element();
    let address = attribute(root, "ip", "address").zip(attribute(root, "ip", "prefix"));
    Ok(xml::mark(root).map(|_| OwnNetwork {
        address: address.and_then(|(address, prefix)| format!("{address}/{prefix}").parse().ok()),
        nat: attribute(root, "forward", "mode") == Some("nat"),
    }))
}

/// Tells what it did. Somebody else's network of that name is left as it is.
pub async fn ensure(virsh: &Virsh, name: &str, wanted: &OwnNetwork) -> Result<Option<String>, Fault> {
    let is_new = !names(virsh).await?.iter().any(|it| it == name);
    if is_new {
        virsh.define("net-define", &definition(name, wanted)).await?;
    } else if is_active(virsh, name).await? || own(virsh, name).await?.is_none() {
        return Ok(None);
    }
    ask(virsh, "net-autostart", name).await?;
    if let Err(fault) = ask(virsh, "net-start", name).await {
        // It would hide a bridge of that name.
        if is_new {
            ask(virsh, "net-undefine", name).await?;
        }
        return Err(fault);
    }
    Ok(Some(format!("{} the network {name}", if is_new { "made" } else { "started" })))
}

pub async fn remove(virsh: &Virsh, name: &str) -> Result<(), Fault> {
    if is_active(virsh, name).await? {
        ask(virsh, "net-destroy", name).await?;
    }
    ask(virsh, "net-undefine", name).await.map(drop)
}

async fn is_active(virsh: &Virsh, name: &str) -> Result<bool, Fault> {
    Ok(virsh.lines(&["net-list", "--name"]).await?.iter().any(|it| it == name))
}

async fn ask(virsh: &Virsh, verb: &str, name: &str) -> Result<String, Fault> {
    virsh.run(&[verb, &format!("--network={name}")]).await
}

fn definition(name: &str, OwnNetwork { address, nat }: &OwnNetwork) -> String {
    let (name, forward) = (escape(name), if *nat { "<forward mode='nat'/>" } else { "" });
    let ip =
        address.map(|it| format!("<ip address='{}' prefix='{}'/>", it.addr(), it.prefix_len())).unwrap_or_default();
    format!(
        "<network><name>{name}</name><metadata><muster:network xmlns:muster='{NAMESPACE}'/></metadata>\
         <bridge name='{name}' stp='off'/><dns enable='no'/>{forward}{ip}</network>"
    )
}
