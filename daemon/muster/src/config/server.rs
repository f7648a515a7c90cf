//! `[server]`, whose keys may be spread over several files.

mod ipxe_build;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use muster_core::name::Domain;

use self::ipxe_build::IpxeBuild;
use super::{
    problem::{Checked, Report, Reported},
    syntax::Document,
    table::{Shape, Table},
    value::Value,
};

const KEYS: &[&str] =
    &["domain", "state_dir", "socket", "http_port", "metrics_listen", "ipxe_dirs", "ipxe_build", "keep_events"];
const SHAPE: Shape = Shape { kind: "server", example: "[server]", keys: &[KEYS] };

/// Linux's `sun_path`, less the closing zero.
const LONGEST_SOCKET_PATH: usize = 107;

#[derive(Debug, Clone)]
pub struct Server {
    pub domain: Option<Domain>,
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub http_port: u16,
    pub metrics_listen: Option<SocketAddr>,
    /// Searched for loaders before the distribution's own folders.
    pub ipxe_dirs: Vec<PathBuf>,
    pub ipxe_build: Option<IpxeBuild>,
    pub keep_events: Duration,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            domain: None,
            state_dir: "/var/lib/muster".into(),
            socket: "/run/muster/api.sock".into(),
            http_port: 8888,
            metrics_listen: None,
            ipxe_dirs: Vec::new(),
            ipxe_build: None,
            keep_events: Duration::from_hours(90 * 24),
        }
    }
}

pub struct Keys<'a> {
    table: Table<'a>,
    /// Whether some `[server]` could not be read, so that an absent key may not mean its default.
    is_partial: bool,
}

impl<'a> Keys<'a> {
    pub fn gather(documents: &'a [Document<'a>], report: &'a Report) -> Self {
        let mut is_partial = report.lacks_a_file();
        let mut values: Vec<Value> = Vec::new();
        for document in documents {
            is_partial |= is_among(&document.lost);
            let table = Value::all_in(&document.root, document.file, report).into_iter().find(|it| it.key == "server");
            let entries = table.map_or(Ok(Vec::new()), |table| table.entries(SHAPE.example));
            is_partial |= entries.is_err();
            values.extend(entries.unwrap_or_default());
        }
        Self { table: Table::merged(values, &SHAPE), is_partial }
    }
}

/// Whether these kinds and names include `[server]`.
pub fn is_among(declared: &[(String, String)]) -> bool {
    declared.iter().any(|(kind, _)| kind == "server")
}

pub fn has_key(key: &str) -> bool {
    KEYS.contains(&key)
}

/// Read apart from the rest, because it leads to more files even when another key is wrong.
pub fn state_dir(keys: &Keys) -> Checked<PathBuf> {
    match keys.table.optional("state_dir", Value::path)? {
        None if keys.is_partial => Err(Reported),
        folder => Ok(folder.unwrap_or(Server::default().state_dir)),
    }
}

pub fn read(Keys { table, .. }: &Keys, state_dir: &Checked<PathBuf>) -> Checked<Server> {
    let domain = table.optional("domain", domain);
    let socket = table.optional("socket", socket);
    let http_port = table.optional("http_port", |port| port.number(1..=u16::MAX));
    let ipxe_dirs = table.optional("ipxe_dirs", |list| list.list(Value::path));
    let ipxe_build = table.optional("ipxe_build", ipxe_build::read);
    let keep_events = table.optional("keep_events", |age| age.duration(Duration::from_hours(1)));
    let default = Server::default();
    let http_port = http_port.map(|port| port.unwrap_or(default.http_port));
    let metrics_listen = table.optional("metrics_listen", |value| metrics_listen(value, http_port.ok()));
    Ok(Server {
        domain: domain?,
        state_dir: state_dir.clone()?,
        socket: socket?.unwrap_or(default.socket),
        http_port: http_port?,
        metrics_listen: metrics_listen?,
        ipxe_dirs: ipxe_dirs?.unwrap_or(default.ipxe_dirs),
        ipxe_build: ipxe_build?,
        keep_events: keep_events?.unwrap_or(default.keep_events),
    })
}

/// With defaults for all but `socket` and `state_dir`. An absent one of those may only be misspelt, and
/// its default another daemon's, unless `takes_defaults`.
pub fn only_places(keys: &Keys, takes_defaults: bool) -> Option<Server> {
    let default = Some(Server::default()).filter(|_| takes_defaults && !keys.is_partial);
    let (default_socket, default_state_dir) = default.map(|it| (it.socket, it.state_dir)).unzip();
    Some(Server {
        socket: keys.table.optional("socket", socket).ok()?.or(default_socket)?,
        state_dir: keys.table.optional("state_dir", Value::path).ok()?.or(default_state_dir)?,
        ..Server::default()
    })
}

/// Zone files write a domain with a final dot.
fn domain(value: Value) -> Checked<Domain> {
    let text = value.text()?;
    value.parse_text(text.strip_suffix('.').unwrap_or(text))
}

fn socket(value: Value) -> Checked<PathBuf> {
    let path = value.path()?;
    let length = path.as_os_str().len();
    if length > LONGEST_SOCKET_PATH {
        let cause = format!("the socket's path is {length} bytes long: {}", path.display());
        return Err(value.refuse(cause, format!("choose a path of at most {LONGEST_SOCKET_PATH} bytes, Linux's limit")));
    }
    Ok(path)
}

fn metrics_listen(value: Value, boot_port: Option<u16>) -> Checked<SocketAddr> {
    const MEND: &str = "write \"127.0.0.1:9888\" for this host alone, or \"0.0.0.0:9888\" for all its addresses";
    let text = value.text()?;
    match text.parse::<SocketAddr>().ok().filter(|address| address.port() != 0) {
        None => Err(value.refuse(format!("`{text}` is not an IP address and a port"), MEND)),
        Some(address) if Some(address.port()) == boot_port => Err(value.refuse(
            format!("port {} is the boot port, which every machine can reach", address.port()),
            "choose another port, such as 9888",
        )),
        Some(address) => Ok(address),
    }
}

/// For the port of another service, which `value` gives.
pub fn check_port_is_free(value: Value, port: u16, server: Option<&Server>) -> Checked<()> {
    let ports = server.into_iter().flat_map(|it| [Some(it.http_port), it.metrics_listen.map(|at| at.port())]);
    match ports.zip(["the boot port", "that of the metrics"]).find(|(taken, _)| *taken == Some(port)) {
        Some((_, whose)) => Err(value.refuse(format!("port {port} is {whose}"), "choose another port")),
        None => Ok(()),
    }
}
