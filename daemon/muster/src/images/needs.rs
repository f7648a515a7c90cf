//! Which files boot an image on one architecture.

use muster_core::firmware::Arch;

use super::{ImageError, contents::Contents, item::Item, layout::Member};
use crate::config::{Distribution, Image, ImageFiles, OwnBootFiles, Source};

#[derive(Debug, Clone)]
pub(super) struct Needs {
    pub kernel: Item,
    pub initrds: Vec<Item>,
    pub rootfs: Option<Item>,
    pub shim: Option<Item>,
    pub grub: Option<Item>,
}

impl Needs {
    /// `None` for a disk image, which muster's ramdisk boots.
    pub fn of(image: &Image, contents: Option<&Contents>, arch: Arch) -> Result<Option<Self>, ImageError> {
        let whole = |source: &Source| Item::whole(source, None);
        let (kernel, initrds, rootfs) = match &image.files {
            ImageFiles::Disk { .. } => return Ok(None),
            ImageFiles::Kernel { kernel, initrds, rootfs } => (Some(kernel), initrds.as_slice(), rootfs.as_ref()),
            ImageFiles::Iso { own, .. } | ImageFiles::Tree { own, .. } => {
                let OwnBootFiles { kernel, initrds } = own;
                (kernel.as_ref(), initrds.as_slice(), None)
            }
            ImageFiles::Stream { .. } => (None, [].as_slice(), None),
        };
        let layout = contents.map(|contents| &contents.layout);
        let build = layout.and_then(|layout| layout.build_for(arch));
        if let Some(layout) = layout.filter(|layout| build.is_none() && !layout.builds.is_empty()) {
            let offered: Vec<&str> = layout.builds.iter().filter_map(|build| build.arch.as_deref()).collect();
            return Err(ImageError::WrongArch { image: image.name.clone(), offered: offered.join(", "), arch });
        }
        let build = build.cloned().unwrap_or_default();
        let found = |member: Option<Member>| contents?.item(&member?);
        let lacks = |what, mend| ImageError::Lacks { image: image.name.clone(), what, mend };
        let distribution = layout.and_then(|layout| layout.distribution);

        let kernel = kernel.map(whole).or(found(build.kernel)).ok_or_else(|| lacks("a kernel", no_kernel(image)))?;
        let mut initrds: Vec<Item> = initrds.iter().map(whole).collect();
        if initrds.len() < image.initrd_count() {
            initrds.push(found(build.initrd).ok_or_else(|| match distribution {
                Some(Distribution::Debian) => lacks("an initrd that can install over the network", NETBOOT_INITRD),
                _ => lacks("an initrd", "give it `kernel` and `initrd`"),
            })?);
        }
        let rootfs = rootfs.map(whole).or(found(build.rootfs));
        if rootfs.is_none() && distribution.is_some_and(Distribution::is_coreos) {
            return Err(lacks("images/pxeboot/rootfs.img", "use the full live ISO, not a minimal one"));
        }
        let shim = image.signed.shim.as_ref().map(whole).or(found(build.shim));
        let grub = image.signed.grub.as_ref().map(whole).or(found(build.grub));
        Ok(Some(Self { kernel, initrds, rootfs, shim, grub }))
    }

    pub fn all(self) -> impl Iterator<Item = Item> {
        [self.kernel].into_iter().chain(self.initrds).chain(self.rootfs).chain(self.shim).chain(self.grub)
    }
}

const NETBOOT_INITRD: &str = "the one on Debian's CD images works only from a disc, so add `kernel` and `initrd` \
    with `linux` and `initrd.gz` from dists/SUITE/main/installer-ARCH/current/images/netboot/debian-installer/ARCH \
    of a mirror, or give the mirror as `tree`";

fn no_kernel(image: &Image) -> &'static str {
    match image.files {
        ImageFiles::Tree { .. } => {
            "`tree` is the folder with .treeinfo and images/pxeboot, or the root of a Debian mirror \
             with `version` naming the suite; for anything else add `kernel` and `initrd`"
        }
        ImageFiles::Stream { .. } => "its stream must locate files by http:// or https://",
        _ => "use a distribution's install ISO, or add `kernel` and `initrd`",
    }
}
