//! Simulated hypervisors on a namespace's loopback.
//!
//! A test arranges and inspects one through its standard input, a line in and a line of JSON out, so that what it
//! learns has not passed through muster's driver.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

use crate::{CommandExt, Namespace, Process, artefacts, files, process::tail, tethered};

pub struct Simulator {
    _process: Process,
    console: UnixStream,
    directory: TempDir,
}

impl Simulator {
    /// For `muster@pve!lab` on Proxmox, and for `muster` on vSphere. It is awkward in XML on purpose.
    pub const PASSWORD: &str = "s3cret<&>";

    /// fakepve on port 8006, with the node `pve1`. [`ask`](Self::ask) takes Python expressions about `pve`.
    pub fn proxmox(namespace: &Namespace) -> Result<Self> {
        let directory = files::scratch_directory()?;
        tethered("tar").arg("-xf").arg(artefacts::fakepve()?).arg("-C").arg(directory.path()).checked()?;
        let mut python = namespace.command("python3");
        python.args(["-c", include_str!("proxmox.py"), Self::PASSWORD]);
        Self::start(python, directory, "None")
    }

    /// govmomi's simulator on port 443. `vsphere.go` lists the models, and what [`ask`](Self::ask) takes.
    pub fn vsphere(namespace: &Namespace, model: &str) -> Result<Self> {
        let directory = files::scratch_directory()?;
        let mut program = namespace.command(artefacts::vsphere_simulator()?);
        program.args([model, Self::PASSWORD]).env("TMPDIR", directory.path());
        Self::start(program, directory, "state")
    }

    fn start(mut command: Command, directory: TempDir, first_question: &str) -> Result<Self> {
        let new_certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=simulator \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";
        tethered("openssl").current_dir(&directory).args(new_certificate.split(' ')).checked()?;
        let (console, theirs) = UnixStream::pair()?;
        console.set_read_timeout(Some(Duration::from_secs(120)))?;
        command.current_dir(&directory).stderr(std::fs::File::create(directory.path().join("log"))?);
        command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let simulator = Self { _process: Process::spawn(&mut command)?, console, directory };
        // Its copy of the other end would hide the simulator's death.
        drop(command);
        simulator.ask(first_question)?;
        Ok(simulator)
    }

    /// Self-signed, for 127.0.0.1.
    pub fn certificate(&self) -> PathBuf {
        self.path().join("cert.pem")
    }

    pub fn ask(&self, question: &str) -> Result<Value> {
        let exchange = || -> Result<Value> {
            writeln!(&self.console, "{}", question.replace('\n', " "))?;
            let mut answer = String::new();
            BufReader::new(&self.console).read_line(&mut answer)?;
            Ok(serde_json::from_str(&answer)?)
        };
        exchange().with_context(|| format!("no answer to {question}:\n{}", tail(&self.path().join("log"), 30)))
    }

    fn path(&self) -> &Path {
        self.directory.path()
    }
}
