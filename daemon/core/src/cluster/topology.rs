//! The shapes that an OpenShift cluster can have, and what each needs of its machines.

use std::fmt;

use super::Role;

const GB: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    SingleNode,
    TwoWithFencing,
    Compact,
    WithWorkers,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadTopology {
    #[error("it has {0} control planes; give one, two or three machines role = \"control-plane\"")]
    ControlPlanes(usize),
    #[error(
        "a cluster with {0} is made without workers; give it three control planes, or declare the workers once it runs"
    )]
    Workers(&'static str),
    #[error(
        "it has one worker, and its two routers need two workers; add another, or declare that one once the cluster runs"
    )]
    OneWorker,
}

impl Topology {
    pub fn of(control_planes: usize, workers: usize) -> Result<Self, BadTopology> {
        match (control_planes, workers) {
            (1, 0) => Ok(Self::SingleNode),
            (1, _) => Err(BadTopology::Workers("one control plane")),
            (2, 0) => Ok(Self::TwoWithFencing),
            (2, _) => Err(BadTopology::Workers("two control planes")),
            (3, 0) => Ok(Self::Compact),
            (3, 1) => Err(BadTopology::OneWorker),
            (3, _) => Ok(Self::WithWorkers),
            (count, _) => Err(BadTopology::ControlPlanes(count)),
        }
    }

    /// `None` stands for the bootstrap machine.
    pub fn minimum(self, role: Option<Role>) -> Capacity {
        let (cpus, memory, disk) = match (self, role) {
            (_, Some(Role::Worker)) => (2, 8, 100),
            (Self::SingleNode, Some(Role::ControlPlane)) => (8, 16, 100),
            (Self::TwoWithFencing, _) => (4, 16, 120),
            _ => (4, 16, 100),
        };
        Capacity { cpus, memory_bytes: memory * GB, disk_bytes: disk * GB }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::SingleNode => "a single node",
            Self::TwoWithFencing => "two nodes with fencing",
            Self::Compact => "three nodes",
            Self::WithWorkers => "three control planes and workers",
        })
    }
}

/// Zero stands for what is not known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capacity {
    pub cpus: u32,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

impl Capacity {
    /// In decimal gigabytes, which leaves room for what the firmware keeps of 16 GiB.
    pub fn shortfalls(self, minimum: Self) -> Vec<String> {
        let compared = [
            ("CPUs", u64::from(self.cpus), u64::from(minimum.cpus), 1),
            ("GB of memory", self.memory_bytes, minimum.memory_bytes, GB),
            ("GB on its install disk", self.disk_bytes, minimum.disk_bytes, GB),
        ];
        let short = compared.into_iter().filter(|(_, has, needs, _)| (1..*needs).contains(has));
        short.map(|(what, has, needs, unit)| format!("{} {what}, and needs {}", has / unit, needs / unit)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_shapes_can_be_made() {
        let all = (0..6).flat_map(|control_planes| (0..3).map(move |workers| (control_planes, workers)));
        let valid: Vec<_> =
            all.filter(|(control_planes, workers)| Topology::of(*control_planes, *workers).is_ok()).collect();
        assert_eq!(valid, [(1, 0), (2, 0), (3, 0), (3, 2)]);
    }

    #[test]
    fn a_machine_of_16_gib_will_do_and_what_is_unknown_is_not_held_against_it() {
        let minimum = Topology::Compact.minimum(Some(Role::ControlPlane));
        let machine = Capacity { cpus: 4, memory_bytes: 15_600 << 20, disk_bytes: 0 };
        assert_eq!(machine.shortfalls(minimum), [""; 0]);
        assert_eq!(
            Capacity { cpus: 2, disk_bytes: 60 * GB, ..machine }.shortfalls(minimum),
            ["2 CPUs, and needs 4", "60 GB on its install disk, and needs 100"]
        );
    }
}
