//! `muster machine import` and `export`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::Args;

use super::{
    client::Client,
    completion,
    orders::count,
    output::{self, or_dash},
    selection::Filter,
};
use crate::{
    api::{ExportFormat, LARGEST_BODY},
    config::encoding,
    import::{Import, Imported, ImportedMachine, SourceFormat},
};

/// Leaves room for JSON's escapes.
const LARGEST_FILE: usize = LARGEST_BODY / 2;
/// Of a zip archive, as .xlsx and .ods are, and of the older .xls.
const WORKBOOK_MARKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

#[derive(Args)]
pub(super) struct Wanted {
    /// A spreadsheet saved as CSV, dnsmasq's configuration, or dhcpd.conf; `-` is standard input
    file: PathBuf,
    /// Check everything, say what would be declared, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// They run a system already: send their netboots to their disks, until an `install --wipe`
    #[arg(long)]
    installed: bool,
    /// For new machines whose row names none
    #[arg(long, value_name = "NAME", add = completion::profiles())]
    profile: Option<String>,
    /// Read the column of BMC addresses, and log in as this [bmc.NAME] says
    #[arg(long, value_name = "NAME")]
    bmc: Option<String>,
    /// Do not read this column; may be repeated
    #[arg(long, value_name = "HEADING")]
    ignore_column: Vec<String>,
    /// [default: told from the file]
    #[arg(long)]
    format: Option<SourceFormat>,
}

pub(super) async fn import(client: Client, wanted: Wanted) -> anyhow::Result<()> {
    let Wanted { file, dry_run, installed, profile, bmc, ignore_column: ignore_columns, format } = wanted;
    let import = Import { text: read_text(&file)?, format, profile, bmc, ignore_columns, installed, dry_run };
    let imported: Imported = client.patient().post("/v1/import/machines", &import).await?;
    output::json(&imported)?;
    let Imported { machines, notes, .. } = &imported;
    output::table(["NAME", "MAC", "IP", "PROFILE", "RESULT"], machines.iter().map(row))?;
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    let added = machines.iter().filter(|it| it.added).count();
    let marked = machines.iter().filter(|it| it.marked_installed).count();
    let verb = if dry_run { "dry run, nothing is changed; would add" } else { "added" };
    let known = machines.len() - added;
    output::line(&format!("{verb} {}; declared already: {known}; marked as installed: {marked}", count(added)))
}

fn row(machine: &ImportedMachine) -> [String; 5] {
    fn list(items: &[impl ToString]) -> String {
        or_dash(items.iter().map(ToString::to_string).reduce(|all, next| format!("{all},{next}")))
    }
    let result = match (machine.added, machine.marked_installed) {
        (true, true) => "new, installed",
        (true, false) => "new",
        (false, true) => "marked as installed",
        (false, false) => "unchanged",
    };
    [
        machine.name.to_string(),
        list(&machine.mac),
        list(&machine.ip),
        or_dash(machine.profile.as_ref()),
        result.to_owned(),
    ]
}

/// Bytes that are not UTF-8 are passed over: they can be in a comment or a note, but in no name or address.
pub(super) fn read_text(file: &Path) -> anyhow::Result<String> {
    let (mut bytes, shown) = (Vec::new(), file.display());
    let source: io::Result<Box<dyn Read>> =
        if file == Path::new("-") { Ok(Box::new(io::stdin())) } else { File::open(file).map(|it| Box::new(it) as _) };
    let read = source.and_then(|source| source.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {shown}"))?;
    ensure!(bytes.len() <= LARGEST_FILE, "{shown} is larger than {} MiB; split it", LARGEST_FILE >> 20);
    if WORKBOOK_MARKS.iter().any(|mark| bytes.starts_with(mark)) {
        bail!("{shown} is a workbook; save its sheet as CSV, and import that");
    }
    let text = encoding::decode(&bytes).text;
    ensure!(
        !text.contains('\0'),
        "{shown} is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8"
    );
    Ok(text)
}

pub(super) async fn export(client: &Client, filter: &Filter, format: ExportFormat) -> anyhow::Result<()> {
    output::line(&client.text(&format!("{}?{}", format.route(), filter.query())).await?)
}
