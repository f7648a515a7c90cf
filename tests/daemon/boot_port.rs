//! Files and scripts.

use std::io::{Read, Write};

use anyhow::Result;
use muster_lab::{skip_unless_enabled, wait_until};

use crate::rig::{KERNEL, PATIENCE, Rig};

const KERNEL_PATH: &str = "/_/machines/own/boot/kernel";

#[test]
fn files_of_many_parts_ranges_and_texts_follow_each_other_on_one_connection() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let kernel: String = (0..700_000).map(|number| format!("{number:07} ")).collect();
    rig.write("kernel", &kernel)?;
    let get = |method: &str, header: &str| {
        format!("{method} /_/machines/own/boot/kernel HTTP/1.1\r\nHost: a\r\n{header}\r\n")
    };
    let key = "GET /_/ssh-key.pub HTTP/1.1\r\nHost: a\r\n\r\n".to_owned();
    let requests = [
        get("HEAD", ""),
        get("GET", "Range: bytes=5-20\r\n"),
        key,
        get("GET", ""),
        get("GET", "Range: bytes=3000001-\r\nConnection: close\r\n"),
    ];
    let answers = rig.own.exchange(requests.concat().as_bytes())?;
    let bodies = Vec::from_iter(answers.split("HTTP/1.1 ").filter_map(|answer| Some(answer.split_once("\r\n\r\n")?.1)));
    assert!(bodies.len() == 5 && bodies[2].starts_with("ssh-ed25519"));
    assert!([bodies[0], bodies[1], bodies[3], bodies[4]] == ["", &kernel[5..21], &kernel, &kernel[3_000_001..]]);
    Ok(())
}

#[test]
fn head_then_get_work_on_one_connection_with_title_case_lengths() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let requests = format!(
        "HEAD {KERNEL_PATH} HTTP/1.1\r\nHost: m\r\n\r\nGET /{KERNEL_PATH} HTTP/1.1\r\nHost: m\r\nConnection: close\r\n\r\n"
    );
    let answers = rig.own.exchange(requests.as_bytes())?;
    assert_eq!(answers.matches("HTTP/1.1 200 OK").count(), 2, "{answers}");
    assert_eq!(answers.matches("\r\nContent-Length: 10\r\n").count(), 2, "{answers}");
    assert_eq!(answers.matches(std::str::from_utf8(KERNEL)?).count(), 1, "{answers}");
    Ok(())
}

#[test]
fn loaders_and_generated_files_come_whole_with_an_exact_type_and_probes_fail_at_once() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    for path in ["/_/ipxe/snponly.efi", "/_/ipxe/own/grub.cfg", "/_/boot/own.grub", "/_/boot.ipxe"] {
        let [head, get] = ["HEAD", "GET"].map(|method| rig.own.request(method, path, &[], "").unwrap());
        let length = |head: &str| head.lines().filter(|line| line.starts_with("Content-Length: ")).collect::<String>();
        assert_eq!((head.status, get.status, length(&head.head)), (200, 200, length(&get.head)), "{path}");
        assert!(get.head.matches("Content-Length: ").count() == 1 && !get.head.contains("Encoding"), "{}", get.head);
        assert_eq!(get.head.contains("\r\nContent-Type: application/efi\r\n"), path.ends_with(".efi"));
    }
    for path in ["/autoexec.ipxe", "/_/ipxe/autoexec.ipxe", "/_/ipxe/own/revocations.efi"] {
        assert_eq!(rig.own.get(path)?.status, 404, "{path}");
    }
    Ok(())
}

#[test]
fn ranges_resume_a_download() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    for (range, status, content_range, body) in [
        ("4-", 206, "bytes 4-9/10", "456789"),
        ("2-3", 206, "bytes 2-3/10", "23"),
        ("8-18446744073709551615", 206, "bytes 8-9/10", "89"),
        ("-3", 206, "bytes 7-9/10", "789"),
        ("10-", 416, "bytes */10", ""),
    ] {
        let answer = rig.own.request("GET", KERNEL_PATH, &[&format!("Range: bytes={range}")], "")?;
        assert_eq!((answer.status, answer.body.as_str()), (status, body), "{range}");
        assert!(answer.head.contains(&format!("Content-Range: {content_range}\r\n")), "{}", answer.head);
    }
    Ok(())
}

#[test]
fn the_etag_outlives_a_restart_but_not_a_new_file() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let head = rig.own.get(KERNEL_PATH)?.head;
    let etag = head.lines().find_map(|line| line.strip_prefix("Etag: ")).unwrap();
    rig.restart()?;
    let status = |header: &str| {
        rig.own.request("GET", KERNEL_PATH, &[&format!("{header}: {etag}"), "Range: bytes=1-"], "").unwrap().status
    };
    assert_eq!(["If-None-Match", "If-Match", "If-Range"].map(status), [304, 206, 206]);
    std::fs::write(rig.path("kernel"), "another kernel")?;
    assert_eq!(["If-None-Match", "If-Match", "If-Range"].map(status), [206, 412, 200]);
    Ok(())
}

#[test]
fn nothing_outside_the_store_is_served() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    for path in [
        "/_/images/../../muster.db",
        "/_/images/..%2f..%2fmuster.db",
        "/_/ipxe/..%2fssh%2fid_ed25519",
        "/_/machines/own/boot/..%2f..%2fmuster.toml",
        "/_/machines/own/boot/initrd0",
        "/muster.toml",
        "/v1/machines",
    ] {
        assert_eq!(rig.own.get(path)?.status, 404, "{path}");
    }
    Ok(())
}

#[test]
fn scripts_and_documents_go_only_to_the_machines_own_address() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    assert_eq!(rig.own.get("/_/boot/node.ipxe")?.status, 403);
    assert_eq!(rig.node.request("HEAD", "/_/boot/node.ipxe", &[], "")?.status, 200);
    assert_eq!(rig.daemon.state("node")?, "pending", "neither a stranger nor HEAD moves a machine");

    let runtime = format!("/_/machines/node/runtime.sh?token={}", rig.node.netboot()?);
    assert_eq!(rig.own.get(&runtime)?.status, 403);
    assert_eq!(rig.node.get("/_/machines/node/runtime.sh")?.status, 401);
    assert!(rig.node.get(&runtime)?.body.contains(rig.node.get("/_/ssh-key.pub")?.body.trim()));
    Ok(())
}

#[test]
fn a_missing_ramdisk_is_named_with_its_mend() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    rig.node.netboot()?;
    assert_eq!(rig.node.get("/_/machines/node/boot/kernel")?.status, 503);
    rig.wait_for_status("node", "run `muster image ramdisk`")
}

#[test]
fn a_second_daemon_on_one_state_directory_is_refused() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    assert!(rig.refusal(&["serve"])?.contains("another muster is using"));
    assert_eq!(rig.daemon.state("own")?, "pending");
    Ok(())
}

#[test]
fn a_kernel_that_is_asked_for_and_never_read_does_not_count_as_fetched() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    rig.controller.run(|| Ok(std::fs::write("/proc/sys/net/ipv4/tcp_wmem", "4096 16384 65536")?))?;
    rig.write("kernel", vec![7; 1 << 20])?;
    rig.own.netboot()?;
    let mut stream = rig.own.connect(8888)?;
    write!(stream, "GET {KERNEL_PATH} HTTP/1.0\r\n\r\n")?;
    stream.read_exact(&mut [0; 1000])?;
    drop(stream);
    wait_until("its story to say so", PATIENCE, || Ok(rig.daemon.cli(&["explain", "own"])?.contains("stopped")))
}
