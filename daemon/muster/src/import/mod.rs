//! Moving in: the machines and the leases of a spreadsheet, of dnsmasq or of ISC dhcpd.
//!
//! A reader turns a file into entries, and reports every line that it cannot take. With one such line, nothing is
//! imported.

mod columns;
mod dhcpd;
mod dnsmasq;
mod entry;
mod findings;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod isc_syntax;
mod lease_files;
mod leases;
mod machines;
mod sheet;
#[cfg(test)]
mod tests;

pub use findings::Faults;
pub use leases::{LeaseImport, LeasesImported, import_leases};
pub use machines::{Import, Imported, ImportedMachine, SourceFormat, import_machines};

use crate::{roster::RosterError, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Faults(#[from] Faults),
    #[error(transparent)]
    Roster(#[from] RosterError),
    #[error(transparent)]
    Store(#[from] StoreError),
}
