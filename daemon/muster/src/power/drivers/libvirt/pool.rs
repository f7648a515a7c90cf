//! A storage pool, and the volumes in it.

use super::{
    virsh::Virsh,
    xml::{self, text},
};
use crate::power::Fault;

/// A new file is blank. A new logical volume or LUN holds whatever was there before.
const FILE_POOLS: [&str; 3] = ["dir", "fs", "netfs"];

pub struct Pool<'v> {
    virsh: &'v Virsh,
    option: String,
    folder: String,
    pub volumes: Vec<String>,
}

impl<'v> Pool<'v> {
    pub async fn open(virsh: &'v Virsh, name: &str) -> Result<Self, Fault> {
        let active = virsh.lines(&["pool-list", "--name"]).await?;
        if !active.iter().any(|pool| pool == name) {
            return Err(Fault::misconfigured(format!(
                "libvirt has no running storage pool {name:?}, but {active:?}; give one as the `storage` of the `vm`, \
                 or make it with `virsh pool-define-as NAME dir --target FOLDER` and `virsh pool-start NAME --build`"
            )));
        }
        let option = format!("--pool={name}");
        let description = virsh.run(&["pool-dumpxml", &option]).await?;
        let document = xml::parse(&description)?;
        let kind = document.root_element().attribute("type").unwrap_or_default();
        let folder = text(document.root_element(), "target/path").filter(|_| FILE_POOLS.contains(&kind));
        let folder = folder.map(str::to_owned).ok_or_else(|| {
            Fault::unsupported(format!(
                "the storage pool {name:?} is of type {kind}; give a `storage` of {FILE_POOLS:?}"
            ))
        })?;
        // libvirt does not notice files that come or go without it.
        virsh.run(&["pool-refresh", &option]).await?;
        let rows = virsh.lines(&["vol-list", &option]).await?;
        let volumes = rows.iter().filter_map(|row| row.split_whitespace().next()).map(str::to_owned).collect();
        Ok(Self { virsh, option, folder, volumes })
    }

    pub fn has(&self, volume: &str) -> bool {
        self.volumes.iter().any(|it| it == volume)
    }

    pub fn path(&self, volume: &str) -> String {
        format!("{}/{volume}", self.folder.trim_end_matches('/'))
    }

    pub async fn capacity(&self, volume: &str) -> Result<u64, Fault> {
        let description = self.virsh.run(&["vol-dumpxml", &self.option, &format!("--vol={volume}")]).await?;
        let document = xml::parse(&description)?;
        Ok(text(document.root_element(), "capacity").and_then(|bytes| bytes.parse().ok()).unwrap_or_default())
    }

    pub async fn create(&self, volume: &str, mib: u64) -> Result<(), Fault> {
        let (name, capacity) = (format!("--name={volume}"), format!("--capacity={mib}MiB"));
        let arguments = ["vol-create-as", &self.option, &name, &capacity, "--allocation=0", "--format=qcow2"];
        self.virsh.run(&arguments).await.map(drop)
    }

    pub async fn delete(&self, volume: &str) -> Result<(), Fault> {
        self.virsh.run(&["vol-delete", &self.option, &format!("--vol={volume}")]).await.map(drop)
    }
}
