//! Where a server listens.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

const LOOPBACK_LABELS: [&str; 4] = ["localhost", "localhost4", "localhost6", "ip6-localhost"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HostPort {
    host: String,
    pub port: u16,
}

impl HostPort {
    /// From `HOST`, `HOST:PORT` or `[IPV6]:PORT`.
    pub fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0)?),
            None => (text, default_port),
        };
        let host = match host.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?.parse::<Ipv6Addr>().ok()?.to_string(),
            None if host.parse::<Ipv4Addr>().is_ok() || is_host_name(host) => host.to_ascii_lowercase(),
            None => return None,
        };
        Some(Self { host, port })
    }

    pub fn new(address: Ipv4Addr, port: u16) -> Self {
        Self { host: address.to_string(), port }
    }

    /// From the `server` of a kubeconfig.
    pub fn of_server(url: &str) -> Option<Self> {
        Self::parse(url.strip_prefix("https://")?.split('/').next()?, 443)
    }

    /// A name or an address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn at_port(&self, port: u16) -> Self {
        Self { port, ..self.clone() }
    }

    /// Whether it means another computer on each computer.
    pub fn is_loopback(&self) -> bool {
        match self.host.parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => {
                self.host.ends_with(".localhost")
                    || self.host.split('.').next().is_some_and(|label| LOOPBACK_LABELS.contains(&label))
            }
        }
    }
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric())
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let is_mistyped_address = text.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    text.len() <= 240 && !is_mistyped_address && text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
}

impl fmt::Display for HostPort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(out, "[{}]:{}", self.host, self.port),
            false => write!(out, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_addresses_with_and_without_a_port() {
        let read = |text| HostPort::parse(text, 22).map(|it| it.to_string());
        for (text, shown) in
            [("CP1.lab", "cp1.lab:22"), ("10.0.0.1:2222", "10.0.0.1:2222"), ("[fd00::1]", "[fd00::1]:22")]
        {
            assert_eq!(read(text).unwrap(), shown);
        }
        for text in ["", "a:0", "a:", "a:65536", "fd00::1", "10.0.0", "10.0.0.256", "a b", "../a", "me@a", "-a", "[a]"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn loopback_has_many_names() {
        let is_loopback = |host: &str| HostPort::of_server(&format!("https://{host}/")).unwrap().is_loopback();
        for host in ["localhost.localdomain:6443", "LOCALHOST", "api.localhost", "127.0.1.1:6443", "[::1]", "0.0.0.0"] {
            assert!(is_loopback(host), "{host}");
        }
        assert!(!is_loopback("localhosting.example.com") && !is_loopback("10.0.0.1"));
    }
}
