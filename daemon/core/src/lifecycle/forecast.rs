//! `muster install --dry-run`: an order played through on a copy of the record.

use std::net::Ipv4Addr;

use super::{BerthInput, BootId, Context, Input, Instruction, Part, Record, Refusal, Report, Runtime, Stage};

/// What would come of an order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Forecast {
    /// Always an [`Instruction::Install`].
    Writes(Instruction),
    /// With the status that the machine would have.
    WritesNothing(String),
    DisksUnknown,
    /// A custom installer, or OpenShift's, chooses its own disk.
    Unguarded,
}

impl Forecast {
    pub fn in_words(&self, wipe: bool, hold: bool) -> String {
        match self {
            _ if hold => "it would boot its installer and wait there, writing nothing".to_owned(),
            Self::Writes(Instruction::Install { disk, wipe, wipe_disks, .. }) => {
                let others: String = wipe_disks.iter().map(|other| format!(" and {other}")).collect();
                let verb = if *wipe { "wipe" } else { "install on" };
                format!("going by its disks as last probed, it would {verb} {disk}{others}")
            }
            Self::WritesNothing(status) => format!("going by its disks as last probed, it would not write: {status}"),
            Self::Writes(_) | Self::DisksUnknown => {
                let what = if wipe { "wipe the disk chosen then" } else { "install if every disk is blank" };
                format!(
                    "at its next netboot it would {what}; its disks are not known yet, and `muster install --hold` would show them"
                )
            }
            Self::Unguarded => "it would boot an installer that chooses its own disk".to_owned(),
        }
    }
}

impl Record {
    /// Goes by the disks as they were last probed.
    pub fn forecast(&self, order: Input, context: &Context) -> Result<Forecast, Refusal> {
        // It would leave its cluster meanwhile.
        let mut copy = Self { seat: None, ..self.clone() };
        copy.apply(order, context)?;
        if copy.lacks_berth(&context.declared) {
            copy.apply(Input::Berth(BerthInput::Granted(Part::Node)), context)?;
        }
        if context.declared.runtime == Some(Runtime::Custom)
            || copy.part(&context.declared).is_some_and(Part::is_handed_over)
        {
            return Ok(Forecast::Unguarded);
        }
        let Some(facts) = copy.facts.clone() else { return Ok(Forecast::DisksUnknown) };
        let ready = Report {
            stage: Stage::SshReady,
            peer: Ipv4Addr::UNSPECIFIED,
            server: Ipv4Addr::UNSPECIFIED,
            boot_id: Some(BootId(String::new())),
            install_id: None,
            ssh_port: 0,
            host_keys: Vec::new(),
            facts: Some(facts),
            detail: None,
            log: Vec::new(),
        };
        copy.apply(Input::ScriptFetched, context)?;
        copy.apply(Input::Report(Box::new(ready)), context)?;
        Ok(match copy.instruction() {
            Some(install @ Instruction::Install { .. }) => Forecast::Writes(install.clone()),
            _ => Forecast::WritesNothing(copy.status(&context.declared)),
        })
    }
}
