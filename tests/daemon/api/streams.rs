//! Server-sent events.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::PathBuf,
};

use anyhow::Result;
use muster_lab::{Process, skip_unless_enabled, wait_for, wait_until};
use serde_json::{Value, json};

use super::Api;
use crate::rig::PATIENCE;

struct Follower(Process, PathBuf);

impl Follower {
    /// Returns once the stream is open.
    fn new(api: &Api, path: &str, header: &str) -> Result<Self> {
        let log = tempfile::NamedTempFile::new_in(api.rig.path(""))?.into_temp_path().keep()?;
        let mut curl = api.curl(&api.reader, &format!("GET {path}"));
        let follower = Self(Process::spawn_logged(curl.args(["-v", "-H", header]), &log)?, log);
        wait_until("the stream", PATIENCE, || Ok(fs::read_to_string(&follower.1)?.contains("text/event-stream")))?;
        Ok(follower)
    }

    /// All so far, once one has `text`.
    fn until(&self, text: &str) -> Result<Vec<Value>> {
        wait_for(text, PATIENCE, || {
            let log = fs::read_to_string(&self.1)?;
            let messages: Vec<Value> =
                log.lines().filter_map(|line| line.strip_prefix("data: ")?.parse().ok()).collect();
            Ok(Some(messages).filter(|messages| json!(messages).to_string().contains(text)))
        })
    }
}

#[test]
fn events_come_as_they_happen_and_go_on_after_the_last_one_seen() -> Result<()> {
    skip_unless_enabled!();
    let api = Api::with("")?;
    let (rig, token) = (&api.rig, api.rig.own.netboot()?);
    let mut new = Follower::new(&api, "/v1/events/stream?machine=own", "Accept: text/event-stream")?;
    rig.node.netboot()?;
    rig.own.post(&token, &json!({"stage": "first", "detail": "a\n\ndata: {\"forged\": 1}"}))?;
    rig.own.stage(&token, "second")?;
    let seen = new.until("second")?;
    assert_eq!(seen, rig.events("own")?[1..]);

    let resumed = Follower::new(&api, "/v1/events/stream?after=0", &format!("Last-Event-ID: {}", seen[0]["id"]))?;
    assert_eq!(resumed.until("second")?, seen[1..]);
    rig.daemon.cli(&["token", "revoke", "screen"])?;
    assert!(new.0.wait(PATIENCE)?.success());
    Ok(())
}

#[test]
fn a_watch_has_all_machines_and_then_only_those_that_change() -> Result<()> {
    skip_unless_enabled!();
    let api = Api::with("")?;
    let watch = Follower::new(&api, "/v1/watch", "Accept: */*")?;
    watch.until("pending")?;
    api.rig.own.netboot()?;
    watch.until("booting")?;
    api.rig.daemon.cli(&["machine", "add", "extra", "--mac", "52:54:00:00:00:09"])?;
    watch.until("extra")?;
    api.rig.daemon.cli(&["machine", "remove", "extra"])?;
    let messages = watch.until(r#""removed":["extra"]"#)?;
    let changed =
        messages.iter().map(|it| Vec::from_iter(it["changed"].as_array().unwrap().iter().map(|it| &it["name"])));
    assert_eq!(json!(Vec::from_iter(changed)), json!([["node", "own"], ["own"], ["extra"], []]));
    Ok(())
}

#[test]
fn streams_are_counted_and_a_closed_one_frees_its_place() -> Result<()> {
    skip_unless_enabled!();
    let api = Api::with("")?;
    let open_with = |token: &str| {
        let mut stream = api.rig.controller.run(|| Ok(TcpStream::connect("127.0.0.1:8890")?))?;
        write!(stream, "GET /v1/events/stream HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n\r\n")?;
        let mut status = String::new();
        BufReader::new(&stream).read_line(&mut status)?;
        Ok::<_, anyhow::Error>((status, stream))
    };
    let open = || open_with(&api.reader);
    let mut streams: Vec<_> = (0..32).map(|_| open()).collect::<Result<_>>()?;
    assert!(streams.iter().all(|(status, _)| status.contains("200")) && open()?.0.contains("429"));
    assert!(open_with(&api.admin)?.0.contains("200"), "one token cannot take them all");
    streams.pop();
    wait_until("a place", PATIENCE, || Ok(open()?.0.contains("200")))
}
