//! Debian's packages, through an apt state of our own that leaves the host's alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::cache::Cache;
use crate::command::is_on_path;
use crate::process::run_long;
use crate::{CommandExt, files, tethered};

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Release {
    suite: &'static str,
    architecture: &'static str,
}

pub(super) const DEBIAN_12: Release = Release { suite: "bookworm", architecture: "amd64" };
pub(super) const DEBIAN_13: Release = Release { suite: "trixie", architecture: "amd64" };
pub(super) const DEBIAN_13_ARM64: Release = Release { suite: "trixie", architecture: "arm64" };

impl Release {
    fn source(self) -> String {
        let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
        format!("deb [signed-by={keyring}] http://deb.debian.org/debian {} main", self.suite)
    }

    /// A cached directory called `name`, with each path of these packages under the name beside it.
    pub(super) fn files_of(self, name: &str, packages: &[&str], paths: &[(&str, &str)]) -> Result<PathBuf> {
        Cache::open()?.get(name, (self, packages, paths), |out| {
            let archive = Archive::open(self)?;
            let unpacked = archive.unpack(packages)?;
            paths.iter().try_for_each(|(path, name)| files::copy(&unpacked.join(path), &out.join(name)))
        })
    }
}

pub(super) struct Archive {
    release: Release,
    state: TempDir,
}

impl Archive {
    pub(super) fn open(release: Release) -> Result<Self> {
        let archive = Self { release, state: files::scratch_directory()? };
        let root = archive.state.path();
        for directory in ["etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt"] {
            fs::create_dir_all(root.join(directory))?;
        }
        files::write(&root.join("etc/apt/sources.list"), release.source())?;
        files::write(&root.join("status"), "")?;
        let settings = format!(
            r#"Dir "{root}";
               Dir::State::status "{root}/status";
               APT::Architecture "{architecture}";
               APT::Architectures "{architecture}";
               APT::Sandbox::User "root";
               Acquire::Languages "none";
               Acquire::Retries "3";
            "#,
            root = root.display(),
            architecture = release.architecture,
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

    /// Into a directory that lives as long as `self`.
    pub(super) fn download_with_dependencies(&self, packages: &[&str]) -> Result<PathBuf> {
        let downloads = TempDir::new_in(&self.state)?.keep();
        let mut apt = self.apt("apt-get");
        apt.args(["install", "--yes", "--download-only", "--no-install-recommends", "-o"]);
        run_long(apt.arg(format!("Dir::Cache::Archives={}", downloads.display())).args(packages))?;
        Ok(downloads)
    }

    /// The real package behind a metapackage.
    pub(super) fn dependency_of(&self, package: &str) -> Result<String> {
        let listing = self.apt("apt-cache").args(["depends", package]).checked()?;
        let dependency = listing.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(dependency.with_context(|| format!("{package} depends on nothing"))?.to_owned())
    }

    /// Installs Debian's essential packages and `packages` into the new directory `root`.
    pub(super) fn bootstrap(&self, packages: &[&str], root: &Path) -> Result<()> {
        self.mmdebstrap("essential", packages, root)
    }

    /// Unpacks `packages` and what they depend on into the new directory `root`, and runs none of it.
    pub(super) fn extract(&self, packages: &[&str], root: &Path) -> Result<()> {
        self.mmdebstrap("extract", packages, root)
    }

    fn mmdebstrap(&self, variant: &str, packages: &[&str], root: &Path) -> Result<()> {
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
                .args([
                    "--mode=root",
                    "--skip=check/qemu",
                    "--variant",
                    variant,
                    "--architectures",
                    self.release.architecture,
                ])
                .arg("--aptopt=Acquire::Retries \"3\"")
                .arg("--aptopt=APT::Sandbox::User \"root\"")
                .arg("--dpkgopt=force-unsafe-io")
                .arg(format!("--include={}", packages.join(",")))
                .arg(self.release.suite)
                .arg(root)
                .arg(self.release.source()),
        )
    }

    fn apt(&self, program: &str) -> Command {
        let mut command = tethered(program);
        command.env("APT_CONFIG", self.state.path().join("apt.conf")).env("LC_ALL", "C");
        command
    }
}
