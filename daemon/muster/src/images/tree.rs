//! The files of an install tree, in a folder or on a web server.

use std::{
    io,
    path::{Path, PathBuf},
};

use url::Url;

use super::slice::Slice;

pub(super) struct Folder {
    root: PathBuf,
    /// muster's keys are no part of a tree that happens to hold them.
    state_dir: Option<PathBuf>,
}

impl Folder {
    pub fn open(root: &Path, state_dir: &Path) -> io::Result<Self> {
        let root = root.canonicalize()?;
        if !root.is_dir() {
            return Err(io::Error::other("it is not a folder; an ISO image is given as `iso`"));
        }
        Ok(Self { state_dir: state_dir.canonicalize().ok().filter(|state| state.starts_with(&root)), root })
    }

    /// `None` for all but a regular file that lies inside once its links are followed.
    pub fn file(&self, path: &str) -> io::Result<Option<Slice>> {
        match self.root.join(path).canonicalize() {
            Ok(real) if self.holds(&real) && real.is_file() => Slice::open(&real).map(Some),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
            _ => Ok(None),
        }
    }

    fn holds(&self, real: &Path) -> bool {
        real.starts_with(&self.root) && !self.state_dir.as_ref().is_some_and(|state| real.starts_with(state))
    }
}

/// Such a URL is never told to a machine.
pub fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || url.query().is_some()
}

/// Whether no web server or file system could take `path` to lead upwards.
pub(super) fn stays_inside(path: &str) -> bool {
    !path.starts_with('/')
        && !path.contains(|it: char| it == '\\' || it.is_control())
        && !path.split('/').any(|name| name.starts_with(".."))
}

/// Whether `path` names a folder by its form alone.
pub(super) fn is_folder(path: &str) -> bool {
    matches!(path.rsplit('/').next(), Some("" | "."))
}

/// A mirror keeps AppStream beside its tree, so `path` may lead upwards, but not with credentials.
pub(super) fn url_in(tree: &Url, path: &str) -> Option<Url> {
    if has_credentials(tree) && !stays_inside(path) {
        return None;
    }
    let mut url = tree.clone();
    let mut names = url.path_segments_mut().ok()?;
    names.pop_if_empty();
    for name in path.split('/').filter(|name| !name.is_empty()) {
        match name {
            ".." => names.pop(),
            _ => names.push(name),
        };
    }
    drop(names);
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_to_nothing_outside_their_tree() {
        let within = |tree: &str, path| url_in(&tree.parse().unwrap(), path).map(String::from);
        assert_eq!(within("http://h/9/Base/os/", "../../App/./a b").unwrap(), "http://h/9/App/a%20b");
        assert_eq!(within("http://u:p@h/os?key", "%2e%2e/a?b").unwrap(), "http://u:p@h/os/%252e%252e/a%3Fb?key");
        for path in ["../x", "a/../../x", ".\t./x", "..;/x", "a\\..\\..\\x", "/x"] {
            assert_eq!(within("http://u:p@h/os/", path), None, "{path}");
        }
    }
}
