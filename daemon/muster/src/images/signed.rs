//! The shim and GRUB that come with an ISO or tree.

use std::{collections::HashSet, path::Path, sync::Arc};

use muster_core::{
    firmware::{Arch, Efi},
    name::ImageName,
};

use super::{ImageError, ImageStore, StoredFile, contents::Contents, shelf::Shelf};
use crate::config::{Image, ImageFiles, Profile};

/// Which images hold which of the two. One that has not been fetched yet is trusted to hold both.
pub struct HeldLoaders(HashSet<(ImageName, Efi)>);

impl HeldLoaders {
    pub fn of<'a>(state_dir: &Path, images: impl IntoIterator<Item = &'a Arc<Image>>) -> Self {
        let (shelf, mut held) = (Shelf::at(state_dir), HashSet::new());
        for image in images.into_iter().filter(|image| may_hold(image)) {
            let Ok(contents) = Contents::at_hand(&shelf, image) else { continue };
            for program in [Efi::Shim, Efi::Grub] {
                if contents.as_ref().is_none_or(|it| it.layout.builds.iter().any(|it| it.loader(program).is_some())) {
                    held.insert((image.name.clone(), program));
                }
            }
        }
        Self(held)
    }

    /// Whether the profile needs no `program` of the host's.
    pub fn provides(&self, profile: &Profile, program: Efi) -> bool {
        profile.own_loader(program).is_some() || self.0.contains(&(profile.image.name.clone(), program))
    }
}

fn may_hold(image: &Image) -> bool {
    matches!(image.files, ImageFiles::Iso { .. } | ImageFiles::Tree { .. })
}

impl ImageStore {
    /// The shim or GRUB that the profile names, or else that its image holds.
    pub async fn loader(&self, profile: &Profile, arch: Arch, program: Efi) -> Option<Result<StoredFile, ImageError>> {
        let image = &profile.image;
        if let Some(source) = profile.own_loader(program) {
            return Some(self.fetch(source, None).await);
        }
        if !(may_hold(image) && matches!(program, Efi::Shim | Efi::Grub)) {
            return None;
        }
        let stored = async {
            let contents = self.contents(image).await?;
            match contents.and_then(|it| it.item(it.layout.build_for(arch)?.loader(program)?)) {
                Some(item) => self.obtain_for(image, item, false).await.map(Some),
                None => Ok(None),
            }
        };
        self.patiently(image, stored).await.transpose()
    }
}
