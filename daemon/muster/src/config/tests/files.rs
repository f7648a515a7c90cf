//! Which files are read, and in which encodings.

use std::{fmt::Write, path::Path, sync::Arc};

use super::{Folder, LAB, machine, utf16};
use crate::config::{Server, load, locate};

#[test]
fn ordinary_variants_give_the_same_configuration() {
    let folder = Folder::with_main(LAB);
    let summary = || {
        let config = folder.load().unwrap();
        format!("{:?}", (config.server, config.networks, config.images, config.clusters, config.machines))
    };
    let expected = summary();
    let crlf = LAB.replace('\n', "\r\n");
    let macs = ["52-54-00-AB-00-01", "5254.00ab.0001", "525400AB0001", " 52:54:0:ab:0:1 "];
    let respelt = [
        format!("\u{feff}{crlf}"),
        LAB.replace("first", "First").replace("\"node\"", "\"NODE\""),
        LAB.replace("100-10", "100 – 10").replace("0.0/24", "0.2/255.255.255.0"),
        LAB.replace("\"quiet\"", "[\" quiet \"]").replace("\"./initrd\"", "[\"initrd\"]"),
    ];
    let texts = macs.map(|mac| LAB.replace("52:54:00:ab:00:01", mac)).into_iter().chain(respelt);
    for variant in texts.map(String::into_bytes).chain([utf16(&crlf, u16::to_le_bytes), utf16(LAB, u16::to_be_bytes)]) {
        folder.write("muster.toml", variant);
        assert_eq!(summary(), expected);
    }
}

#[test]
fn other_encodings_are_refused_once() {
    Folder::lab_and(b"[image.i]\r\nkernel = 'k'\r\n# caf\xe9\r\n")
        .refused(1, &["more.toml:3:", "save the file as UTF-8"]);
    let folder = Folder::lab_and("[machine.m]\nmac = '525400000002'\nprofile = 'node'");
    folder.write("muster.toml", &utf16(LAB, u16::to_le_bytes)[2..]).refused(1, &["UTF-8"]);
}

#[test]
fn backups_and_dot_files_are_passed_over() {
    let folder = Folder::with_main(LAB);
    for name in [".a.toml", "#a.toml", "a.toml~", "a.toml.bak", "a.toml.rpmsave", "README"] {
        folder.write(&format!("conf.d/{name}"), "not TOML");
    }
    folder.load().unwrap();
}

#[test]
fn the_state_folder_adds_machines_only() {
    let folder = Folder::with_main(LAB);
    folder.write("state/machines.d/m.toml", "[machine.m]\nmac = '525400000002'\nprofile = 'node'");
    assert!(machine(&folder.load().unwrap(), "m").profile.is_some());
    folder.write("state/machines.d/n.toml", "[server]\nhttp_port = 1").refused(1, &["n.toml:1:", "does not belong"]);
}

#[test]
fn a_file_that_cannot_be_read_makes_no_name_unknown() {
    let folder = Folder::lab_and("[machine.m]\nmac = '525400000002'\nprofile = 'node'");
    std::fs::remove_file(folder.path("muster.toml")).unwrap();
    folder.refused(1, &["cannot read", "muster.toml", "--config"]);
}

#[test]
fn the_socket_is_found_while_the_rest_is_broken() {
    let folder = Folder::with_main("[machine.m\n[server]\nsocket = 'api.sock'\n[profile.p]\nssh_keys = 'absent'");
    folder.write("conf.d/half.toml", "[machine.n]\nmac = \"52:");
    assert_eq!(locate(&folder.path("muster.toml")).unwrap().socket, folder.path("api.sock"));
    assert_eq!(locate(&folder.path("absent.toml")).unwrap().socket, Server::default().socket);
}

#[test]
fn a_broken_server_table_is_not_taken_for_the_defaults() {
    for text in ["[server]\nsocket = api.sock", "[server]\nsoket = 'a'", "[server\nsocket = 'a'", "server = 1"] {
        assert_eq!(locate(&Folder::with_main(text).path("muster.toml")).unwrap_err().len(), 1, "{text}");
    }
}

#[test]
fn ten_thousand_machines_share_their_profile() {
    let mut text = String::new();
    for number in 0..10_000 {
        writeln!(text, "[machine.m{number}]\nmac = '02000000{number:04x}'\nprofile = 'node'").unwrap();
    }
    let config = Folder::lab_and(text).load().unwrap();
    assert_eq!(config.machines_by_mac.len(), 10_001);
    let profile = |name| machine(&config, name).profile.clone().unwrap();
    assert!(Arc::ptr_eq(&profile("first"), &profile("m9999")));
}

#[test]
fn the_documented_examples_load() {
    let page = include_str!("../../../../../docs/configuration.md");
    let examples: Vec<_> = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!examples.is_empty());
    let folder = Folder::with_main("");
    folder.write("keys/ops.pub", super::KEY);
    for (number, example) in examples.iter().enumerate() {
        let name = if number == 0 { "muster.toml".to_owned() } else { format!("conf.d/{number}.toml") };
        folder.write(&name, example).load().unwrap();
    }
}

#[test]
fn the_packaged_file_serves_nothing_until_its_example_is_uncommented() {
    let packaged = include_str!("../../../../../packaging/muster.toml");
    let folder = Folder::with_main(packaged);
    assert!(folder.load().unwrap().networks.is_empty());

    let lines = packaged.lines().filter(|line| !line.starts_with("# ")).map(|line| line.trim_start_matches('#'));
    folder.write("muster.toml", lines.collect::<Vec<_>>().join("\n")).write("ops.pub", super::KEY);
    assert_eq!(folder.load().unwrap().machines.len(), 1);
}

#[test]
fn a_folder_is_not_a_configuration() {
    assert!(load(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap_err().to_string().contains("cannot read"));
}
