//! `[image.NAME]`.

use muster_core::name::ImageName;
use url::Url;

use super::{
    Image, ImageFiles, Source,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape =
    Shape { kind: "image", example: "[image.NAME]", keys: &[&["disk_image", "sha256", "kernel", "initrd", "version"]] };

pub fn read(name: Checked<ImageName>, value: Value) -> Checked<Image> {
    let table = Table::open(value, &SHAPE)?;
    let version = table.optional("version", Value::line);
    let files = files(value, &table);
    Ok(Image { name: name?, version: version?, files: files? })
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

fn source(value: Value) -> Checked<Source> {
    let text = value.line()?;
    let mend = "give a path, or a URL that starts with http:// or https://";
    let lower = text.to_ascii_lowercase();
    if !(text.contains("://") || lower.starts_with("http:") || lower.starts_with("https:")) {
        return value.path().map(Source::Path);
    }
    match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Source::Url(url)),
        Ok(url) => Err(value.refuse(format!("muster does not fetch {} URLs", url.scheme()), mend)),
        Err(error) => Err(value.refuse(format!("this is not a valid URL: {error}"), mend)),
    }
}
