//! The name server, asked by dig and beside dnsmasq.

mod forwarding;
mod names;
mod port;

use std::{fs, net::TcpStream};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Namespace, Peer, Process, wait_until};

use crate::{
    clients::Client,
    site::{PATIENCE, Site},
};

/// Names muster as resolver. Every test says where to forward, so that none uses the host's resolvers.
const LAB: &str = r#"
[network.lab]
interface = "lab0"
range = "10.0.1.100-10.0.1.109"
probe = false
"#;

/// A host on `lab0` with a fixed address, which may be of another subnet, as if behind a router.
fn host(site: &Site, number: u8, address: &str) -> Result<Client> {
    let client = site.plug("lab0", number)?;
    client.namespace.ip(&format!("address add {address}/32 dev eth0"))?;
    client.namespace.ip("route add 10.0.1.0/24 dev eth0")?;
    site.namespace.ip(&format!("route add {address}/32 dev lab0"))?;
    Ok(client)
}

#[derive(Debug)]
struct Reply {
    /// The status and the flags `aa`, `tc` and `ra`, as in "NOERROR aa ra".
    head: String,
    /// Each record as "name type data".
    answer: Vec<String>,
    authority: Vec<String>,
    additional: Vec<String>,
    text: String,
}

impl Reply {
    #[track_caller]
    fn is(&self, head: &str, answer: &[&str]) -> &Self {
        assert!(self.head == head && self.answer == answer, "expected {head} {answer:?}, got\n{}", self.text);
        self
    }

    #[track_caller]
    fn has_soa_of(&self, zone: &str) {
        assert!(matches!(&self.authority[..], [soa] if soa.starts_with(&format!("{zone} SOA "))), "{}", self.text);
    }
}

fn dig(from: &Client, question: &str) -> Result<Reply> {
    dig_at("10.0.1.1", &from.namespace, question)
}

fn dig_at(server: &str, from: &Namespace, question: &str) -> Result<Reply> {
    let mut command = Peer::Dig.command(from)?;
    command.args(["-r", &format!("@{server}"), "+tries=1", "+timeout=20"]).args(question.split_whitespace());
    let text = command.checked()?;
    let between = |start: &str, end: &str| text.split_once(start).and_then(|(_, rest)| rest.split(end).next());
    let status = between("status: ", ",").with_context(|| text.clone())?;
    let flags = between(";; flags:", ";").unwrap_or_default().split(' ').filter(|it| ["aa", "tc", "ra"].contains(it));
    let [answer, authority, additional] = ["ANSWER", "AUTHORITY", "ADDITIONAL"].map(|section| {
        let lines = between(&format!(";; {section} SECTION:\n"), "\n\n").unwrap_or_default().lines();
        let words = lines.map(|line| line.split_whitespace().collect::<Vec<_>>());
        words.map(|words| format!("{} {}", words[0], words[3..].join(" "))).collect()
    });
    let head = [status].into_iter().chain(flags).collect::<Vec<_>>().join(" ");
    Ok(Reply { head, answer, authority, additional, text })
}

/// Knows only what `options` tell it.
fn dnsmasq(on: &Client, options: &[&str]) -> Result<Process> {
    let mut command = Peer::Dnsmasq.command(&on.namespace)?;
    command.args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local-ttl=300"]);
    let log = on.path("dnsmasq.log");
    let mut process = Process::spawn_logged(command.args(options), &log)?;
    wait_until("dnsmasq to listen", PATIENCE, || {
        process.ensure_running()?;
        on.namespace.run(|| Ok(TcpStream::connect("127.0.0.1:53").is_ok()))
    })
    .with_context(|| fs::read_to_string(log).unwrap_or_default())?;
    Ok(process)
}
