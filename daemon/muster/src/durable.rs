//! Files that are written whole or not at all, and that outlast a power cut.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::Path,
};

use tempfile::NamedTempFile;

pub const PRIVATE: u32 = 0o600;

/// Fails if there is such a file. Makes its folder.
pub fn create(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    draft(path, content.as_ref(), Permissions::from_mode(mode))?.persist_noclobber(path)?;
    sync_folders(path)
}

/// Makes its folder.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    draft(path, content.as_ref(), Permissions::from_mode(mode))?.persist(path)?;
    sync_folders(path)
}

/// Behind any link, and with the owner and mode that it has.
pub fn overwrite(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let path = path.canonicalize()?;
    let before = path.metadata()?;
    let draft = draft(&path, content.as_ref(), before.permissions())?;
    fchown(draft.as_file(), Some(before.uid()), Some(before.gid()))?;
    draft.persist(&path)?;
    sync_folders(&path)
}

/// It may be gone already.
pub fn delete(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| sync_folders(path)),
    }
}

fn draft(path: &Path, content: &[u8], permissions: Permissions) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // Its name starts with a dot, so no configuration takes it in meanwhile.
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

fn sync_folders(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder)?.sync_all()?;
    // The folder may be new too. If the one above cannot be opened, it was not made by us.
    folder.parent().and_then(|above| File::open(above).ok()).map_or(Ok(()), |above| above.sync_all())
}
