//! The API on TCP.

mod access;
mod schemathesis;
mod streams;
mod webhooks;

use std::process::Command;

use anyhow::{Context, Result};
use muster_lab::CommandExt;
use serde_json::Value;

use crate::rig::Rig;

const URL: &str = "http://127.0.0.1:8890";

struct Api {
    rig: Rig,
    admin: String,
    reader: String,
}

impl Api {
    /// `tables` begin with more keys of `[machine.node]`.
    fn with(tables: &str) -> Result<Self> {
        let rig = Rig::with(&format!("{tables}\n[api]\n"))?;
        let admin = rig.daemon.cli(&["token", "create", "ops", "--admin"])?.trim().to_owned();
        let reader = rig.daemon.cli(&["token", "create", "screen"])?.trim().to_owned();
        Ok(Self { rig, admin, reader })
    }

    /// `route` is a method, a space and a path. An empty `token` is left out.
    fn curl(&self, token: &str, route: &str) -> Command {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let mut curl = self.rig.controller.command("curl");
        curl.args(["-sSN", "-X", method, "-H", "Content-Type: application/json"]).arg(format!("{URL}{path}"));
        curl.args((!token.is_empty()).then_some(["--oauth2-bearer", token]).into_iter().flatten());
        curl
    }

    /// The status and the body. `more` is for curl.
    fn ask(&self, token: &str, route: &str, more: &[&str]) -> Result<(u16, Value)> {
        let answer = self.curl(token, route).args(["--max-time", "60", "-w", "\n%{http_code}"]).args(more).checked()?;
        let (body, status) = answer.rsplit_once('\n').context("no status")?;
        Ok((status.parse()?, serde_json::from_str(body).unwrap_or_else(|_| body.into())))
    }
}
