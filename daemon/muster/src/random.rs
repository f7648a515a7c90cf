//! Unguessable values.

use muster_core::{facts::InstallId, secret::Secret};
use ring::rand::{SecureRandom, SystemRandom};

pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("getrandom does not fail on Linux 3.17 and later");
    bytes
}

pub fn token() -> Secret {
    Secret::new(hex::encode(bytes::<16>()))
}

pub fn id() -> InstallId {
    InstallId(u128::from_be_bytes(bytes()))
}
