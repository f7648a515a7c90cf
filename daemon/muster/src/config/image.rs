//! `[image.NAME]`.

use muster_core::name::ImageName;

use super::{
    Distribution, Image, ImageFiles, OwnBootFiles, SignedLoaders, Source, loading,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape =
    Shape { kind: "image", example: "[image.NAME]", keys: &[FILE_KEYS, &["shim", "grub", "distribution", "version"]] };
const FILE_KEYS: &[&str] = &["disk_image", "iso", "tree", "stream", "kernel", "initrd", "rootfs", "sha256"];
/// The key that decides an image's kind, and those that may stand beside it.
const KINDS: [(&str, &[&str]); 5] = [
    ("disk_image", &["sha256"]),
    ("iso", &["sha256", "kernel", "initrd"]),
    ("tree", &["kernel", "initrd"]),
    ("stream", &[]),
    ("kernel", &["initrd", "rootfs"]),
];

pub fn read(name: Checked<ImageName>, value: Value) -> Checked<Image> {
    let table = Table::open(value, &SHAPE)?;
    let version = table.optional("version", Value::line);
    let distribution = table.optional("distribution", |name| name.choice(&Distribution::ALL.map(|it| (it.word(), it))));
    let files = files(value, &table);
    let signed = loading::signed(&table, files.as_ref().ok().and_then(signed_beside).unwrap_or_default());
    Ok(Image { name: name?, distribution: distribution?, version: version?, files: files?, signed: signed? })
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
    let kernel = match files {
        ImageFiles::Kernel { kernel, .. } => kernel,
        ImageFiles::Iso { own, .. } | ImageFiles::Tree { own, .. } => own.kernel.as_ref()?,
        ImageFiles::Disk { .. } | ImageFiles::Stream { .. } => return None,
    };
    let Source::Path(kernel) = kernel else { return None };
    let folder = kernel.parent()?;
    let mut pairs = PAIRS.into_iter().map(|pair| pair.map(|name| folder.join(name)));
    let [shim, grub] = pairs.find(|pair| pair.iter().all(|path| path.is_file()))?.map(Source::Path);
    Some(SignedLoaders { shim: Some(shim), grub: Some(grub) })
}

fn files(image: Value, table: &Table) -> Checked<ImageFiles> {
    let [disk, iso, tree, stream, kernel, rootfs] =
        ["disk_image", "iso", "tree", "stream", "kernel", "rootfs"].map(|key| table.optional(key, source));
    let sha256 = table.optional("sha256", Value::parse);
    let initrds = table.optional("initrd", |list| list.list(source));
    let (sha256, rootfs) = (sha256?, rootfs?);
    let own = OwnBootFiles { kernel: kernel?, initrds: initrds?.unwrap_or_default() };
    let files = match (disk?, iso?, tree?, stream?, own) {
        (Some(source), ..) => ImageFiles::Disk { source, sha256 },
        (_, Some(source), _, _, own) => ImageFiles::Iso { source, sha256, own },
        (_, _, Some(source), _, own) => ImageFiles::Tree { source, own },
        (_, _, _, Some(source), _) => ImageFiles::Stream { source },
        (.., OwnBootFiles { kernel: Some(kernel), initrds }) => ImageFiles::Kernel { kernel, initrds, rootfs },
        _ => {
            return Err(image.refuse_key(
                format!("image `{}` has none of `iso`, `tree`, `stream`, `disk_image` and `kernel`", image.key),
                "give the path or URL of one of them",
            ));
        }
    };
    refuse_strays(table, files.key())?;
    Ok(files)
}

fn refuse_strays(table: &Table, kind: &str) -> Checked<()> {
    let fits = |key: &str| key == kind || KINDS.iter().any(|(main, beside)| *main == kind && beside.contains(&key));
    match FILE_KEYS.iter().filter(|key| !fits(key)).find_map(|key| table.get(key)) {
        None => Ok(()),
        Some(stray) if stray.key == "sha256" => {
            Err(stray.refuse_key("`sha256` is checked only for a `disk_image` or an `iso`", "remove it"))
        }
        Some(stray) => Err(stray.refuse_key(
            format!("`{}` does not go with `{kind}`", stray.key),
            format!("keep either `{kind}` or `{}`", stray.key),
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
