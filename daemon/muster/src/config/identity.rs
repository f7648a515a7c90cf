//! `tls_cert_file` and `tls_key_file`: what a port of muster's shows to its clients.

use std::sync::Arc;

use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::{attachment, credential, problem::Checked, table::Table};

/// Also `None` in a preview that cannot read them.
pub fn read(table: &Table) -> Checked<Option<Arc<CertifiedKey>>> {
    let [chain, key] = ["tls_cert_file", "tls_key_file"].map(|key| table.placed(key, attachment::text));
    let ((chain, chain_file), (key, key_file)) = match (chain?, key?) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (chain, key),
        (Some((_, one)), None) | (None, Some((_, one))) => {
            let mend = "give both `tls_cert_file` and `tls_key_file`, or neither";
            return Err(one.refuse_key("a certificate and its key go together", mend));
        }
    };
    if [&chain, &key].into_iter().any(|text| credential::is_placeholder(key_file, text)) {
        return Ok(None);
    }
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err(chain_file.refuse("this holds no certificate", "give it in PEM, followed by any intermediates"));
    }
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().and_then(|key| any_supported_type(&key).ok());
    let mend = "give it in PEM, without a passphrase: RSA of 2048 bits or more, ECDSA or Ed25519";
    let identity =
        CertifiedKey::new(chain, key.ok_or_else(|| key_file.refuse("this holds no usable private key", mend))?);
    match identity.keys_match() {
        Ok(()) => Ok(Some(Arc::new(identity))),
        Err(rustls::Error::InconsistentKeys(_)) => {
            let mend = "give the key of the file's first certificate";
            Err(key_file.clash(chain_file, "the certificate", "this key is not the certificate's", mend))
        }
        Err(error) => {
            Err(chain_file.refuse(format!("TLS cannot use this: {error}"), "give an X.509 version 3 certificate"))
        }
    }
}
