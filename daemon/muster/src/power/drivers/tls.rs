//! Whose certificate a BMC may show.

use std::{
    error::Error,
    io,
    sync::{Arc, LazyLock},
};

use muster_core::digest::Sha256;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use crate::config::Trust;

type Chains = Result<Arc<dyn ServerCertVerifier>, String>;

/// Shared, since reading the system's authorities takes long and a room has many BMCs.
static SYSTEM: LazyLock<Chains> = LazyLock::new(|| match rustls_platform_verifier::Verifier::new(provider()) {
    Ok(verifier) => Ok(Arc::new(verifier)),
    Err(error) => Err(error.to_string()),
});

#[derive(Debug, thiserror::Error)]
#[error(
    "its certificate is not trusted ({why}); if it is the right one, set fingerprint = \"{shown}\", or give `ca_file`"
)]
pub struct Untrusted {
    why: String,
    shown: Sha256,
}

#[derive(Debug)]
struct Verifier {
    takes_any: bool,
    /// Trusted whatever their names and dates, which a BMC's own certificate seldom has right.
    pinned: Vec<Sha256>,
    chains: Chains,
    provider: Arc<CryptoProvider>,
}

fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().expect("it is installed at the start").clone()
}

pub fn sha256(bytes: &[u8]) -> Sha256 {
    let mut digest = Sha256([0; 32]);
    digest.0.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref());
    digest
}

pub fn config(trust: &Trust) -> ClientConfig {
    let (pinned, chains): (_, Chains) = match trust {
        Trust::System => (Vec::new(), SYSTEM.clone()),
        Trust::Any => (Vec::new(), Err(String::new())),
        Trust::Fingerprint(pinned) => (vec![*pinned], Err("it has not the configured `fingerprint`".to_owned())),
        Trust::Authorities(given) => {
            let given: Vec<_> = given.iter().flat_map(|pem| CertificateDer::from_pem_slice(pem.0.as_bytes())).collect();
            let (pinned, mut roots) = (given.iter().map(|der| sha256(der)).collect(), RootCertStore::empty());
            roots.add_parsable_certificates(given);
            match WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build() {
                Ok(verifier) => (pinned, Ok(verifier)),
                Err(_) => (pinned, Err("it is not the one in `ca_file`".to_owned())),
            }
        }
    };
    let verifier = Verifier { takes_any: *trust == Trust::Any, pinned, chains, provider: provider() };
    let versions = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    versions
        .expect("the provider has both")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth()
}

/// What TLS had against a connection, if that is why it failed.
pub fn cause<'e>(error: &'e (dyn Error + 'static)) -> Option<&'e rustls::Error> {
    // An `io::Error` passes over what it wraps when it is asked for its source.
    let wrapped = error.downcast_ref().and_then(io::Error::get_ref).map(|inner| inner as &dyn Error);
    error.downcast_ref().or_else(|| cause(wrapped.or(error.source())?))
}

pub fn distrust(error: &rustls::Error) -> Option<&Untrusted> {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

impl Verifier {
    /// Not by rustls's own functions, which cannot read the X.509 version 1 that older BMCs make.
    fn check_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let (_, parsed) =
            x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
        let key = &parsed.public_key().subject_public_key.data;
        let schemes = self.provider.signature_verification_algorithms.mapping.iter();
        let mut algorithms = schemes.filter(|(scheme, _)| *scheme == signed.scheme).flat_map(|(_, it)| it.iter());
        match algorithms.any(|algorithm| algorithm.verify_signature(key, message, signed.signature()).is_ok()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let shown = sha256(certificate);
        if self.takes_any || self.pinned.contains(&shown) {
            return Ok(ServerCertVerified::assertion());
        }
        let verified = self.chains.clone().and_then(|chains| {
            chains.verify_server_cert(certificate, intermediates, name, ocsp, now).map_err(|error| match error {
                rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)) => {
                    "no trusted authority has signed it".to_owned()
                }
                rustls::Error::InvalidCertificate(why) => why.to_string(),
                other => other.to_string(),
            })
        });
        verified.map_err(|why| CertificateError::Other(OtherError(Arc::new(Untrusted { why, shown }))).into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
