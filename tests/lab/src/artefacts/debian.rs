//! Debian 13's packages, through an apt state of our own that leaves the host's alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::cache::Cache;
use crate::command::is_on_path;
use crate::process::run_long;
use crate::{CommandExt, files, tethered};

const SUITE: &str = "trixie";
pub(super) const SOURCE: &str = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] \
                                 http://deb.debian.org/debian trixie main";

/// A cached directory with just these files of one package.
pub(super) fn files_of(package: &str, paths: &[&str]) -> Result<PathBuf> {
    Cache::open()?.get(package, (SOURCE, paths), |out| {
        let archive = Archive::open()?;
        let unpacked = archive.unpack(&[package])?;
        for path in paths.iter().map(Path::new) {
            let name = path.file_name().context("not the path of a file")?;
            files::copy(&unpacked.join(path), &out.join(name))?;
        }
        Ok(())
    })
}

pub(super) struct Archive {
    state: TempDir,
}

impl Archive {
    pub(super) fn open() -> Result<Self> {
        let archive = Self { state: files::scratch_directory()? };
        let root = archive.state.path();
        for directory in ["etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt"] {
            fs::create_dir_all(root.join(directory))?;
        }
        files::write(&root.join("etc/apt/sources.list"), SOURCE)?;
        files::write(&root.join("status"), "")?;
        let settings = format!(
            r#"Dir "{root}";
               Dir::State::status "{root}/status";
               APT::Architecture "amd64";
               APT::Architectures "amd64";
               APT::Sandbox::User "root";
               Acquire::Languages "none";
               Acquire::Retries "3";
            "#,
            root = root.display()
        );
        files::write(&root.join("apt.conf"), settings)?;
        run_long(archive.apt("apt-get").args(["update", "--error-on=any"]))?;
        Ok(archive)
    }

    /// Unpacks packages, without dependencies or scripts, into a directory that lives as long as `self`.
    pub(super) fn unpack(&self, packages: &[&str]) -> Result<PathBuf> {
        let downloads = TempDir::new_in(&self.state)?;
        run_long(self.apt("apt-get").arg("download").args(packages).current_dir(&downloads))?;
        let unpacked = TempDir::new_in(&self.state)?.keep();
        for package in fs::read_dir(&downloads)? {
            tethered("dpkg-deb").arg("--extract").arg(package?.path()).arg(&unpacked).checked()?;
        }
        Ok(unpacked)
    }

    /// The real package behind a metapackage.
    pub(super) fn dependency_of(&self, package: &str) -> Result<String> {
        let listing = self.apt("apt-cache").args(["depends", package]).checked()?;
        let dependency = listing.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(dependency.with_context(|| format!("{package} depends on nothing"))?.to_owned())
    }

    /// Installs Debian's essential packages and `packages` into the new directory `root`.
    pub(super) fn bootstrap(&self, packages: &[&str], root: &Path) -> Result<()> {
        // dnf systems have apt but no mmdebstrap, which is one Perl script.
        let mmdebstrap = match is_on_path("mmdebstrap") {
            true => PathBuf::from("mmdebstrap"),
            false => self.unpack(&["mmdebstrap"])?.join("usr/bin/mmdebstrap"),
        };
        // In namespaces of its own, none of its mounts or children outlives it, even if it is killed.
        run_long(
            tethered("unshare")
                .env("TMPDIR", self.state.path())
                .args(["--mount", "--pid", "--mount-proc", "--kill-child"])
                .arg(mmdebstrap)
                .args(["--mode=root", "--variant=essential", "--architectures=amd64"])
                .arg("--aptopt=Acquire::Retries \"3\"")
                .arg("--aptopt=APT::Sandbox::User \"root\"")
                .arg("--dpkgopt=force-unsafe-io")
                .arg(format!("--include={}", packages.join(",")))
                .arg(SUITE)
                .arg(root)
                .arg(SOURCE),
        )
    }

    fn apt(&self, program: &str) -> Command {
        let mut command = tethered(program);
        command.env("APT_CONFIG", self.state.path().join("apt.conf")).env("LC_ALL", "C");
        command
    }
}
