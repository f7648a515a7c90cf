//! Checks of the configuration's text, and of the values and files that it names.

mod folders;

use std::time::Duration;

pub use folders::{CLOUDS, WHOLE};
use muster_core::mac::MacAddr;
use russh::keys::PublicKey;
use toml::de::DeTable;
use toml_edit::DocumentMut;

use super::{
    bmc, encoding,
    file::File,
    ignition::IgnitionFile,
    problem::{Checked, Report},
    redact, rewrite, ssh_keys,
    value::Value,
    with_other_cards,
};
use crate::fuzz::{Parser, assert_one_line, lossy, seeds};

pub const ENCODING: Parser = Parser {
    name: "encoding",
    check: |input| {
        let decoded = encoding::decode(input);
        assert!(!decoded.text.contains('\r'));
        assert!(decoded.first_invalid.is_none_or(|at| decoded.text.is_char_boundary(at)));
        if let Ok(text) = str::from_utf8(input) {
            let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
            assert_eq!(encoding::decode(&utf16).text, decoded.text);
        }
        decoded.first_invalid.is_none()
    },
    seeds: || seeds(&["\u{feff}a = 'é'\r\nb\r".as_bytes(), b"\xff\xfea\0\r\0\n\0\x3d\xd8\0\xde"]),
};

pub const REDACTION: Parser = Parser {
    name: "redaction",
    check: |input| {
        let text = lossy(input);
        let shown = redact(&text);
        // An error's place in the text must be its place in what is shown.
        assert!(shown.len() == text.len() && shown.match_indices('\n').eq(text.match_indices('\n')));
        assert!(redact(&format!("{text}\npassword = 'hunter2'")).ends_with("*********"));
        shown != text
    },
    seeds: || {
        seeds(&[
            "url = 'https://user:wörd@mirror.example/os?key=1'",
            "bmc = { \"password\" = 'a' }\n",
            "key = '''-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----'''\n[next]",
        ])
    },
};

pub const MACHINE_EDITS: Parser = Parser {
    name: "machine-edits",
    check: |input| {
        let (text, old, new) = (lossy(input), "a".parse().unwrap(), "b".parse().unwrap());
        let swaps = [(MacAddr::new([2, 0, 0, 0, 0, 1]), MacAddr::new([2, 0, 0, 0, 0, 2]))];
        let recarded = with_other_cards(&text, &old, &swaps).inspect(|edited| {
            assert!(DeTable::parse(edited.trim_start_matches('\u{feff}')).is_ok(), "{edited}");
            assert_eq!(with_other_cards(edited, &old, &swaps), None, "the old card is still there");
        });
        let renamed = rewrite::renamed(&text, &old, &new).inspect(|edited| {
            assert!(rewrite::without(edited, &new).is_some(), "the machine is lost in {edited}");
        });
        if let Some(rest) = rewrite::without(&text, &old) {
            assert!(rest.parse::<DocumentMut>().is_ok(), "{rest}");
        }
        recarded.is_some() && renamed.is_some()
    },
    seeds: || {
        seeds(&[
            "# rack\r\n[machine.A] # é\r\nmac = '02-00-00-00-00-01'\r\n\
             [machine.A.disk]\r\nserial = 'a'\r\n[machine.z]\r\n",
            "machine.a.nics = [{ mac = \"020000000001\" }]\nmachine.z = { mac = 'y' }\n",
        ])
    },
};

pub const BMC_ADDRESS: Parser = Parser {
    name: "bmc-address",
    check: |input| {
        let Some(protocol) = read_value(input, bmc::address::read) else { return false };
        assert!(protocol.url().is_none_or(|url| !crate::images::has_credentials(url)));
        true
    },
    seeds: || {
        seeds(&[
            "redfish+http://bmc:8000/redfish/v1/Systems/1",
            "IDRAC-VirtualMedia://[fd00::1]/redfish/v1/",
            "ipmi://10.0.0.21:6230?privilegelevel=OPERATOR",
            "ironic+http://10.0.0.5:6385",
            "proxmox://pve1",
            "vsphere://vc/sdk",
            "qemu+ssh://root@host/system",
            "wol://192.168.26.255",
            "command:scripts/pdu",
        ])
    },
};

pub const DURATION: Parser = Parser {
    name: "duration",
    check: |input| {
        let allowed = Duration::from_secs(1)..=Duration::from_hours(366 * 24);
        let duration = read_value(input, |value| value.duration(*allowed.start()));
        duration.inspect(|duration| assert!(allowed.contains(duration))).is_some()
    },
    seeds: || seeds(&["90s", "1h 30m", "2weeks 500ms"]),
};

/// As the text of a key in a file.
fn read_value<T>(input: &[u8], read: impl FnOnce(Value) -> Checked<T>) -> Option<T> {
    let text = format!("key = {}", toml::Value::from(&*lossy(input)));
    let (file, report) = (File::new("muster.toml".into(), text, None), Report::default());
    let table = DeTable::parse(&file.text).ok()?.into_inner();
    let outcome = read(Value::all_in(&table, &file, &report)[0]);
    report.conclude(outcome).inspect_err(assert_is_told).ok()
}

fn assert_is_told(problems: &super::Problems) {
    assert!(!problems.is_empty(), "it is refused without a reason");
    assert_one_line(problems.in_one_line());
    assert!(!problems.render(false).contains('\x1b'));
}

pub const IGNITION: Parser = Parser {
    name: "ignition",
    check: |input| {
        let text = lossy(input);
        IgnitionFile::parse(&text).map(|file| assert_eq!(*file.text, *text)).is_ok()
    },
    seeds: || {
        seeds(&[
            r#"{"ignition": {"version": "3.0.0"}}"#,
            r#"{"ignition": {"version": "3.3.0"}, "passwd": {"users": [{"name": "core"}]},
"storage": {"files": [{"path": "/etc/ssh/ssh_host_rsa_key", "mode": 384, "contents": {"source": "data:,a"}}]}}"#,
        ])
    },
};

pub const SSH_KEYS: Parser = Parser {
    name: "ssh-keys",
    check: |input| {
        let Ok(keys) = ssh_keys::parse(&lossy(input)) else { return false };
        for key in keys {
            // It becomes a line of authorized_keys.
            let line = key.to_openssh().unwrap();
            assert_eq!(PublicKey::from_openssh(&line).unwrap().key_data(), key.key_data());
            assert_one_line(line);
        }
        true
    },
    seeds: || seeds(&["# ops\nssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEcyPhcOrCaj6sGullsTg6hDMQxhYmG29EqyPfmE58bs a b\n"]),
};
