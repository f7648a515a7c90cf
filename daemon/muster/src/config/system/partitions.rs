//! `partitions`.

use serde::Serialize;

use super::word;
use crate::config::{
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "partition",
    example: "{ mount = \"/var\", size = \"50GiB\" }",
    keys: &[&["mount", "size", "filesystem"]],
};
const SMALLEST_MIB: u64 = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Partition {
    /// A path that needs no quoting, or `swap`.
    pub mount: String,
    /// `None` for the one that takes the rest of the disk.
    pub size_mib: Option<u64>,
    /// `None` for the distribution's usual one, and for swap.
    pub filesystem: Option<FileSystem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileSystem {
    Xfs,
    Ext4,
}

impl Partition {
    pub const SWAP: &str = "swap";

    /// Its name in LVM.
    pub fn volume(&self) -> String {
        match self.mount.as_str() {
            "/" => "root".to_owned(),
            "/root" => "root_home".to_owned(),
            path => path.trim_start_matches('/').replace('/', "_"),
        }
    }

    /// The layout of a profile that gives none. It has no swap, which kubelet refuses.
    pub fn whole_disk() -> Vec<Self> {
        vec![Self { mount: "/".to_owned(), size_mib: None, filesystem: None }]
    }
}

pub(super) fn read(list: Value) -> Checked<Vec<Partition>> {
    let mut earlier: Vec<Partition> = Vec::new();
    let partitions = list.list(|item| {
        let partition = partition(item)?;
        if earlier.iter().any(|other| other.mount == partition.mount) {
            return Err(item.refuse(format!("{} is listed twice", partition.mount), "keep one"));
        }
        if let Some(other) = earlier.iter().find(|other| other.volume() == partition.volume()) {
            return Err(item.refuse(format!("its volume would have the name of that of {}", other.mount), "rename one"));
        }
        if partition.size_mib.is_none() && earlier.iter().any(|other| other.size_mib.is_none()) {
            return Err(item.refuse("two partitions take the rest of the disk", "give one of them a `size`"));
        }
        earlier.push(partition.clone());
        Ok(partition)
    })?;
    if !partitions.is_empty() && !partitions.iter().any(|partition| partition.mount == "/") {
        return Err(list.refuse("no partition is mounted at /", "add { mount = \"/\", size = \"rest\" }"));
    }
    Ok(partitions)
}

fn partition(value: Value) -> Checked<Partition> {
    let table = Table::open(value, &SHAPE)?;
    let mount = table.optional("mount", mount);
    let size = table.optional("size", size_mib);
    let filesystem =
        table.placed("filesystem", |it| it.choice(&[("xfs", FileSystem::Xfs), ("ext4", FileSystem::Ext4)]));
    let Some((mount, size_mib)) = mount?.zip(size?) else {
        return Err(value.refuse("a partition needs `mount` and `size`", format!("write it as {}", SHAPE.example)));
    };
    match filesystem? {
        Some((_, place)) if mount == Partition::SWAP => Err(place.refuse_key("swap has no file system", "remove it")),
        filesystem => Ok(Partition { mount, size_mib, filesystem: filesystem.map(|(kind, _)| kind) }),
    }
}

fn mount(value: Value) -> Checked<String> {
    let text = word(value, "/-_.", "a mount point", "/var")?;
    let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty()).collect();
    match parts[..] {
        _ if text == Partition::SWAP => Ok(text),
        _ if !text.starts_with('/') || parts.iter().any(|part| matches!(*part, "." | "..")) => {
            Err(value.refuse(format!("{text:?} cannot be a mount point"), "give a whole path, or \"swap\""))
        }
        ["boot", "efi"] => Err(value.refuse("the firmware's partition is made by itself", "remove this one")),
        ["etc" | "bin" | "sbin" | "lib" | "lib64" | "dev" | "proc" | "sys" | "run"] => {
            Err(value.refuse(format!("no system boots with {text} on a partition of its own"), "remove this one"))
        }
        _ => Ok(format!("/{}", parts.join("/"))),
    }
}

fn size_mib(value: Value) -> Checked<Option<u64>> {
    let mend = "give a number and its unit in quotes, as in \"50GiB\" or \"500 MB\", or \"rest\"";
    let text = value.node.as_str().ok_or_else(|| value.mistyped("a size", mend))?.trim();
    if text.eq_ignore_ascii_case("rest") {
        return Ok(None);
    }
    match muster_core::text::parse_byte_size(text).map(|bytes| bytes >> 20) {
        Some(mib @ SMALLEST_MIB..) => Ok(Some(mib)),
        _ => Err(value.refuse(format!("{text:?} is not a size of at least {SMALLEST_MIB} MiB"), mend)),
    }
}
