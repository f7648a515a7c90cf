//! muster's own key. It lives beside the database, not in it: losing the database must not lock
//! muster out of what it has installed.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use russh::keys::{
    PrivateKey,
    ssh_key::{self, LineEnding, private::Ed25519Keypair},
};

use crate::{durable, random};

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("cannot use muster's SSH key {}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("muster's SSH key {} is damaged; restore it, or remove it and give installed machines the new one", path.display())]
    Damaged { path: PathBuf, source: ssh_key::Error },
}

#[derive(Clone)]
pub struct SshKey {
    pub(super) private: Arc<PrivateKey>,
    public_line: Arc<str>,
}

impl SshKey {
    pub fn path(state_dir: &Path) -> PathBuf {
        state_dir.join("ssh/id_ed25519")
    }

    pub fn load_or_generate(state_dir: &Path) -> Result<Self, KeyError> {
        let path = Self::path(state_dir);
        let file_error = |source| KeyError::File { path: path.clone(), source };
        let damaged = |source| KeyError::Damaged { path: path.clone(), source };
        let private = match fs::read(&path) {
            Ok(pem) => PrivateKey::from_openssh(pem).map_err(damaged)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let mut private = PrivateKey::from(Ed25519Keypair::from_seed(&random::bytes()));
                private.set_comment("muster");
                write_private(&path, &private.to_openssh(LineEnding::LF).map_err(damaged)?).map_err(file_error)?;
                private
            }
            Err(error) => return Err(file_error(error)),
        };
        let public_line = private.public_key().to_openssh().map_err(damaged)?.into();
        Ok(Self { private: Arc::new(private), public_line })
    }

    /// The public half, as a line for `authorized_keys`.
    pub fn public_line(&self) -> &str {
        &self.public_line
    }
}

pub(super) fn write_private(path: &Path, pem: &str) -> io::Result<()> {
    durable::create(path, pem, durable::PRIVATE)
}
