//! Webhooks.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, skip_unless_enabled, wait_for};
use serde_json::{Value, json};

use crate::rig::{Host, PATIENCE, Rig};

const HOOKS: &str = r#"
[webhook.chat]
url = "http://127.0.0.1:9001/hooks/hidden-path"
states = ["installing", "failed"]
machines = "ow*"
secret = "shared"

[webhook.other]
url = "http://127.0.0.1:9002/"
states = "failed"
"#;

struct Receiver(TcpListener);

struct Delivery {
    stream: TcpStream,
    head: String,
    body: String,
}

impl Receiver {
    fn new(rig: &Rig, port: u16) -> Result<Self> {
        let listener = rig.controller.run(|| Ok(TcpListener::bind(("127.0.0.1", port))?))?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    /// It is not answered yet.
    fn next(&self) -> Result<Delivery> {
        let (stream, _) = wait_for("a delivery", PATIENCE, || Ok(self.0.accept().ok()))?;
        let (mut reader, mut head, mut body) = (BufReader::new(&stream), String::new(), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).context("no length")?;
        reader.take(length.parse()?).read_to_string(&mut body)?;
        Ok(Delivery { stream, head, body })
    }
}

impl Delivery {
    fn answer(mut self, status: u16) -> Result<Value> {
        write!(self.stream, "HTTP/1.0 {status} So\r\nContent-Length: 0\r\n\r\n")?;
        Ok(self.body.parse()?)
    }
}

#[test]
fn chosen_changes_arrive_in_order_through_silence_errors_and_a_crash_and_hold_nothing_up() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::with(HOOKS)?;
    let (chat, other) = (Receiver::new(&rig, 9001)?, Receiver::new(&rig, 9002)?);
    let token = rig.own.netboot()?;
    rig.own.stage(&token, "install-start")?;
    let unanswered = chat.next()?;
    rig.node.post(&rig.node.netboot()?, &json!({"stage": "failed"}))?;
    rig.own.post(&token, &json!({"stage": "failed", "detail": "<!channel> @all"}))?;
    assert_eq!(
        [other.next()?.answer(404)?["machine"].take(), other.next()?.answer(204)?["machine"].take()],
        ["node", "own"]
    );
    rig.daemon.wait_for_log("node: webhook other is not told that it is failed: http://127.0.0.1:9002 answers 404")?;

    let mut openssl = rig.controller.command("openssl");
    let sum =
        openssl.args(["dgst", "-sha256", "-hmac", "shared", "-r", &rig.write("body", &unanswered.body)?]).checked()?;
    assert!(
        unanswered.head.contains(&format!("x-muster-signature-256: sha256={}\r\n", &sum[..64])),
        "{}",
        unanswered.head
    );

    rig.restart()?;
    let first = chat.next()?.answer(503)?;
    assert_eq!(first, unanswered.body.parse::<Value>()?);
    assert_eq!([&first["machine"], &first["previous"], &first["state"]], ["own", "booting", "installing"]);
    assert_eq!(chat.next()?.answer(200)?, first);
    let failure = chat.next()?.answer(200)?;
    let (status, text) = (failure["status"].to_string(), failure["text"].to_string());
    assert!(status.contains("<!channel> @all") && !text.contains("<!") && !text.contains("@all"), "{failure}");
    rig.daemon.wait_for_log("webhook chat works again")?;
    assert!(!rig.daemon.log()?.contains("hidden-path"));
    Ok(())
}

#[test]
fn a_new_webhook_hears_nothing_old_and_a_dead_one_is_given_up() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::with(
        "[webhook.dead]\nurl = 'http://127.0.0.1:9003/hidden-path'\nstates = 'failed'\ngive_up_after = '1s'\n",
    )?;
    rig.own.post(&rig.own.netboot()?, &json!({"stage": "failed"}))?;
    rig.daemon
        .wait_for_log("own: webhook dead is not told that it is failed: http://127.0.0.1:9003 cannot be reached")?;
    assert!(!rig.daemon.log()?.contains("hidden-path"));

    let new = Receiver::new(&rig, 9002)?;
    rig.edit(
        "[webhook.dead]",
        "[webhook.new]\nurl = 'http://127.0.0.1:9002/'\nstates = ['faild', 'discovered']\n[webhook.dead]",
    )?;
    assert!(rig.refusal(&["reload"])?.contains("did you mean `failed`"));
    rig.edit("faild", "failed")?;
    rig.edit("dhcp = ", "discovery = true\ndhcp = ")?;
    rig.daemon.cli(&["reload"])?;
    rig.supply_ramdisk()?;
    let stranger = Host::new(&rig.controller, "52-54-00-00-00-03", 3)?;
    stranger.ssh_ready(&stranger.netboot()?, "blank", &[])?;
    let told = new.next()?.answer(200)?;
    assert_eq!(
        [&told["machine"], &told["state"], &told["previous"]],
        [&json!("52-54-00-00-00-03"), &json!("discovered"), &json!(null)]
    );
    Ok(())
}
