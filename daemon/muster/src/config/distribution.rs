//! The distributions that an image can hold.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Distribution {
    Rhel,
    Rocky,
    Alma,
    CentosStream,
    /// Any other rebuild of RHEL, such as Oracle Linux.
    #[serde(rename = "el")]
    OtherEl,
    Fedora,
    Debian,
    Ubuntu,
    Fcos,
    Rhcos,
    Scos,
}

impl Distribution {
    pub const ALL: [Self; 11] = [
        Self::Rhel,
        Self::Rocky,
        Self::Alma,
        Self::CentosStream,
        Self::OtherEl,
        Self::Fedora,
        Self::Debian,
        Self::Ubuntu,
        Self::Fcos,
        Self::Rhcos,
        Self::Scos,
    ];

    /// As the configuration writes it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Rhel => "rhel",
            Self::Rocky => "rocky",
            Self::Alma => "alma",
            Self::CentosStream => "centos-stream",
            Self::OtherEl => "el",
            Self::Fedora => "fedora",
            Self::Debian => "debian",
            Self::Ubuntu => "ubuntu",
            Self::Fcos => "fcos",
            Self::Rhcos => "rhcos",
            Self::Scos => "scos",
        }
    }

    pub fn is_coreos(self) -> bool {
        matches!(self, Self::Fcos | Self::Rhcos | Self::Scos)
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Rhel => "Red Hat Enterprise Linux",
            Self::Rocky => "Rocky Linux",
            Self::Alma => "AlmaLinux",
            Self::CentosStream => "CentOS Stream",
            Self::OtherEl => "Enterprise Linux",
            Self::Fedora => "Fedora",
            Self::Debian => "Debian",
            Self::Ubuntu => "Ubuntu",
            Self::Fcos => "Fedora CoreOS",
            Self::Rhcos => "RHEL CoreOS",
            Self::Scos => "CentOS Stream CoreOS",
        })
    }
}
