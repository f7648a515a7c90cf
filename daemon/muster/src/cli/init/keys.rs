//! The public SSH keys of whoever runs `muster init`.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use nix::unistd::User;
use russh::keys::PublicKey;

/// sudo sets `HOME` to root's.
pub fn invoking_home() -> Option<PathBuf> {
    let invoker = env::var("SUDO_USER").ok().and_then(|name| User::from_name(&name).ok()?);
    invoker.map(|user| user.dir).or_else(env::home_dir)
}

/// Each key of `~/.ssh/*.pub` once, as a line of `authorized_keys`.
pub fn of_invoking_user() -> Vec<String> {
    let entries = invoking_home().and_then(|home| fs::read_dir(home.join(".ssh")).ok());
    let mut paths: Vec<PathBuf> = entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.is_file() && path.extension().is_some_and(|it| it == "pub") && !is_certificate(path));
    paths.sort();

    let mut keys: Vec<PublicKey> = Vec::new();
    for path in paths {
        match read(&path) {
            Some(key) if keys.iter().any(|known| known.key_data() == key.key_data()) => {}
            Some(key) => keys.push(key),
            None => eprintln!("muster: left out {}, which is no readable OpenSSH public key", path.display()),
        }
    }
    keys.iter().filter_map(|key| key.to_openssh().ok()).collect()
}

fn is_certificate(path: &Path) -> bool {
    path.to_string_lossy().ends_with("-cert.pub")
}

fn read(path: &Path) -> Option<PublicKey> {
    let text = fs::read_to_string(path).ok()?;
    let line = text.lines().find(|line| !line.trim().is_empty())?;
    PublicKey::from_openssh(&line.split_whitespace().collect::<Vec<_>>().join(" ")).ok()
}
