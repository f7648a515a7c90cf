//! Whether a kubelet may have the certificate that it asks for.

use std::net::{IpAddr, Ipv4Addr};

use crate::name::MachineName;

const USER_PREFIX: &str = "system:node:";
const GROUP: &str = "system:nodes";
const SERVER_AUTH: &str = "server auth";
const CLIENT_AUTH: &str = "client auth";
const OTHER_USAGES: [&str; 2] = ["digital signature", "key encipherment"];
const BOOTSTRAPPER: &str = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
const BOOTSTRAPPER_GROUPS: [&str; 3] =
    ["system:serviceaccounts:openshift-machine-config-operator", "system:serviceaccounts", "system:authenticated"];

/// A CertificateSigningRequest of a kubelet's.
#[derive(Debug, Clone)]
pub struct ServingRequest {
    /// Who sent it, by the API server's word.
    pub requester: String,
    pub groups: Vec<String>,
    pub usages: Vec<String>,
    /// Each part, such as `O=system:nodes`.
    pub subject: Vec<String>,
    pub names: Vec<AltName>,
}

#[derive(Debug, Clone)]
pub enum AltName {
    Dns(String),
    Address(IpAddr),
    Other,
}

/// What muster knows of a machine without asking it.
#[derive(Debug, Clone)]
pub struct NodeIdentity {
    pub name: MachineName,
    pub dns_names: Vec<String>,
    pub addresses: Vec<Ipv4Addr>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("it was sent by {0:?}, and not by the node")]
    Requester(String),
    #[error("its subject is {0:?}, which is not the node's")]
    Subject(String),
    #[error("its usages are {0:?}, which are not those of its signer")]
    Usages(Vec<String>),
    #[error("it asks for no name or address")]
    Nameless,
    #[error("it asks for the name {0:?}, which is not the machine's")]
    Name(String),
    #[error("it asks for the address {0}, which is not the machine's in this cluster")]
    Address(IpAddr),
    #[error("it asks for something that is neither a DNS name nor an address")]
    OtherName,
    #[error("it was sent by {0:?}, and not by OpenShift's node-bootstrapper with its own groups")]
    Bootstrapper(String),
    #[error("it asks for names or addresses, which a client has no use for")]
    Named,
}

impl ServingRequest {
    /// The nodes that it could be about: its sender first, then its subject.
    pub fn nodes(&self) -> impl Iterator<Item = MachineName> {
        let subjects = self.subject.iter().filter_map(|part| part.strip_prefix("CN="));
        [self.requester.as_str()]
            .into_iter()
            .chain(subjects)
            .filter_map(|it| it.strip_prefix(USER_PREFIX)?.parse().ok())
    }

    pub fn check(&self, node: &NodeIdentity) -> Result<(), Mismatch> {
        let user = format!("{USER_PREFIX}{}", node.name);
        if self.requester != user || !self.groups.iter().any(|group| group == GROUP) {
            return Err(Mismatch::Requester(self.requester.clone()));
        }
        self.check_purpose(&node.name, SERVER_AUTH)?;
        if self.names.is_empty() {
            return Err(Mismatch::Nameless);
        }
        self.names.iter().try_for_each(|name| match name {
            AltName::Dns(name) if node.dns_names.iter().any(|own| own.eq_ignore_ascii_case(name)) => Ok(()),
            AltName::Dns(name) => Err(Mismatch::Name(name.clone())),
            AltName::Address(IpAddr::V4(address)) if node.addresses.contains(address) => Ok(()),
            AltName::Address(address) => Err(Mismatch::Address(*address)),
            AltName::Other => Err(Mismatch::OtherName),
        })
    }

    /// As the first request of a node of OpenShift's, for the certificate with which it logs in.
    pub fn check_client(&self, node: &MachineName) -> Result<(), Mismatch> {
        if self.requester != BOOTSTRAPPER || !is_exactly(&self.groups, &BOOTSTRAPPER_GROUPS) {
            return Err(Mismatch::Bootstrapper(self.requester.clone()));
        }
        self.check_purpose(node, CLIENT_AUTH)?;
        if self.names.is_empty() { Ok(()) } else { Err(Mismatch::Named) }
    }

    fn check_purpose(&self, node: &MachineName, usage: &str) -> Result<(), Mismatch> {
        if !is_exactly(&self.subject, &[&format!("CN={USER_PREFIX}{node}"), &format!("O={GROUP}")]) {
            return Err(Mismatch::Subject(self.subject.join(", ")));
        }
        let usages = || self.usages.iter().map(String::as_str);
        if !usages().any(|it| it == usage) || !usages().all(|it| it == usage || OTHER_USAGES.contains(&it)) {
            return Err(Mismatch::Usages(self.usages.clone()));
        }
        Ok(())
    }
}

fn is_exactly(found: &[String], wanted: &[&str]) -> bool {
    found.len() == wanted.len() && wanted.iter().all(|part| found.iter().any(|it| it == part))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(change: impl FnOnce(&mut ServingRequest)) -> Result<(), Mismatch> {
        let address = Ipv4Addr::new(10, 0, 0, 5);
        let mut request = ServingRequest {
            requester: "system:node:n1".into(),
            groups: vec![GROUP.into(), "system:authenticated".into()],
            usages: vec!["digital signature".into(), SERVER_AUTH.into()],
            subject: vec!["O=system:nodes".into(), "CN=system:node:n1".into()],
            names: vec![AltName::Dns("n1".into()), AltName::Address(address.into())],
        };
        change(&mut request);
        let dns_names = vec!["n1".into(), "n1.lab".into()];
        request.check(&NodeIdentity { name: "n1".parse().unwrap(), dns_names, addresses: vec![address] })
    }

    #[test]
    fn what_a_kubelet_asks_for_passes() {
        assert_eq!(check(|_| ()), Ok(()));
        assert_eq!(check(|it| it.usages.push("key encipherment".into())), Ok(()));
        assert_eq!(check(|it| it.names.push(AltName::Dns("N1.lab".into()))), Ok(()));
    }

    #[test]
    fn any_one_difference_is_a_mismatch() {
        assert!(matches!(check(|it| it.requester = "system:node:n2".into()), Err(Mismatch::Requester(_))));
        assert!(matches!(check(|it| it.groups.clear()), Err(Mismatch::Requester(_))));
        assert!(matches!(check(|it| it.subject[1] = "CN=system:node:n2".into()), Err(Mismatch::Subject(_))));
        assert!(matches!(check(|it| it.subject.push("O=system:masters".into())), Err(Mismatch::Subject(_))));
        assert!(matches!(check(|it| it.usages.push("client auth".into())), Err(Mismatch::Usages(_))));
        assert!(matches!(check(|it| it.usages.truncate(1)), Err(Mismatch::Usages(_))));
        assert_eq!(check(|it| it.names.clear()), Err(Mismatch::Nameless));
        assert_eq!(check(|it| it.names.push(AltName::Other)), Err(Mismatch::OtherName));
        for name in ["n2", "n1.example.com", "*.lab", "kubernetes"] {
            assert_eq!(check(|it| it.names.push(AltName::Dns(name.into()))), Err(Mismatch::Name(name.into())));
        }
        for address in ["10.0.0.6", "::ffff:10.0.0.5"].map(|text| text.parse().unwrap()) {
            assert_eq!(check(|it| it.names.push(AltName::Address(address))), Err(Mismatch::Address(address)));
        }
    }

    #[test]
    fn a_client_certificate_goes_only_to_the_bootstrapper_for_one_node() {
        let check = |change: fn(&mut ServingRequest)| {
            let mut request = ServingRequest {
                requester: BOOTSTRAPPER.into(),
                groups: BOOTSTRAPPER_GROUPS.map(String::from).into(),
                usages: vec!["digital signature".into(), CLIENT_AUTH.into()],
                subject: vec!["O=system:nodes".into(), "CN=system:node:n1".into()],
                names: Vec::new(),
            };
            change(&mut request);
            request.check_client(&"n1".parse().unwrap())
        };
        assert_eq!(check(|it| it.usages.push("key encipherment".into())), Ok(()));
        assert!(matches!(check(|it| it.requester = "system:node:n1".into()), Err(Mismatch::Bootstrapper(_))));
        assert!(matches!(check(|it| it.groups.push("system:masters".into())), Err(Mismatch::Bootstrapper(_))));
        assert!(matches!(check(|it| it.subject.push("O=system:masters".into())), Err(Mismatch::Subject(_))));
        assert!(matches!(check(|it| it.usages.push(SERVER_AUTH.into())), Err(Mismatch::Usages(_))));
        assert_eq!(check(|it| it.names.push(AltName::Dns("n1".into()))), Err(Mismatch::Named));
    }
}
