//! What an installer fetches once its kernel runs.

use std::{fmt, str::FromStr};

use super::{RenderError, Setup, autoinstall, ignition, kickstart, preseed, runtime};
use crate::config::Installer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Document {
    Runtime,
    Kickstart,
    Ignition,
    LiveIgnition,
    Preseed,
    UserData,
}

impl Document {
    /// Those that have a URL. The installed system's Ignition config travels in the order.
    const ALL: &[Self] = &[Self::Runtime, Self::Kickstart, Self::LiveIgnition, Self::Preseed, Self::UserData];

    pub fn of(installer: Installer) -> &'static [Self] {
        match installer {
            Installer::Kickstart => &[Self::Kickstart, Self::Runtime],
            Installer::Ignition => &[Self::Ignition, Self::LiveIgnition, Self::Runtime],
            Installer::Preseed => &[Self::Preseed, Self::Runtime],
            Installer::Autoinstall => &[Self::UserData, Self::Runtime],
            Installer::DiskImage => &[Self::UserData, Self::Runtime],
            Installer::Custom => &[],
        }
    }

    /// The end of its URL.
    fn name(self) -> &'static str {
        match self {
            Self::Runtime => "runtime.sh",
            Self::Kickstart => "kickstart",
            Self::Ignition => "ignition",
            Self::LiveIgnition => "live-ignition",
            Self::Preseed => "preseed",
            Self::UserData => "user-data",
        }
    }

    /// It must be one of the installer's.
    pub fn render(self, setup: &Setup) -> Result<String, RenderError> {
        setup.check_image()?;
        match self {
            Self::Runtime => runtime::script(setup.profile, &setup.urls, setup.muster_key),
            Self::Kickstart => kickstart::render(setup),
            Self::Ignition => ignition::preview(setup),
            Self::LiveIgnition => ignition::live(setup),
            Self::Preseed => preseed::render(setup),
            Self::UserData if setup.profile.installer == Installer::Autoinstall => autoinstall::render(setup),
            Self::UserData => Ok(setup.image_user_data()),
        }
    }
}

impl fmt::Display for Document {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Document {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        Self::ALL.iter().copied().find(|document| document.name() == name).ok_or(())
    }
}
