//! Clients' sessions, which last no longer than the daemon or the password.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use muster_core::secret::Secret;

use crate::{config::BmcLogin, random};

pub const IDLE_TIMEOUT: Duration = Duration::from_mins(30);
const MOST: usize = 256;

/// The one that was used last comes last.
#[derive(Default)]
pub struct Sessions(Mutex<Vec<Session>>);

struct Session {
    id: String,
    token: Secret,
    login: BmcLogin,
    used: Instant,
}

impl Sessions {
    /// Gives its id and token. The idlest makes room, so that a client that leaks sessions locks nobody out.
    pub fn open(&self, login: &BmcLogin) -> (String, Secret) {
        let (id, token, mut all) = (hex::encode(random::bytes::<8>()), random::token(), self.live(login));
        if all.len() >= MOST {
            all.remove(0);
        }
        all.push(Session { id: id.clone(), token: token.clone(), login: login.clone(), used: Instant::now() });
        (id, token)
    }

    pub fn admit(&self, login: &BmcLogin, token: &str) -> bool {
        let mut all = self.live(login);
        let Some(found) = all.iter().position(|session| session.token.matches(token)) else { return false };
        let session = all.remove(found);
        all.push(Session { used: Instant::now(), ..session });
        true
    }

    pub fn ids(&self, login: &BmcLogin) -> Vec<String> {
        self.live(login).iter().map(|session| session.id.clone()).collect()
    }

    pub fn close(&self, login: &BmcLogin, id: &str) {
        self.live(login).retain(|session| session.id != id);
    }

    fn live(&self, login: &BmcLogin) -> MutexGuard<'_, Vec<Session>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|session| session.login == *login && session.used.elapsed() < IDLE_TIMEOUT);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaked_sessions_push_out_the_idlest_and_a_new_password_ends_all() {
        let login = |password: &str| BmcLogin { username: "a".into(), password: Secret::new(password.into()) };
        let sessions = Sessions::default();
        let [(_, busy), (_, idle)] = [(); 2].map(|()| sessions.open(&login("old")));
        for _ in 0..MOST {
            assert!(sessions.admit(&login("old"), busy.expose()));
            sessions.open(&login("old"));
        }
        assert_eq!(sessions.ids(&login("old")).len(), MOST);
        assert!(!sessions.admit(&login("old"), idle.expose()));
        assert!(!sessions.admit(&login("new"), busy.expose()));
    }
}
