//! Who may use the API on TCP.

use std::collections::HashMap;

use jiff::Timestamp;
use muster_core::{digest::Sha256, name::TokenName, secret::Secret};
use tokio::sync::{Mutex, watch};
use tracing::info;

use crate::{
    images::sha256_of,
    random,
    store::{
        Store, StoreError,
        tokens::{self, Token, TokenRole},
    },
};

/// Lets a search for leaked secrets tell one.
const PREFIX: &str = "muster_";

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("there is a token named {0} already; choose another name, or run `muster token revoke {0}` first")]
    Taken(TokenName),
    #[error("no token is named {0}; `muster token list` shows them")]
    Unknown(TokenName),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Tokens {
    store: Store,
    /// A copy of the store's, so that a stranger's requests never reach that.
    known: watch::Sender<HashMap<Sha256, Token>>,
    changing: Mutex<()>,
}

impl Tokens {
    pub async fn load(store: Store) -> Result<Self, StoreError> {
        let known = watch::Sender::new(store.run(tokens::load_all).await?.into_iter().collect());
        Ok(Self { store, known, changing: Mutex::default() })
    }

    pub fn find(&self, offered: &str) -> Option<Token> {
        self.known.borrow().get(&sha256_of(offered.as_bytes())).cloned()
    }

    pub fn list(&self) -> Vec<Token> {
        let mut all = Vec::from_iter(self.known.borrow().values().cloned());
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all
    }

    pub async fn revoked(&self, token: &Token) {
        let _ = self.known.subscribe().wait_for(|known| known.values().all(|it| it != token)).await;
    }

    pub async fn create(&self, name: TokenName, role: TokenRole) -> Result<Secret, TokenError> {
        let _turn = self.changing.lock().await;
        let secret = Secret::new(format!("{PREFIX}{}", hex::encode(random::bytes::<24>())));
        let (digest, token) = (sha256_of(secret.expose().as_bytes()), Token { name, role, created: Timestamp::now() });
        let stored = token.clone();
        if !self.store.run(move |db| tokens::add(db, digest, stored)).await? {
            return Err(TokenError::Taken(token.name));
        }
        info!("made the {} token {}", role.name(), token.name);
        self.known.send_modify(|known| drop(known.insert(digest, token)));
        Ok(secret)
    }

    pub async fn revoke(&self, name: TokenName) -> Result<(), TokenError> {
        let _turn = self.changing.lock().await;
        // First, so that it stops working even if the disk is full.
        self.known.send_modify(|known| known.retain(|_, token| token.name != name));
        let stored = name.clone();
        if !self.store.run(move |db| tokens::remove(db, &stored)).await? {
            return Err(TokenError::Unknown(name));
        }
        info!("revoked the token {name}");
        Ok(())
    }
}
