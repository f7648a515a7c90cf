//! Values of one line, and small files.

use std::{fmt, str::FromStr};

use muster_core::{
    cluster::{HostPort, MarkKey, Taint},
    dhcp::ClientId,
    digest::Sha256,
    disk::SizeRange,
    facts::InstallId,
    lifecycle::State,
    mac::MacAddr,
    name::{Domain, ImageName, MachineName},
    text::{log_tail, printable, version_numbers},
};

use super::{Parser, assert_one_line, lossy, seeds};
use crate::{boot_files::Name, kubeconfig, render::BootFile};

pub const SMALL_VALUE: Parser = Parser {
    name: "small-value",
    check: |input| {
        let text = &lossy(input);
        let host = HostPort::parse(text, 22);
        host.iter().for_each(|host| assert_eq!(HostPort::parse(&host.to_string(), 1).as_ref(), Some(host)));
        let accepted = [
            host.is_some(),
            text.parse::<Taint>().map(|taint| assert_one_line(taint.identity())).is_ok(),
            comes_back::<MacAddr>(text),
            comes_back::<ClientId>(text),
            comes_back::<Sha256>(text),
            comes_back::<InstallId>(text),
            comes_back::<SizeRange>(text),
            comes_back::<MachineName>(text),
            comes_back::<ImageName>(text),
            comes_back::<Domain>(text),
            comes_back::<MarkKey>(text),
            comes_back::<State>(text),
            comes_back::<BootFile>(text),
        ];
        accepted.contains(&true)
    },
    seeds: || {
        seeds(&[
            "52:54:0:a:bc:de",
            "5254.000a.bcde",
            "id-ff0001",
            &format!("sha256:{}", "ab".repeat(32)),
            &"0f".repeat(16),
            ">= 1.5TiB",
            "500GB - 1TB",
            "Node-1.lab.example",
            "[fd00::1]:6443",
            "a.io/b=c:NoExecute",
            "awaiting-install",
            "initrd1",
        ])
    },
};

fn comes_back<T: FromStr + fmt::Display + fmt::Debug + PartialEq>(text: &str) -> bool {
    let Ok(value) = text.parse::<T>() else { return false };
    assert_eq!(value.to_string().parse::<T>().ok(), Some(value));
    true
}

pub const FOREIGN_TEXT: Parser = Parser {
    name: "foreign-text",
    check: |input| {
        let text = lossy(input);
        let shown = printable(&text, 20);
        assert!(shown.len() <= 20 * r"\u{10ffff}".len() + '…'.len_utf8());
        assert_eq!(printable(&shown, usize::MAX), shown);
        assert_one_line(shown + &log_tail(&text).concat());
        !version_numbers(&text).is_empty()
    },
    seeds: || seeds(&["v1.34.2\r\n\x1b[2Jé\u{202e}\n\nend"]),
};

pub const BOOT_FILE_NAME: Parser = Parser {
    name: "boot-file-name",
    check: |input| {
        let path = lossy(input);
        match Name::parse(&path) {
            Name::Optional(shown) | Name::Unknown(shown) => {
                assert_one_line(shown);
                false
            }
            known => {
                assert!(!path.split(['/', '\\']).any(|part| part == ".."));
                assert_eq!(Name::parse(&format!("/{}", path.replace('/', "\\"))), known);
                true
            }
        }
    },
    seeds: || {
        seeds(&[
            "/_/ipxe/a/grubx64.efi",
            r"\a\grub.cfg",
            "_/boot.ipxe",
            "_/boot/aarch64/node.grub",
            "_/ramdisk/x86_64/initrd0",
            "_/machines/node/boot/kernel",
            "_/machines/node/boot/shim",
        ])
    },
};

pub const KUBECONFIG: Parser = Parser {
    name: "kubeconfig",
    check: |input| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, input).unwrap();
        kubeconfig::read(file.path()).inspect_err(|cause| assert!(!cause.contains("secret"), "{cause}")).is_ok()
    },
    seeds: || seeds(&["current-context: a\nusers:\n- name: a\n  user: {token: secret, client-key: a.pem}\n"]),
};
