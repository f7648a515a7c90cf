//! Checks of what clusters, nodes and manifests say.

use data_encoding::BASE64;
use k8s_openapi::{ByteString, api::certificates::v1::CertificateSigningRequestSpec};
use muster_core::secret::Secret;

use super::{
    discovery::{Discovery, endpoint_of, names_in},
    kubeadm_config::Release,
    manifests, serving_request,
    token::hide_tokens,
};
use crate::fuzz::{Parser, lossy, seeds};

/// From `openssl req`, for the names `a` and 10.0.0.1, as is the next.
const CERTIFICATE_DER: &str = "\
    MIIBIDCB06ADAgECAhQXnjzdP9QxNtBrJhHY7A8KNmkw2TAFBgMrZXAwFTETMBEGA1UEAwwKa3ViZXJuZXRlczAeFw0yNjEyMzExMTUwNTda\
    Fw0yNzAxMzAxMTUwNTdaMBUxEzARBgNVBAMMCmt1YmVybmV0ZXMwKjAFBgMrZXADIQBE1JtNOsWUneQoa4S6L4+q2rBNDhIK8zdHN40018VQ\
    2aM1MDMwEgYDVR0RBAswCYIBYYcECgAAATAdBgNVHQ4EFgQUe+rzvCnOgo20hF1DPiQgy0+u7zowBQYDK2VwA0EAawkgaxDq+7/6IMBmEBGJ\
    o5lKDD3pE6koTOkC2BQvgVilqai2eppKEgpEp0V9jX/Jf3pIV0/QXn3uxl8/oDvdBQ==";
const SIGNING_REQUEST_DER: &str = "\
    MIHUMIGHAgEAMC8xFTATBgNVBAoMDHN5c3RlbTpub2RlczEWMBQGA1UEAwwNc3lzdGVtOm5vZGU6YTAqMAUGAytlcAMhAETUm006xZSd5Chr\
    hLovj6rasE0OEgrzN0c3jTTXxVDZoCUwIwYJKoZIhvcNAQkOMRYwFDASBgNVHREECzAJggFhhwQKAAABMAUGAytlcANBAL7dQkv0E64zDmKd\
    DRb9dLkoPy6t+Izs+24qhVYUv0HwZdQ3ElY2c/cNHvZ5uRrhGflXqA6BZhvZoyKC2FaooQI=";

pub const MANIFEST: Parser = Parser {
    name: "manifest",
    check: |input| {
        let Ok(objects) = manifests::objects_in(input) else { return false };
        assert!(!objects.is_empty());
        assert!(objects.iter().all(|object| object["kind"].is_string() && object["metadata"]["name"].is_string()));
        true
    },
    seeds: || {
        seeds(&[
            "# a comment\n---\n{apiVersion: v1, kind: A, metadata: {name: a}, mode: 0644, port: '80'}\n---\n\
             kind: List\nitems: [{apiVersion: v1, kind: B, metadata: {name: b}}]\n",
            "apiVersion: v1\nkind: ConfigMap\nmetadata: &same\n  name: a\nagain: *same\ndata:\n  a: |\n    text\n",
        ])
    },
};

pub const CLUSTER_INFO: Parser = Parser {
    name: "cluster-info",
    check: |input| {
        let text = lossy(input);
        let Ok(discovery) = Discovery::read(&text) else { return false };
        assert!(BASE64.decode(discovery.ca_data.as_bytes()).is_ok());
        assert_eq!(endpoint_of(&Secret::new(text.into())), Some(discovery.published));
        true
    },
    seeds: || seeds(&[cluster_info(&der(CERTIFICATE_DER))]),
};

/// The input is DER, since a fuzzer does not see through two layers of base64.
pub const CERTIFICATE: Parser = Parser {
    name: "certificate",
    check: |input| {
        let has_names = !names_in(input).is_empty();
        let authorities = Discovery::read(&cluster_info(input)).map_or(0, |it| it.ca_hashes().count());
        assert!(authorities == 1 || !has_names);
        has_names
    },
    seeds: || vec![der(CERTIFICATE_DER)],
};

pub const SIGNING_REQUEST: Parser = Parser {
    name: "signing-request",
    check: |input| {
        let read = |text: String| {
            let request = ByteString(text.into_bytes());
            serving_request::read(&CertificateSigningRequestSpec { request, ..Default::default() })
        };
        let block = pem("CERTIFICATE REQUEST", input);
        // The signer might take the other of two.
        assert!(read(block.repeat(2)).is_none());
        read(block).is_some_and(|request| !request.names.is_empty())
    },
    seeds: || vec![der(SIGNING_REQUEST_DER)],
};

pub const KUBEADM_OUTPUT: Parser = Parser {
    name: "kubeadm-output",
    check: |input| {
        let text = lossy(input);
        assert!(hide_tokens(&format!("{text} abcdef.0123456789abcdef")).ends_with(" abcdef.SECRET"));
        let Some(release) = Release::parse(&text) else { return false };
        assert!(Release::parse(&release.to_string()) == Some(release));
        true
    },
    seeds: || seeds(&["v1.34.3\ntoken \"abcdef.0123456789abcdef\" é"]),
};

fn der(base64: &str) -> Vec<u8> {
    BASE64.decode(base64.as_bytes()).unwrap()
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64.encode(der))
}

fn cluster_info(authority: &[u8]) -> String {
    let data = BASE64.encode(pem("CERTIFICATE", authority).as_bytes());
    format!("clusters:\n- name: ''\n  cluster:\n    server: https://a:6443\n    certificate-authority-data: {data}\n")
}
