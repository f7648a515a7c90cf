//! IPMI 2.0 over the network, through ipmitool.

use std::{io, process::Command, time::Duration};

use async_trait::async_trait;
use muster_core::power::{Boot, BootDevice, Button, FaultKind, Reading};

use super::{Driver, Fault, Target};
use crate::{
    config::{BmcLogin, BootMode, Ipmi},
    program,
};

const TIMEOUT: Duration = Duration::from_secs(40);
/// Left to itself, ipmitool may take minutes to agree on one.
const CIPHER_SUITES: [u8; 2] = [17, 3];
const SET_BOOT_OPTION: [&str; 3] = ["raw", "0x00", "0x08"];
/// Without this, the boot device is forgotten unless the machine starts within a minute.
const STOP_THE_TIMER: [&str; 2] = ["0x03", "0x08"];
const GET_DEVICE_ID: [&str; 3] = ["raw", "0x06", "0x01"];
/// Its numbers at IANA, 10876 and 47488, as Get Device ID gives them.
const SUPERMICRO: [[&str; 3]; 2] = [["7c", "2a", "00"], ["80", "b9", "00"]];
const NO_SESSION: &str = "Unable to establish IPMI";
/// What `-v` adds to every run.
const CHATTER: [&str; 7] = [
    "Loading IANA",
    "IANA PEN",
    "Running Get",
    "Invalid completion code received",
    "Discovered IPMB",
    "RAW RE",
    NO_SESSION,
];

pub struct Ipmitool {
    settings: Ipmi,
    login: Option<BmcLogin>,
    boot_mode: BootMode,
    /// The one that worked last.
    cipher_suite: Option<u8>,
}

pub(super) enum Failure {
    /// No password has been tried yet.
    Negotiation(Fault),
    Other(Fault),
}

impl Ipmitool {
    pub fn new(target: &Target, settings: &Ipmi) -> Self {
        let boot_mode = settings.boot_mode.or(target.boot_mode).unwrap_or(BootMode::Uefi);
        Self { settings: settings.clone(), login: target.bmc.login.clone(), boot_mode, cipher_suite: None }
    }

    async fn run(&mut self, words: &[&str]) -> Result<String, Fault> {
        let mut suites = self.settings.cipher_suite.map_or(CIPHER_SUITES.to_vec(), |suite| vec![suite]);
        suites.sort_by_key(|suite| Some(*suite) != self.cipher_suite);
        let mut refusals = Vec::new();
        for suite in suites {
            match self.run_with(suite, words).await {
                Ok(answer) => {
                    self.cipher_suite = Some(suite);
                    return Ok(answer);
                }
                Err(Failure::Negotiation(fault)) => refusals.push(format!("{suite}: {fault}")),
                Err(Failure::Other(fault)) => return Err(fault),
            }
        }
        let (host, refusals) = (&self.settings.host, refusals.join("; "));
        Err(Fault::failed(format!(
            "{host} opens no session with cipher suite {refusals}; set `cipher_suite` to one of its own"
        )))
    }

    async fn run_with(&self, suite: u8, words: &[&str]) -> Result<String, Failure> {
        let Ipmi { host, privilege, .. } = &self.settings;
        let mut command = Command::new("ipmitool");
        // Only `-v` tells a wrong password from other trouble.
        command.args(["-v", "-I", "lanplus", "-N", "2", "-R", "2", "-L", privilege, "-C", &suite.to_string()]);
        command.args(["-H", host.host(), "-p", &host.port().to_string()]).env("LC_ALL", "C");
        if let Some(login) = &self.login {
            command.args(["-U", &login.username, "-E"]).env("IPMITOOL_PASSWORD", login.password.expose());
        }
        command.args(words);
        let ended = program::ask(command, TIMEOUT).await.map_err(|error| {
            Failure::Other(match error.kind() {
                io::ErrorKind::NotFound => {
                    Fault::misconfigured("ipmitool is missing; install the package of that name")
                }
                _ => Fault::failed(format!("cannot run ipmitool: {error}")),
            })
        })?;
        match ended.status {
            Some(status) if status.success() => Ok(ended.answer),
            Some(_) => Err(failure(&host.to_string(), &ended.tail)),
            None => Err(Failure::Negotiation(Fault::unreachable(format!("no answer in {TIMEOUT:?}")))),
        }
    }

    async fn is_supermicro(&mut self) -> Result<bool, Fault> {
        let device = self.run(&GET_DEVICE_ID).await?;
        let bytes: Vec<&str> = device.split_whitespace().collect();
        Ok(SUPERMICRO.iter().any(|maker| bytes.get(6..9) == Some(maker)))
    }
}

pub(super) fn failure(host: &str, said: &str) -> Failure {
    let has = |texts: &[&str]| texts.iter().any(|text| said.contains(text));
    let is_cause = |line: &&str| !line.is_empty() && !CHATTER.iter().any(|chatter| line.contains(chatter));
    let cause = said.lines().map(|line| line.trim_matches([' ', '>'])).rfind(is_cause).unwrap_or("no answer");
    Failure::Other(match () {
        () if has(&[
            "RAKP 2 HMAC is invalid",
            "unauthorized name",
            "invalid name length",
            "invalid integrity check value",
        ]) =>
        {
            Fault::login_refused(format!("{host} refuses the user name or password"))
        }
        () if has(&["insufficient resources", "Node busy", "Out of space", "initialization in progress"]) => {
            Fault::busy(format!("{host} says: {cause}"))
        }
        // A refusal would go on with its completion code.
        () if cause.starts_with("Set Session Privilege Level") && cause.ends_with("failed") => {
            Fault::unreachable(format!("{host} has stopped answering during the login"))
        }
        // Each suite has a highest privilege of its own, which may be none.
        () if has(&["open session response message : invalid role"]) => {
            let hint = "an account that is no administrator needs ?privilegelevel=OPERATOR";
            return Failure::Negotiation(Fault::failed(format!("invalid role ({hint})")));
        }
        () if has(&["unauthorized role", "invalid role", "Privilege Level to", "Insufficient privilege"]) => {
            Fault::misconfigured(format!(
                "{host} says: {cause}; give the account more rights, or end the address with ?privilegelevel=OPERATOR"
            ))
        }
        () if has(&["Get Auth Capabilities error", "Address lookup", "Could not open socket"]) => {
            Fault::unreachable(format!("{host} does not answer; check its address, and that IPMI over LAN is enabled"))
        }
        // Whether the password has counted against the account is not known, so no other suite is tried.
        () if has(&["RAKP"]) => {
            Fault::failed(format!("{host} broke off the login: {cause}; try another `cipher_suite`"))
        }
        () if has(&[NO_SESSION]) => return Failure::Negotiation(Fault::failed(cause)),
        () => Fault::failed(format!("{host} says: {cause}")),
    })
}

/// The first two bytes of the boot flags.
fn boot_flags(boot: Boot, mode: BootMode, is_supermicro: bool) -> [u8; 2] {
    const VALID: u8 = 0x80;
    let lasting = if boot.once { 0 } else { 0x40 };
    let uefi = if mode == BootMode::Uefi { 0x20 } else { 0 };
    let device = match boot.device {
        BootDevice::Network => 0x04,
        BootDevice::Disk if is_supermicro && mode == BootMode::Uefi => 0x24,
        BootDevice::Disk => 0x08,
    };
    [VALID | lasting | uefi, device]
}

#[async_trait]
impl Driver for Ipmitool {
    async fn state(&mut self) -> Result<Reading, Fault> {
        let answer = self.run(&["chassis", "power", "status"]).await?;
        match answer.lines().find_map(|line| line.trim().strip_prefix("Chassis Power is ")) {
            Some("on") => Ok(Reading::On),
            Some("off") => Ok(Reading::Off),
            _ => Err(Fault::failed(format!("ipmitool's answer is not understood: {answer}"))),
        }
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        let word = match button {
            Button::On => "on",
            Button::Off => "off",
            Button::Shutdown => "soft",
        };
        self.run(&["chassis", "power", word]).await.map(drop)
    }

    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        let is_supermicro = boot.device == BootDevice::Disk && self.is_supermicro().await?;
        match self.run(&[&SET_BOOT_OPTION[..], &STOP_THE_TIMER].concat()).await {
            // OpenBMC may refuse this. The machine is switched on in time all the same.
            Err(refusal) if refusal.kind == FaultKind::Failed => {}
            other => drop(other?),
        }
        let [flags, device] = boot_flags(boot, self.boot_mode, is_supermicro).map(|byte| format!("{byte:#04x}"));
        self.run(&[&SET_BOOT_OPTION[..], &["0x05", &flags, &device, "0x00", "0x00", "0x00"]].concat()).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refused_privilege_is_a_fault_that_lasts() {
        let kind = |said: &str| match failure("bmc", &format!("{said}\nError: {NO_SESSION} v2 / RMCP+ session\n")) {
            Failure::Other(fault) => Some(fault.kind),
            Failure::Negotiation(_) => None,
        };
        let raising = |end| kind(&format!("Set Session Privilege Level to ADMINISTRATOR failed{end}"));
        assert_eq!(raising(": Unknown (0x80)"), Some(FaultKind::Misconfigured));
        assert_eq!(raising(": Node busy"), Some(FaultKind::Busy));
        assert_eq!(raising(""), Some(FaultKind::Unreachable));
        assert_eq!(kind("Error in open session response message : invalid role\n"), None, "the next suite is tried");
    }

    #[test]
    fn uefi_has_a_bit_of_its_own_and_supermicro_another_disk() {
        let flags = |device, once, mode, is_supermicro| boot_flags(Boot { device, once }, mode, is_supermicro);
        assert_eq!(flags(BootDevice::Network, true, BootMode::Uefi, true), [0xa0, 0x04]);
        assert_eq!(flags(BootDevice::Network, true, BootMode::Bios, false), [0x80, 0x04]);
        assert_eq!(flags(BootDevice::Disk, false, BootMode::Uefi, false), [0xe0, 0x08]);
        assert_eq!(flags(BootDevice::Disk, false, BootMode::Uefi, true), [0xe0, 0x24]);
        assert_eq!(flags(BootDevice::Disk, false, BootMode::Bios, true), [0xc0, 0x08]);
    }
}
