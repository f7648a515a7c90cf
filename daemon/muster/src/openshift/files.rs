//! Reading and writing in a cluster's folder.

use std::{
    fs::{self, DirBuilder},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use muster_core::{cluster::Installation, secret::Secret};
use serde_json::Value;

use super::Error;
use crate::durable;

pub fn make_folder(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::file("make", path))
}

/// Whole or not at all, with mode 0600. A file that is so already is left alone.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    let (folder, content) = (path.parent().unwrap_or(path), content.as_ref());
    if fs::read(path).is_ok_and(|found| found == content) {
        return Ok(());
    }
    make_folder(folder)?;
    durable::replace(path, content, durable::PRIVATE).map_err(Error::file("write", path))
}

pub fn read(path: &Path) -> Result<String, Error> {
    fs::read_to_string(path).map_err(Error::file("read", path))
}

/// A file or a folder, which may be gone already.
pub fn remove(path: &Path) -> Result<(), Error> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::file("remove", path)(error)),
        _ => Ok(()),
    }
}

/// A file for each, since the installer reads only one object from a file. JSON is YAML too.
pub fn of_manifests(objects: &[Value]) -> impl Iterator<Item = (String, String)> {
    objects.iter().enumerate().map(|(index, object)| (format!("99_muster-{index:04}.yaml"), format!("{object:#}\n")))
}

/// From an installer's directory.
pub fn take_credentials(folder: &Path, installation: &mut Installation) -> Result<(), Error> {
    installation.kubeconfig = Some(Secret::new(read(&folder.join("auth/kubeconfig"))?));
    let password = read(&folder.join("auth/kubeadmin-password")).ok();
    installation.kubeadmin_password = password.map(|text| Secret::new(text.trim().to_owned()));
    Ok(())
}

/// As an installer would leave them, so that the cluster can be taken up again if the database is lost.
pub fn keep_credentials(folder: &Path, kubeconfig: Option<&Secret>, password: Option<&Secret>) -> Result<(), Error> {
    let given = [("auth/kubeconfig", kubeconfig), ("auth/kubeadmin-password", password)];
    given.into_iter().try_for_each(|(name, secret)| secret.map_or(Ok(()), |it| write(&folder.join(name), it.expose())))
}
