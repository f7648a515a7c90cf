//! `serial_console`.

use crate::config::{problem::Checked, value::Value};

const DEFAULT_BAUD: u32 = 115_200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SerialConsole {
    /// Such as `ttyS0`.
    pub device: String,
    pub baud: u32,
}

impl SerialConsole {
    /// The screen stays a console. The last one named is where installers and systemd write.
    pub fn kernel_args(&self) -> [String; 2] {
        ["console=tty0".to_owned(), format!("console={},{}n8", self.device, self.baud)]
    }
}

pub(super) fn read(value: Value) -> Checked<Option<SerialConsole>> {
    if let Some(wanted) = value.node.as_bool() {
        return Ok(wanted.then(|| SerialConsole { device: "ttyS0".to_owned(), baud: DEFAULT_BAUD }));
    }
    let text = value.text()?;
    let bare = text.trim_start_matches("console=").trim_start_matches("/dev/").trim_end_matches("n8");
    let (device, baud) = match bare.split_once(',') {
        Some((device, baud)) => (device.trim(), baud.trim().parse().ok().filter(|baud| *baud >= 300)),
        None => (bare, Some(DEFAULT_BAUD)),
    };
    let is_device = ["tty", "hvc"].iter().any(|kind| device.starts_with(kind))
        && device.ends_with(|c: char| c.is_ascii_digit())
        && device.bytes().all(|b| b.is_ascii_alphanumeric());
    match baud.filter(|_| is_device) {
        Some(baud) => Ok(Some(SerialConsole { device: device.to_owned(), baud })),
        None => {
            Err(value.refuse(format!("{text:?} is not a serial console"), "write it as in \"ttyS1,115200\", or true"))
        }
    }
}
