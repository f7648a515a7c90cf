//! The keys `disk` and `wipe_disks`.

use muster_core::disk::{DiskHint, Pick};

use super::{
    problem::{Checked, Reported},
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "disk",
    example: "a device path, or as { serial = \"…\" }",
    keys: &[&["serial", "wwn", "path", "model", "size", "rotational", "pick"]],
};

pub fn target(value: Value) -> Checked<DiskHint> {
    let hint = hint(value)?;
    if hint.pick.is_some() && hint.names_a_disk() {
        let cause = "`pick` chooses among disks that fit a description, but `serial`, `wwn` and `path` name one";
        return Err(value.refuse(cause, "remove `pick`"));
    }
    Ok(hint)
}

pub fn to_wipe(list: Value) -> Checked<Vec<DiskHint>> {
    list.list(|entry| match hint(entry)? {
        DiskHint { pick: Some(_), .. } => Err(entry.refuse(
            "`wipe_disks` takes no `pick`, as muster does not choose which data to erase",
            "give each disk an entry that fits it alone",
        )),
        hint => Ok(hint),
    })
}

fn hint(value: Value) -> Checked<DiskHint> {
    if value.node.is_str() {
        return device(value).map(|path| DiskHint::path(&path));
    }
    let table = Table::open(value, &SHAPE)?;
    let [serial, wwn, model] = ["serial", "wwn", "model"].map(|key| table.optional(key, Value::line));
    let path = table.optional("path", device);
    let size = table.optional("size", Value::parse);
    let rotational = table.optional("rotational", Value::boolean);
    let pick = table.optional("pick", |pick| pick.choice(&[("smallest", Pick::Smallest), ("largest", Pick::Largest)]));
    let hint = DiskHint {
        path: path?,
        serial: serial?,
        wwn: wwn?,
        model: model?,
        size: size?,
        rotational: rotational?,
        pick: pick?,
    };
    if table.has_refused_a_key() {
        return Err(Reported);
    }
    if hint == DiskHint::default() {
        let mend = "give any of `serial`, `wwn`, `path`, `model`, `size` and `rotational`";
        return Err(value.refuse(format!("`{}` says nothing about its disk", value.key), mend));
    }
    Ok(hint)
}

fn device(value: Value) -> Checked<String> {
    let path = value.line()?;
    if path.strip_prefix("/dev/").is_none_or(str::is_empty) {
        let mend = "give a path under /dev/, such as \"/dev/sda\", or write { serial = \"…\" }";
        return Err(value.refuse(format!("{path:?} is not the path of a device"), mend));
    }
    Ok(path)
}
