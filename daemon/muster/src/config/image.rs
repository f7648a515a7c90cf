//! `[image.NAME]`.

use muster_core::name::ImageName;

use super::{
    Image, ImageFiles, SignedLoaders, Source, loading,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "image",
    example: "[image.NAME]",
    keys: &[&["disk_image", "sha256", "kernel", "initrd", "shim", "grub", "version"]],
};

pub fn read(name: Checked<ImageName>, value: Value) -> Checked<Image> {
    let table = Table::open(value, &SHAPE)?;
    let version = table.optional("version", Value::line);
    let files = files(value, &table);
    let signed = loading::signed(&table, files.as_ref().ok().and_then(signed_beside).unwrap_or_default());
    Ok(Image { name: name?, version: version?, files: files?, signed: signed? })
}

/// The pair that a distribution ships with its netboot kernel: beside it in Debian and Ubuntu, and
/// in `EFI/BOOT` of the tree that has it in `images/pxeboot`.
fn signed_beside(files: &ImageFiles) -> Option<SignedLoaders> {
    const PAIRS: [[&str; 2]; 6] = [
        ["bootnetx64.efi", "grubx64.efi"],
        ["bootnetaa64.efi", "grubaa64.efi"],
        ["bootx64.efi", "grubx64.efi"],
        ["bootaa64.efi", "grubaa64.efi"],
        ["../../EFI/BOOT/BOOTX64.EFI", "../../EFI/BOOT/grubx64.efi"],
        ["../../EFI/BOOT/BOOTAA64.EFI", "../../EFI/BOOT/grubaa64.efi"],
    ];
    let ImageFiles::Kernel { kernel: Source::Path(kernel), .. } = files else { return None };
    let folder = kernel.parent()?;
    let mut pairs = PAIRS.into_iter().map(|pair| pair.map(|name| folder.join(name)));
    let [shim, grub] = pairs.find(|pair| pair.iter().all(|path| path.is_file()))?.map(Source::Path);
    Some(SignedLoaders { shim: Some(shim), grub: Some(grub) })
}

fn files(image: Value, table: &Table) -> Checked<ImageFiles> {
    let disk = table.optional("disk_image", source);
    let sha256 = table.placed("sha256", Value::parse);
    let kernel = table.placed("kernel", source);
    let initrds = table.placed("initrd", |list| list.list(source));
    match (disk?, kernel?, initrds?, sha256?) {
        (Some(source), None, None, sha256) => Ok(ImageFiles::Disk { source, sha256: sha256.map(|(sum, _)| sum) }),
        (None, Some((kernel, _)), initrds, None) => {
            Ok(ImageFiles::Kernel { kernel, initrds: initrds.map(|(list, _)| list).unwrap_or_default() })
        }
        (Some(_), Some((_, extra)), ..) | (Some(_), _, Some((_, extra)), _) => Err(extra.refuse_key(
            format!("`{}` does not go with `disk_image`", extra.key),
            "keep either `disk_image`, or `kernel` with `initrd`",
        )),
        (None, Some(_), _, Some((_, sha256))) => {
            Err(sha256.refuse_key("`sha256` is checked only for a `disk_image`", "remove it"))
        }
        (None, None, ..) => Err(image.refuse_key(
            format!("image `{}` has neither `disk_image` nor `kernel`", image.key),
            "give the path or URL of a `disk_image`, or of a `kernel` with its `initrd`",
        )),
    }
}

pub fn source(value: Value) -> Checked<Source> {
    match Source::url(&value.line()?) {
        Ok(Some(url)) => Ok(url),
        Ok(None) => value.path().map(Source::Path),
        Err(bad) => Err(value.refuse(bad.to_string(), Source::HOW_TO_WRITE)),
    }
}
