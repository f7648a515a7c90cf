//! Switched sockets behind `command:`, which note every call.

use std::fs;

use anyhow::Result;
use muster_lab::{Daemon, Namespace, wait_until};
use tempfile::TempDir;

use super::room;
use crate::rig::PATIENCE;

/// Each is off at first, and has its machine's name.
pub struct Plugs(TempDir);

impl Plugs {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    /// `[bmc.plug]`, to which keys can be added.
    pub fn table(&self) -> String {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/daemon/power/plug.sh");
        format!("[bmc.plug]\naddress = 'command:{script}'\nargs = ['{}']\n", self.0.path().display())
    }

    /// `file` is `NAME.state`, `NAME.hangs-ACTION`, `NAME.fails-ACTION` with an exit status, `NAME.deaf`, or
    /// `NAME.lags-ACTION`, which leaves the change of state to the test.
    pub fn set(&self, file: &str, text: &str) -> Result<()> {
        fs::write(self.0.path().join("new"), text)?;
        Ok(fs::rename(self.0.path().join("new"), self.0.path().join(file))?)
    }

    pub fn unset(&self, file: &str) -> Result<()> {
        Ok(fs::remove_file(self.0.path().join(file))?)
    }

    fn read(&self, file: String) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap_or_default()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.read(format!("{name}.state")).trim() == "on"
    }

    pub fn count(&self, name: &str, action: &str) -> usize {
        self.read(format!("{name}.calls")).lines().filter(|call| *call == action).count()
    }

    /// All calls but those that only ask.
    pub fn changes(&self, name: &str) -> String {
        self.read(format!("{name}.calls")).lines().filter(|call| *call != "status").collect::<Vec<_>>().join(" ")
    }

    pub fn wait_for_changes(&self, name: &str, changes: &str) -> Result<()> {
        let waited = wait_until(&format!("{changes:?} of {name}"), PATIENCE, || Ok(self.changes(name) == changes));
        waited.map_err(|error| error.context(self.changes(name)))
    }

    /// Until muster has looked at it, and has had its chance to act on what it saw.
    pub fn wait_for_a_whole_check(&self, name: &str) -> Result<()> {
        let before = self.count(name, "status");
        wait_until(&format!("two looks at {name}"), PATIENCE, || Ok(self.count(name, "status") >= before + 2))
    }
}

/// muster with machines whose `bmc` is a plug.
pub struct Rack {
    pub daemon: Daemon,
    pub plugs: Plugs,
    _folder: TempDir,
}

impl Rack {
    /// `tables` follow the keys of `[bmc.plug]`. Each machine is its name, and more keys.
    pub fn new(plugs: Plugs, tables: &str, machines: &[(&str, &str)]) -> Result<Self> {
        let machines = (1..).zip(machines).map(|(number, (name, keys))| {
            format!("[machine.{name}]\nmac = '52:54:00:00:01:{number:02x}'\nbmc = 'plug'\n{keys}\n")
        });
        let (folder, tables) =
            (tempfile::tempdir()?, format!("{}{tables}\n{}", plugs.table(), machines.collect::<String>()));
        Ok(Self { daemon: room::serve(&Namespace::new()?, folder.path(), &tables)?, plugs, _folder: folder })
    }
}
