//! Headless Chromium in a namespace, driven by WebDriver as a person would drive it.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{CommandExt, Namespace, Process, files, tethered, wait_for, wait_until};

const DRIVER: &str = "http://127.0.0.1:9515";
const PATIENCE: Duration = Duration::from_secs(90);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars";

/// WebDriver's characters for keys that type nothing.
pub mod key {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const DOWN: &str = "\u{e015}";
}

pub struct Browser {
    _driver: Process,
    namespace: Namespace,
    /// Empty until it has begun.
    session: String,
    folder: TempDir,
}

impl Browser {
    pub fn start(namespace: &Namespace) -> Result<Self> {
        let folder = files::scratch_directory()?;
        let mut command = namespace.command("unshare");
        // Whatever it starts ends with it.
        command
            .args(["--pid", "--mount-proc", "--kill-child", "chromedriver", "--port=9515"])
            .env("HOME", folder.path());
        let driver = Process::spawn_logged(&mut command, &folder.path().join("driver.log"))?;
        let mut browser = Self { _driver: driver, namespace: namespace.clone(), session: String::new(), folder };
        wait_until("chromedriver", PATIENCE, || Ok(browser.call("/status", None).is_ok()))?;

        let mut flags = Vec::from_iter(FLAGS.split_whitespace().map(str::to_owned));
        flags.push(format!("--user-data-dir={}", browser.folder.path().join("profile").display()));
        flags.extend(nix::unistd::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.call("/session", Some(json!({"capabilities": {"alwaysMatch": wanted}})))?;
        browser.session = format!("/session/{}", session["sessionId"].as_str().context("no session")?);
        browser.resize(1440, 900)?;
        Ok(browser)
    }

    fn call(&self, path: &str, body: Option<Value>) -> Result<Value> {
        let mut curl = self.namespace.command("curl");
        curl.args(["-sS", "--max-time", "300"]).arg(format!("{DRIVER}{}{path}", self.session));
        curl.args(body.iter().flat_map(|body| ["--data-binary".to_owned(), body.to_string()]));
        let answer = serde_json::from_str::<Value>(&curl.checked()?)?["value"].take();
        match answer.get("error") {
            Some(_) => bail!("{path}: {}", answer["message"]),
            None => Ok(answer),
        }
    }

    fn devtools(&self, command: &str, parameters: Value) -> Result<()> {
        self.call("/goog/cdp/execute", Some(json!({"cmd": command, "params": parameters}))).map(drop)
    }

    pub fn resize(&self, width: u32, height: u32) -> Result<()> {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics)
    }

    /// `light` or `dark`, as the system's setting.
    pub fn prefer(&self, scheme: &str) -> Result<()> {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
    }

    pub fn open(&self, url: &str) -> Result<()> {
        self.call("/url", Some(json!({"url": url}))).map(drop)
    }

    /// The value of an expression, which may be a promise.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.call("/execute/sync", Some(json!({"script": format!("return {expression}"), "args": []})))
    }

    /// Of all that `selector` finds, as it is shown.
    pub fn text(&self, selector: &str) -> Result<String> {
        let all = format!("[...document.querySelectorAll({})].map(it => it.innerText).join('\\n')", json!(selector));
        Ok(self.evaluate(&all)?.as_str().unwrap_or_default().to_owned())
    }

    pub fn wait_for_text(&self, selector: &str, text: &str) -> Result<()> {
        wait_until(&format!("{text:?} in {selector}"), PATIENCE, || {
            Ok(self.text(selector).is_ok_and(|it| it.contains(text)))
        })
        .with_context(|| format!("the page says: {:?}\n{:?}", self.text("body"), self.errors()))
    }

    pub fn wait_for(&self, condition: &str) -> Result<()> {
        wait_until(condition, PATIENCE, || {
            Ok(self.evaluate(&format!("Boolean({condition})")).is_ok_and(|it| it == true))
        })
        .with_context(|| format!("the page says: {:?}\n{:?}", self.text("body"), self.errors()))
    }

    /// With the mouse, once it is there.
    pub fn click(&self, selector: &str) -> Result<()> {
        let click = || {
            let found = self.call("/element", Some(json!({"using": "css selector", "value": selector})))?;
            let id = found.as_object().and_then(|it| it.values().next()?.as_str()).context("no element")?;
            self.call(&format!("/element/{id}/click"), Some(json!({})))
        };
        wait_for(&format!("a click on {selector}"), PATIENCE, || Ok(click().ok())).or_else(|_| click()).map(drop)
    }

    /// Into whatever has the focus.
    pub fn press(&self, keys: &str) -> Result<()> {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.call("/actions", Some(json!({"actions": [keyboard]}))).map(drop)
    }

    /// What the console has reported since the last call.
    pub fn errors(&self) -> Result<Vec<String>> {
        let entries = self.call("/se/log", Some(json!({"type": "browser"})))?;
        Ok(entries.as_array().into_iter().flatten().map(|entry| entry["message"].to_string()).collect())
    }

    pub fn screenshot(&self, png: &Path) -> Result<()> {
        let encoded = self.folder.path().join("screenshot");
        files::write(&encoded, self.call("/screenshot", None)?.as_str().context("no picture")?)?;
        files::write(png, tethered("base64").arg("-d").arg(encoded).output()?.stdout)
    }
}
