//! Whether etcd can do without one of its members.

use std::net::Ipv4Addr;

use crate::name::MachineName;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EtcdMember {
    pub id: u64,
    /// Empty until it has started.
    pub name: String,
    pub address: Option<Ipv4Addr>,
    /// It has no vote yet.
    pub is_learner: bool,
    pub is_healthy: bool,
}

impl EtcdMember {
    /// The address counts too, since a member has no name until it starts, and keeps it if its machine is renamed.
    pub fn is_of(&self, machine: &MachineName, addresses: &[Ipv4Addr]) -> bool {
        self.name == machine.as_str() || self.address.is_some_and(|address| addresses.contains(&address))
    }

    pub fn label(&self) -> String {
        match (self.name.as_str(), self.address) {
            ("", Some(address)) => address.to_string(),
            (name, _) => crate::text::printable(name, 64),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LostQuorum {
    #[error("it is the only member of the cluster's etcd, which holds all of the cluster's state")]
    Only,
    #[error("etcd would lose its quorum: of its {voters} members, {} not healthy", down_in_words(down))]
    TooFew { voters: usize, down: Vec<String> },
}

fn down_in_words(down: &[String]) -> String {
    format!("{} {}", down.join(" and "), if down.len() == 1 { "is" } else { "are" })
}

/// A majority must agree to the removal, and a majority must be left.
pub fn check_removal(members: &[EtcdMember], leaving: &EtcdMember) -> Result<(), LostQuorum> {
    let voters: Vec<_> = members.iter().filter(|member| !member.is_learner).collect();
    let staying: Vec<_> = voters.iter().copied().filter(|member| member.id != leaving.id).collect();
    let has_majority = |of: &[&EtcdMember]| of.iter().filter(|member| member.is_healthy).count() > of.len() / 2;
    if staying.is_empty() {
        return Err(LostQuorum::Only);
    }
    if has_majority(&voters) && has_majority(&staying) {
        return Ok(());
    }
    let down = voters.iter().filter(|member| !member.is_healthy).map(|member| member.label()).collect();
    Err(LostQuorum::TooFew { voters: voters.len(), down })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each member: `u`p, `d`own or `l`earner. The first one leaves.
    fn may_leave(etcd: &str) -> Result<(), String> {
        let member = |(id, letter)| EtcdMember {
            id,
            name: format!("cp{id}"),
            address: None,
            is_learner: letter == 'l',
            is_healthy: letter == 'u',
        };
        let members: Vec<_> = (1..).zip(etcd.chars()).map(member).collect();
        check_removal(&members, &members[0]).map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn a_member_leaves_only_where_a_majority_agrees_and_stays() {
        for etcd in ["uu", "uuu", "duu", "lu", "luud", "uuuud", "duuud"] {
            assert_eq!(may_leave(etcd), Ok(()), "{etcd}");
        }
        for etcd in ["u", "ul", "du", "ud", "uud", "dud", "uuudd", "duud"] {
            assert!(may_leave(etcd).is_err(), "{etcd}");
        }
        assert!(may_leave("uud").unwrap_err().ends_with("of its 3 members, cp3 is not healthy"));
    }

    #[test]
    fn a_member_is_known_by_its_name_or_its_address() {
        let (address, machine) = (Ipv4Addr::new(10, 0, 0, 2), "cp2".parse().unwrap());
        let member = |name: &str| EtcdMember {
            id: 1,
            name: name.into(),
            address: Some(address),
            is_learner: true,
            is_healthy: false,
        };
        assert!(member("").is_of(&machine, &[address]) && member("cp2").is_of(&machine, &[]));
        assert!(!member("").is_of(&machine, &[]) && member("renamed").is_of(&machine, &[address]));
    }
}
