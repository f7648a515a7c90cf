//! A distribution's own installer, from start to end. It needs that distribution's ISO.

use std::path::PathBuf;

use anyhow::{Context, Result};
use muster::{
    config::{self, Installer},
    images::known_release,
};
use muster_lab::{Firmware, Hardware, Lab, NODE, NODE_MAC, Site, note, skip_unless_enabled};

use crate::story::*;

const KEYS: &str = r#"
timezone = "Europe/Madrid"
admin = "ops"
files = { path = "/etc/made-by-muster", content = "it's $(text)" }
timeouts = { boot = "1h", silence = "1h", install = "8h", reboot = "1h" }
"#;

#[test]
fn the_given_iso_installs_a_machine() -> Result<()> {
    skip_unless_enabled!(full);
    let Some(iso) = std::env::var_os("MUSTER_TEST_ISO").map(PathBuf::from) else {
        note("skipped: full::real_iso needs the path of an installer's ISO in MUSTER_TEST_ISO");
        return Ok(());
    };
    let image = format!("iso = {:?}", iso.canonicalize().with_context(|| format!("cannot find {}", iso.display()))?);
    Lab::run(|lab| {
        let probe = lab.directory().join("probe.toml");
        std::fs::write(&probe, format!("[server]\nstate_dir = 'none'\n[image.os]\n{image}"))?;
        let config = config::load(&probe)?;
        let release = config.images.values().find_map(|image| known_release(&config.server.state_dir, image));
        let installer = Installer::of(release.context("muster cannot tell what this ISO installs")?.distribution);

        let daemon = lab.muster(muster(), &Site::with_installer(installer.word(), &image).profile(KEYS))?;
        let disk = lab.blank_disk("SYSTEM", 20 << 10)?;
        // Ubuntu keeps its whole ISO in memory.
        let _vm = lab.power_on(&Hardware { memory_mib: 8192, ..Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]) })?;
        daemon.cli(&["wait", NODE, "--for", "installed"])?;
        let facts = "id -un ops; date -d @0 +%z; cat /etc/made-by-muster";
        assert_eq!(ssh(&daemon, facts)?, "ops\n+0100\nit's $(text)");
        Ok(())
    })
}
