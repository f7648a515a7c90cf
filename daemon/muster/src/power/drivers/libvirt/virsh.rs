//! Running virsh, and telling its failures apart.

use std::{
    io::{self, Seek, Write},
    process::{Command, Stdio},
    time::Duration,
};

use crate::{power::Fault, program};

const TIMEOUT: Duration = Duration::from_mins(1);

pub struct Virsh {
    uri: String,
}

impl Virsh {
    pub fn new(uri: &str) -> Self {
        // Without a terminal, ssh would try empty passwords.
        let addition = match uri {
            _ if !uri.starts_with("qemu+ssh:") || uri.contains("no_tty=") => "",
            _ if uri.contains('?') => "&no_tty=1",
            _ => "?no_tty=1",
        };
        Self { uri: format!("{uri}{addition}") }
    }

    /// Users' text must come as `--option=TEXT`, which virsh cannot take for another option.
    pub async fn run(&self, arguments: &[&str]) -> Result<String, Fault> {
        self.run_with(arguments, Stdio::null()).await
    }

    pub async fn lines(&self, arguments: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(self.run(arguments).await?.lines().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect())
    }

    /// `verb` is `define` or `net-define`. The file has no name, since a domain's XML may hold passwords.
    pub async fn define(&self, verb: &str, xml: &str) -> Result<(), Fault> {
        let written = tempfile::tempfile().and_then(|mut file| {
            file.write_all(xml.as_bytes())?;
            file.rewind().map(|()| file)
        });
        let file = written.map_err(|error| Fault::failed(format!("cannot write a temporary file: {error}")))?;
        self.run_with(&[verb, "--file=/dev/stdin"], file.into()).await.map(drop)
    }

    async fn run_with(&self, arguments: &[&str], input: Stdio) -> Result<String, Fault> {
        let mut command = Command::new("virsh");
        command.env("LC_ALL", "C").env_remove("LANGUAGE").args(["--quiet", "--connect", &self.uri]).args(arguments);
        let ended = program::ask_about(command, input, TIMEOUT).await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Fault::misconfigured("virsh is not installed; install libvirt-client, or on Debian libvirt-clients")
            }
            _ => Fault::misconfigured(format!("cannot run virsh: {error}")),
        })?;
        match ended.status {
            Some(status) if status.success() => Ok(ended.answer),
            Some(_) => Err(fault(&self.uri, &ended.tail)),
            None => Err(Fault::unreachable(format!("{} has not answered in {TIMEOUT:?}", self.uri))),
        }
    }
}

fn fault(uri: &str, complaint: &str) -> Fault {
    // Lines of libvirt's log come first.
    let lines = complaint.lines().skip_while(|line| complaint.contains("error: ") && !line.starts_with("error: "));
    let lines: Vec<_> = lines.map(|line| line.trim_start_matches("error: ").trim()).collect();
    let said = lines.join(": ");
    let mentions = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    let Some(why) = said.strip_prefix("failed to connect to the hypervisor: ") else {
        let is_busy = mentions(&["cannot acquire state change lock", "asynchronous jobs running"]);
        let said = format!("libvirt: {}", said.trim_end_matches([':', ' ']));
        return if is_busy { Fault::busy(said) } else { Fault::failed(said) };
    };
    let cause = format!("cannot connect to {uri}: {}", why.trim_end_matches([':', ' ']));
    if mentions(&["Host key verification failed"]) {
        Fault::untrusted(format!("{cause}; add the host's key to .ssh/known_hosts in the home of muster's user"))
    } else if mentions(&["Permission denied ("]) {
        Fault::misconfigured(format!("{cause}; give muster's user an SSH key that this host accepts"))
    } else if mentions(&["Permission denied", "polkit", "authentication failed", "access denied"]) {
        let mend = match uri.starts_with("qemu+ssh:") {
            true => "add that user to the group libvirt there",
            false => "run `usermod -aG libvirt muster`, and restart muster",
        };
        Fault::misconfigured(format!("{cause}; {mend}"))
    } else if mentions(&["Cannot find '", "unexpected QEMU URI path", "transport in URL not recognised"]) {
        Fault::misconfigured(cause)
    } else {
        Fault::unreachable(cause)
    }
}

#[cfg(test)]
mod tests {
    use muster_core::power::FaultKind;

    use super::*;

    #[test]
    fn ssh_is_never_left_to_ask_for_a_password() {
        let uri = |written| Virsh::new(written).uri;
        assert_eq!(uri("qemu+ssh://ops@kvm1/system"), "qemu+ssh://ops@kvm1/system?no_tty=1");
        assert_eq!(uri("qemu+ssh://kvm1/system?keyfile=/k"), "qemu+ssh://kvm1/system?keyfile=/k&no_tty=1");
        assert_eq!(uri("qemu:///system"), "qemu:///system");
    }

    #[test]
    fn only_a_failure_that_may_pass_is_tried_again() {
        let kind = |why: &str| {
            let complaint =
                format!("12:00: info : hostname: a\nerror: failed to connect to the hypervisor\nerror: {why}\n");
            fault("qemu:///system", &complaint).kind
        };
        assert_eq!(kind("authentication unavailable: no polkit agent available"), FaultKind::Misconfigured);
        assert_eq!(
            kind("Cannot recv data: Warning: added\nops@a: Permission denied (publickey)."),
            FaultKind::Misconfigured
        );
        assert_eq!(kind("Cannot recv data: Host key verification failed."), FaultKind::Untrusted);
        assert_eq!(kind("Cannot recv data: ssh: connect to host a port 22: No route to host"), FaultKind::Unreachable);
        let busy =
            "error: Failed to start domain 'a'\nerror: Timed out during operation: cannot acquire state change lock";
        assert_eq!(fault("qemu:///system", busy).kind, FaultKind::Busy);
    }
}
