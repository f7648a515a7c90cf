//! What stands in for hypervisors: fakepve from PyPI, and govmomi's simulator built from Debian's sources.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::debian::{Archive, DEBIAN_13};
use crate::{CommandExt, cache::Cache, files, process::run_long, tethered};

const FAKEPVE: [&str; 2] = ["fakepve==0.5.0", "aiohttp==3.14.5"];
const GO: [&str; 4] =
    ["golang-1.24-go", "golang-1.24-src", "golang-github-vmware-govmomi-dev", "golang-github-google-uuid-dev"];
const VSPHERE_SOURCE: &str = include_str!("../simulator/vsphere.go");

/// A tar archive of Python packages.
pub(crate) fn fakepve() -> Result<PathBuf> {
    let folder = Cache::open()?.get("fakepve", FAKEPVE, |out| {
        let scratch = files::scratch_directory()?;
        run_long(tethered("python3").args(["-m", "pip", "install", "--target"]).arg(scratch.path()).args(FAKEPVE))?;
        tethered("tar").arg("-cf").arg(out.join("packages.tar")).arg("-C").arg(scratch.path()).arg(".").checked()?;
        Ok(())
    })?;
    Ok(folder.join("packages.tar"))
}

/// The program is linted here, since nothing else has a Go toolchain.
pub(crate) fn vsphere_simulator() -> Result<PathBuf> {
    let folder = Cache::open()?.get("vsphere", (GO, VSPHERE_SOURCE), |out| {
        let archive = Archive::open(DEBIAN_13)?;
        let root = archive.unpack(&GO)?;
        files::write(&root.join("vsphere.go"), VSPHERE_SOURCE)?;
        let tool = |name: &str| {
            let mut tool = tethered(root.join("usr/lib/go-1.24/bin").join(name));
            tool.current_dir(&root).env("GOROOT", root.join("usr/lib/go-1.24"));
            tool.env("GOPATH", root.join("usr/share/gocode")).env("GOCACHE", root.join("cache"));
            tool.envs([("GO111MODULE", "off"), ("CGO_ENABLED", "0"), ("GOENV", "off"), ("GOFLAGS", "")]);
            tool
        };
        let difference = tool("gofmt").args(["-d", "vsphere.go"]).checked()?;
        ensure!(difference.is_empty(), "gofmt would change vsphere.go:\n{difference}");
        // Optimising would take longer than all the tests that use it.
        let plain = "-gcflags=all=-N -l";
        run_long(tool("go").args(["vet", plain, "vsphere.go"]))?;
        run_long(tool("go").args(["build", plain, "-ldflags=-s -w", "-o"]).arg(out.join("vsphere")).arg("vsphere.go"))
    })?;
    Ok(folder.join("vsphere"))
}
