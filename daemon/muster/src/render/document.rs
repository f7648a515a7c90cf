//! What an installer fetches once its kernel runs.

use std::{fmt, str::FromStr};

use super::{RenderError, Setup, kickstart, runtime};
use crate::config::Installer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Document {
    Runtime,
    Kickstart,
    UserData,
}

impl Document {
    const ALL: &[Self] = &[Self::Runtime, Self::Kickstart, Self::UserData];

    pub fn of(installer: Installer) -> &'static [Self] {
        match installer {
            Installer::Kickstart => &[Self::Kickstart, Self::Runtime],
            Installer::Ignition => &[],
            Installer::Preseed => &[],
            Installer::Autoinstall => &[],
            Installer::DiskImage => &[Self::UserData, Self::Runtime],
            Installer::Custom => &[],
        }
    }

    /// The end of its URL.
    fn name(self) -> &'static str {
        match self {
            Self::Runtime => "runtime.sh",
            Self::Kickstart => "kickstart",
            Self::UserData => "user-data",
        }
    }

    /// It must be one of the installer's.
    pub fn render(self, setup: &Setup) -> Result<String, RenderError> {
        setup.check_image()?;
        match self {
            Self::Runtime => runtime::script(setup.profile, &setup.urls, setup.muster_key),
            Self::Kickstart => kickstart::render(setup),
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
