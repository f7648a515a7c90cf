//! `muster install --dry-run`: an order played through on a copy of the record.

use std::net::Ipv4Addr;

use super::{BootId, Context, Input, Instruction, Record, Refusal, Report, Runtime, Stage};

/// What would come of an order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Forecast {
    /// Always an [`Instruction::Install`].
    Writes(Instruction),
    /// With the status that the machine would have.
    WritesNothing(String),
    DisksUnknown,
    /// A custom installer chooses its own disk.
    Unguarded,
}

impl Record {
    /// Goes by the disks as they were last probed.
    pub fn forecast(&self, order: Input, context: &Context) -> Result<Forecast, Refusal> {
        // It would leave its cluster meanwhile.
        let mut copy = Self { seat: None, ..self.clone() };
        copy.apply(order, context)?;
        if context.declared.runtime == Some(Runtime::Custom) {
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
