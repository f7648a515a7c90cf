//! Fetching all that an image needs, before a machine asks.

use std::sync::Arc;

use muster_core::firmware::Arch;

use super::{
    ImageError, ImageStore,
    contents::{Contents, remote},
    item::Item,
    needs::Needs,
};
use crate::{
    config::{Image, ImageFiles, Source},
    render::BootFile,
};

impl ImageStore {
    /// Fetches what is missing.
    pub async fn prepare(&self, image: &Arc<Image>) -> Result<(), ImageError> {
        let contents = self.contents(image).await?;
        self.fill(image, contents.as_ref(), None, false).await
    }

    /// As [`Self::prepare`], but a remote tree or stream is read anew. Machines keep getting the
    /// earlier build until the new one is complete.
    pub async fn pull(&self, image: &Arc<Image>, arch: Option<Arch>) -> Result<(), ImageError> {
        let Some((url, key)) = remote(image) else {
            let contents = self.contents(image).await?;
            return self.fill(image, contents.as_ref(), arch, false).await;
        };
        let contents = self.look(image, url).await?;
        self.fill(image, Some(&contents), arch, true).await?;
        self.remember(image, key, &contents)
    }

    /// A disk image is written by muster's ramdisk. Other images need none.
    pub async fn prepare_ramdisk_for(&self, image: &Image, arch: Option<Arch>) -> Result<(), ImageError> {
        if matches!(image.files, ImageFiles::Disk { .. }) {
            for file in [BootFile::Kernel, BootFile::Initrd(0)] {
                self.ramdisk_file(arch.unwrap_or_else(|| usual_arch(None)), file).await.transpose()?;
            }
        }
        Ok(())
    }

    async fn fill(
        &self,
        image: &Image,
        contents: Option<&Contents>,
        arch: Option<Arch>,
        renews: bool,
    ) -> Result<(), ImageError> {
        if let ImageFiles::Disk { source, sha256 } = &image.files {
            self.obtain_for(image, Item::whole(source, *sha256), false).await?;
            self.fetch_disk_image(source, *sha256).await?;
        }
        let needs = Needs::of(image, contents, arch.unwrap_or_else(|| usual_arch(contents)))?;
        for item in needs.into_iter().flat_map(Needs::all) {
            let is_outdated = renews && item.sha256.is_none() && matches!(item.from, Source::Url(_));
            self.obtain_for(image, item, is_outdated).await?;
        }
        Ok(())
    }
}

/// The image's only architecture, or else this host's.
pub(super) fn usual_arch(contents: Option<&Contents>) -> Arch {
    contents.and_then(|contents| contents.layout.arch()).or(Arch::from_name(std::env::consts::ARCH)).unwrap_or_default()
}
