//! The little of QEMU's machine protocol (QMP) that the lab needs.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Value, json};

pub(super) struct Monitor {
    stream: BufReader<UnixStream>,
}

impl Monitor {
    pub(super) fn connect(socket: &Path) -> Result<Self> {
        let stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(super::QEMU_TIMEOUT))?;
        let mut monitor = Self { stream: BufReader::new(stream) };
        monitor.execute("qmp_capabilities")?;
        Ok(monitor)
    }

    pub(super) fn execute(&mut self, command: &str) -> Result<()> {
        self.execute_with(command, json!({}))
    }

    pub(super) fn execute_with(&mut self, command: &str, arguments: Value) -> Result<()> {
        let request = format!("{}\n", json!({ "execute": command, "arguments": arguments }));
        self.stream.get_mut().write_all(request.as_bytes())?;
        // The greeting and events come on the same stream as the answer.
        for line in (&mut self.stream).lines() {
            let message: Value = serde_json::from_str(&line?)?;
            if let Some(error) = message.get("error") {
                bail!("QEMU refused {command}: {error}");
            }
            if message.get("return").is_some() {
                return Ok(());
            }
        }
        bail!("QEMU closed its monitor before it answered {command}")
    }
}
