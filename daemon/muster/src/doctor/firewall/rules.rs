//! A packet filter's rules, whichever tool wrote them, and what they do to a packet.

use std::{collections::BTreeMap, net::Ipv4Addr, ops::RangeInclusive};

use ipnet::Ipv4Net;

/// The kernel's own limit.
const DEEPEST_JUMP: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    Prerouting,
    Input,
    Forward,
    Postrouting,
}

impl Hook {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Prerouting, Self::Input, Self::Forward, Self::Postrouting];
        all.into_iter().find(|hook| format!("{hook:?}").eq_ignore_ascii_case(name))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tool {
    Nft { family: String },
    Iptables { program: &'static str },
}

#[derive(Debug, Clone)]
pub struct Table {
    pub tool: Tool,
    pub name: String,
    pub chains: BTreeMap<String, Chain>,
}

#[derive(Debug, Clone, Default)]
pub struct Chain {
    pub hook: Option<Hook>,
    pub drops_the_rest: bool,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub tests: Vec<Test>,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Accept,
    Drop,
    /// Of the source address.
    Translate,
    Jump(String),
    Goto(String),
    Return,
    Next,
}

#[derive(Debug, Clone)]
pub enum Test {
    AnyOf {
        field: Field,
        values: Vec<Value>,
        is_negated: bool,
    },
    Never,
    /// Not understood, so it may go either way.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    InInterface,
    OutInterface,
    Family,
    Transport,
    Source,
    Destination,
    SourcePort,
    Port,
    State,
    Status,
    Mark,
    /// `local`, `broadcast` or `unicast`.
    DestinationKind,
    /// `host` or `broadcast`.
    FrameKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// A final `*` stands for any ending.
    Word(String),
    Numbers(RangeInclusive<u32>),
}

impl Value {
    /// A number, an address, a subnet or a word.
    pub fn parse(text: &str) -> Self {
        let subnet = text.parse().ok().or_else(|| text.parse::<Ipv4Addr>().ok().map(Ipv4Net::from));
        match (text.parse(), subnet) {
            (Ok(number), _) => Self::Numbers(number..=number),
            (_, Some(subnet)) => Self::Numbers(subnet.network().to_bits()..=subnet.broadcast().to_bits()),
            _ => Self::Word(text.to_owned()),
        }
    }

    pub fn span(first: Self, last: Self) -> Option<Self> {
        let (Self::Numbers(first), Self::Numbers(last)) = (first, last) else { return None };
        Some(Self::Numbers(*first.start()..=*last.end()))
    }

    fn is_word(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if own.strip_suffix('*').map_or(own == word, |start| word.starts_with(start)))
    }

    fn is_number(&self, number: impl Into<u32>) -> bool {
        matches!(self, Self::Numbers(range) if range.contains(&number.into()))
    }
}

#[derive(Debug, Clone)]
pub struct Packet<'a> {
    pub from_interface: &'a str,
    /// `None` if it is for this host.
    pub to_interface: Option<&'a str>,
    pub transport: &'static str,
    pub source: Ipv4Addr,
    pub destination: Ipv4Addr,
    pub source_port: u16,
    pub port: u16,
    pub is_established: bool,
}

impl Packet<'_> {
    fn has(&self, field: Field, value: &Value) -> bool {
        let kind = |otherwise| if self.destination.is_broadcast() { "broadcast" } else { otherwise };
        match field {
            Field::InInterface => value.is_word(self.from_interface),
            Field::OutInterface => self.to_interface.is_some_and(|name| value.is_word(name)),
            Field::Family => value.is_word("ipv4") || value.is_word("ip"),
            Field::Transport => {
                value.is_word(self.transport) || value.is_number(if self.transport == "tcp" { 6_u8 } else { 17 })
            }
            Field::Source => value.is_number(self.source),
            Field::Destination => value.is_number(self.destination),
            Field::SourcePort => value.is_number(self.source_port),
            Field::Port => value.is_number(self.port),
            Field::State => value.is_word(if self.is_established { "established" } else { "new" }),
            Field::Status => false,
            Field::Mark => value.is_number(0_u8),
            Field::DestinationKind => {
                value.is_word(kind(if self.to_interface.is_none() { "local" } else { "unicast" }))
            }
            Field::FrameKind => value.is_word(kind("host")),
        }
    }
}

impl Rule {
    /// `None` where that hangs on a test that is not understood.
    fn matches(&self, packet: &Packet) -> Option<bool> {
        let fails = |test: &Test| match test {
            Test::AnyOf { field, values, is_negated } => values.iter().any(|it| packet.has(*field, it)) == *is_negated,
            Test::Never => true,
            Test::Unknown => false,
        };
        match self.tests.iter().any(fails) {
            true => Some(false),
            false => (!self.tests.iter().any(|test| matches!(test, Test::Unknown))).then_some(true),
        }
    }
}

/// All that may become of a packet.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fates {
    pub passes: bool,
    pub is_dropped: bool,
    pub is_translated: bool,
    returns: bool,
}

/// By chain and by the depth of the jump to it. The ways to a chain multiply with each level of jumps.
type Walked<'t> = BTreeMap<(&'t str, usize), Fates>;

impl Table {
    /// For each chain that the kernel calls at `hook`.
    pub fn fates(&self, hook: Hook, packet: &Packet) -> Vec<(&str, Fates)> {
        let hooked = self.chains.iter().filter(|(_, chain)| chain.hook == Some(hook));
        let of = |name, chain: &Chain| {
            let mut fates = self.walk(name, packet, 0, &mut Walked::new());
            *(if chain.drops_the_rest { &mut fates.is_dropped } else { &mut fates.passes }) |= fates.returns;
            fates
        };
        hooked.map(|(name, chain)| (name.as_str(), of(name, chain))).collect()
    }

    fn walk<'t>(&'t self, chain: &str, packet: &Packet, depth: usize, walked: &mut Walked<'t>) -> Fates {
        let mut fates = Fates::default();
        // What is no chain is a target such as LOG, after which the packet goes on.
        for rule in self.chains.get(chain).filter(|_| depth <= DEEPEST_JUMP).iter().flat_map(|chain| &chain.rules) {
            let matches = rule.matches(packet);
            if matches == Some(false) {
                continue;
            }
            let mut goes_on = false;
            match &rule.action {
                Action::Accept => fates.passes = true,
                Action::Drop => fates.is_dropped = true,
                Action::Translate => (fates.passes, fates.is_translated) = (true, true),
                Action::Return => fates.returns = true,
                Action::Next => goes_on = true,
                Action::Jump(target) | Action::Goto(target) => {
                    let known = walked.get(&(target.as_str(), depth)).copied();
                    let inner = known.unwrap_or_else(|| self.walk(target, packet, depth + 1, walked));
                    walked.insert((target, depth), inner);
                    fates.passes |= inner.passes;
                    fates.is_dropped |= inner.is_dropped;
                    fates.is_translated |= inner.is_translated;
                    *(if matches!(rule.action, Action::Jump(_)) { &mut goes_on } else { &mut fates.returns }) |=
                        inner.returns;
                }
            }
            if matches.is_some() && !goes_on {
                return fates;
            }
        }
        Fates { returns: true, ..fates }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::iptables, *};

    #[test]
    fn many_ways_to_a_chain_cost_no_more_than_one() {
        let jumps: String = (0..12).map(|level| format!("-A c{level} -j c{}\n", level + 1).repeat(10)).collect();
        let listing = format!("*filter\n:INPUT DROP\n-A INPUT -j c0\n{jumps}-A c12 --odd -j ACCEPT\n");
        let packet = Packet {
            from_interface: "eth1",
            to_interface: None,
            transport: "udp",
            source: Ipv4Addr::UNSPECIFIED,
            destination: Ipv4Addr::BROADCAST,
            source_port: 68,
            port: 67,
            is_established: false,
        };
        let (_, fates) = iptables::parse(&listing, "iptables")[0].fates(Hook::Input, &packet)[0];
        assert!(fates.passes && fates.is_dropped);
    }
}
