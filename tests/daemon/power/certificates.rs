//! An authority, and a certificate that it has signed for 127.0.0.1.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use muster_lab::CommandExt;

/// Writes `ca.crt`, `ca.key`, `tls.crt` and `tls.key`, and gives the paths of the last two.
pub fn make(folder: &Path) -> Result<(PathBuf, PathBuf)> {
    let signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", "-addext keyUsage=keyCertSign"), ("tls", signed)] {
        let words =
            format!("req -x509 -nodes -newkey rsa:2048 -subj /CN={name} -out {name}.crt -keyout {name}.key {more}");
        Command::new("openssl").args(words.split(' ')).current_dir(folder).checked()?;
    }
    Ok((folder.join("tls.crt"), folder.join("tls.key")))
}
