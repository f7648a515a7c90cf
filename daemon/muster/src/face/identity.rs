//! The certificate that muster makes for itself. It is kept, since clients have been told to trust it.

use std::{
    collections::BTreeSet,
    fs, io,
    net::{IpAddr, Ipv4Addr},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::ifaddrs::getifaddrs;
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair,
    KeyUsagePurpose, NameConstraints,
};
use rustls::{
    client::verify_server_name,
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use tracing::{info, warn};

use super::FaceError;
use crate::{config::Face, durable, random};

/// In the state folder.
pub const FOLDER: &str = "redfish";

/// Key and certificate in one, so that they are replaced together.
pub fn own_file(state_dir: &Path) -> PathBuf {
    state_dir.join(FOLDER).join("tls.pem")
}

pub fn of(face: &Face, state_dir: &Path) -> Result<Arc<CertifiedKey>, FaceError> {
    if let Some(given) = &face.identity {
        return Ok(given.clone());
    }
    let path = own_file(state_dir);
    let failed = |cause| FaceError::Certificate(path.clone(), cause);
    let parsed = |pem: &[u8]| parse(pem).ok_or_else(|| FaceError::Damaged(path.clone()));
    let listened = Some(face.listen.ip()).filter(|address| !address.is_unspecified());
    let mut names: BTreeSet<String> = face.names.iter().cloned().chain(listened.map(ToString::to_string)).collect();
    let lacked = match fs::read(&path) {
        Ok(pem) => {
            let kept = parsed(&pem)?;
            let Some(lacked) = names.iter().find(|name| !is_for(&kept, name)) else { return Ok(kept) };
            Some(lacked.clone())
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(failed(error)),
    };
    names.extend(["localhost", "127.0.0.1"].map(str::to_owned));
    if listened.is_none() {
        names.extend(addresses_of_this_host().map(|address| address.to_string()));
    }
    let pem = make(names).map_err(|error| failed(io::Error::other(error)))?;
    durable::replace(&path, &pem, durable::PRIVATE).map_err(failed)?;
    let hint = "`muster redfish certificate` prints it";
    match lacked {
        Some(name) => {
            warn!("made a new certificate for Redfish, as the old one lacked {name}; clients need it: {hint}")
        }
        None => info!("made a certificate for Redfish; {hint}"),
    }
    parsed(pem.as_bytes())
}

fn addresses_of_this_host() -> impl Iterator<Item = Ipv4Addr> {
    getifaddrs().into_iter().flatten().filter_map(|entry| Some(entry.address?.as_sockaddr_in()?.ip()))
}

fn parse(pem: &[u8]) -> Option<Arc<CertifiedKey>> {
    let key = any_supported_type(&PrivateKeyDer::from_pem_slice(pem).ok()?).ok()?;
    let identity = CertifiedKey::new(vec![CertificateDer::from_pem_slice(pem).ok()?], key);
    identity.keys_match().is_ok().then(|| Arc::new(identity))
}

fn is_for(identity: &CertifiedKey, name: &str) -> bool {
    let certificate = identity.end_entity_cert().and_then(ParsedCertificate::try_from).ok();
    certificate.zip(ServerName::try_from(name).ok()).is_some_and(|(it, name)| verify_server_name(&it, &name).is_ok())
}

/// It does not expire, since fencing would fail on the day when it does.
fn make(names: BTreeSet<String>) -> Result<String, rcgen::Error> {
    let subtree = |name: &String| match name.parse::<IpAddr>() {
        Ok(address) => GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, 32)),
        Err(_) => GeneralSubtree::DnsName(name.clone()),
    };
    let permitted_subtrees = names.iter().map(subtree).collect();
    let mut wanted = CertificateParams::new(Vec::from_iter(names))?;
    // Trust stores find a certificate by its subject, and may hold two of muster's.
    wanted.distinguished_name.push(DnType::CommonName, format!("muster Redfish {}", hex::encode(random::bytes::<4>())));
    // Some trust stores take only authorities. The constraints keep this one from vouching for other hosts.
    wanted.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    wanted.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    wanted.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
    wanted.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    Ok(key.serialize_pem() + &wanted.self_signed(&key)?.pem())
}
