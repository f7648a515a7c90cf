//! The files of an ISO or tree, as an installer fetches them.

use std::sync::Arc;

use reqwest::{Method, header::HeaderMap};

use super::{
    ImageError, ImageStore, Slice,
    tree::{self, Folder},
};
use crate::config::{Image, ImageFiles, Source};

pub enum RepositoryFile {
    Local(Slice),
    /// The answer of a mirror whose credentials machines do not get.
    Relayed(reqwest::Response),
}

impl ImageStore {
    /// `None` for an image that is no ISO.
    pub async fn whole_iso(&self, image: &Image) -> Result<Option<Slice>, ImageError> {
        let ImageFiles::Iso { source, sha256, .. } = &image.files else { return Ok(None) };
        Ok(Some(self.patiently(image, self.iso(image, source, *sha256)).await?.whole))
    }

    /// `method` and `headers` are for a mirror. `None` where there is no such file.
    pub async fn repository_file(
        &self,
        image: &Arc<Image>,
        path: &str,
        method: Method,
        headers: HeaderMap,
    ) -> Result<Option<RepositoryFile>, ImageError> {
        if !tree::stays_inside(path) || tree::is_folder(path) {
            return Ok(None);
        }
        let file = match &image.files {
            ImageFiles::Iso { source, sha256, .. } => {
                self.patiently(image, self.iso(image, source, *sha256)).await?.file(path)
            }
            ImageFiles::Tree { source: Source::Path(root), .. } => {
                let (root, path) = (root.clone(), path.to_owned());
                let open = self.blocking(move |store| {
                    let file = Folder::open(&root, &store.shelf.state_dir).and_then(|folder| folder.file(&path));
                    file.map_err(|error| ImageError::read(&Source::Path(root), error))
                });
                open.await?
            }
            ImageFiles::Tree { source: Source::Url(tree), .. } if tree::has_credentials(tree) => {
                let Some(url) = tree::url_in(tree, path) else { return Ok(None) };
                return Ok(self.ask_mirror(tree, method, url, headers).await?.map(RepositoryFile::Relayed));
            }
            _ => None,
        };
        Ok(file.map(RepositoryFile::Local))
    }
}
