//! What the RPM holds and declares.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::Result;
use muster_lab::{CommandExt, skip_unless_enabled, tethered};

use super::{
    controller::assert_has,
    workshop::{Workshop, lint, query},
};

#[test]
fn the_rpm_passes_rpmlint_and_holds_its_manuals_and_licences() -> Result<()> {
    skip_unless_enabled!();
    let workshop = Workshop::new()?;
    let package = workshop.rpm("lint")?;
    lint(&[&package])?;

    let files = query(&package, &["--queryformat", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]"])?;
    for file in [
        "/etc/muster/muster.toml cn\n",
        "/usr/lib/firewalld/services/muster.xml",
        "/usr/lib/systemd/catalog/muster.catalog",
        "/usr/share/fish/vendor_completions.d/muster.fish",
        "/usr/share/zsh/site-functions/_muster",
        "/usr/share/man/man1/muster-machine-add.1.gz",
        "/usr/share/man/man5/muster.toml.5.gz",
    ] {
        assert_has(&files, file);
    }
    assert_has(&query(&package, &["--provides"])?, "bundled(crate(tokio)) = 1.");

    workshop.command("sh").args(["-ec", "rpm2cpio \"$0\" | cpio -id './usr/share/*'"]).arg(&package).checked()?;
    man_pages_are_sound(&workshop.path("usr/share/man"))?;
    // The script asks the program.
    let complete = "PATH=${1%/*}; . \"$0\"; COMP_WORDS=(muster machine rem) COMP_CWORD=2; \
        _clap_complete_muster muster rem machine; echo $COMPREPLY";
    let script = workshop.path("usr/share/bash-completion/completions/muster");
    assert_eq!(
        tethered("bash").args(["-c", complete]).arg(script).arg(env!("CARGO_BIN_EXE_muster")).checked()?,
        "remove\n"
    );

    let crates = fs::read_to_string(workshop.path("usr/share/licenses/muster/LICENSE.dependencies"))?;
    the_tag_covers_every_crate(&query(&package, &["--queryformat", "%{LICENSE}"])?, &crates);
    Ok(())
}

fn man_pages_are_sound(dir: &Path) -> Result<()> {
    let format = "for page in man*/*; do zcat $page | groff -k -man -Tutf8 -ww -z 2>&1 | sed \"s,^,$page: ,\"; done";
    assert_eq!(tethered("sh").args(["-ec", format]).current_dir(dir).checked()?, "");
    Ok(())
}

/// The parts of an SPDX expression that all apply, each as the licences to choose from.
fn terms(expression: &str) -> BTreeSet<BTreeSet<&str>> {
    expression.split(" AND ").map(|term| term.trim_matches(['(', ')']).split(" OR ").collect()).collect()
}

fn the_tag_covers_every_crate(tag: &str, crates: &str) {
    for line in crates.lines() {
        let licence = line.splitn(3, ' ').nth(2).unwrap_or_default();
        assert!(terms(licence).is_subset(&terms(tag)), "License in rpm.spec does not cover {line}");
    }
}
