//! kubectl on the controller, with nothing but the kubeconfig that muster gave.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Lab, artefacts, wait_until};
use serde_json::Value;

use crate::story::PATIENCE;

pub struct Kubectl<'a> {
    lab: &'a Lab,
    kubeconfig: PathBuf,
}

impl<'a> Kubectl<'a> {
    pub fn new(lab: &'a Lab, kubeconfig: &str) -> Result<Self> {
        let path = lab.directory().join("kubeconfig");
        fs::write(&path, kubeconfig)?;
        Ok(Self { lab, kubeconfig: path })
    }

    /// The arguments are split at spaces.
    pub fn run(&self, arguments: &str) -> Result<String> {
        let mut kubectl = self.lab.namespace().command(artefacts::kubernetes()?.join("kubectl"));
        kubectl.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.lab.directory());
        Ok(kubectl.arg("--request-timeout=2m").args(arguments.split(' ')).checked()?.trim().to_owned())
    }

    pub fn get(&self, object: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("get {object} --output=json"))?)?)
    }

    /// Repeats a command, which may fail at first, until it prints `text`.
    pub fn wait_for(&self, arguments: &str, text: &str) -> Result<()> {
        let mut last = Ok(String::new());
        wait_until(&format!("{text:?} from kubectl {arguments}"), PATIENCE, || {
            last = self.run(arguments);
            Ok(last.as_ref().is_ok_and(|output| output.contains(text)))
        })
        .with_context(|| format!("the last try gave {last:?}"))
    }
}
