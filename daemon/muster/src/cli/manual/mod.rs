//! `muster manual`: the pages are made from the definitions of the command line.

mod configuration;
mod markdown;

use std::{fs, path::Path};

use anyhow::Context;
use clap::Command;
use clap_mangen::Man;

use super::arguments;

const SOURCE: &str = concat!("muster ", env!("CARGO_PKG_VERSION"));
const MANUAL: &str = "muster manual";

const MAIN_PAGE_END: &str = "\
## Files

| | |
|---|---|
| `/etc/muster/muster.toml` | The configuration, with `conf.d/*.toml` beside it. |
| `/var/lib/muster` | The database, muster's SSH key, and stored images and loaders. |
| `/run/muster/api.sock` | The socket by which commands reach the daemon. Root and the group `muster` may open it. |

## See also

`muster.toml`(5), `journalctl`(1), and the whole manual in `/usr/share/doc/muster`.
";

pub(super) fn write_pages(dir: &Path) -> anyhow::Result<()> {
    let mut muster = arguments::command().disable_help_subcommand(true);
    muster.build();
    write_command(dir, &muster, MAIN_PAGE_END)?;
    write(&dir.join("man5"), "muster.toml.5", &configuration::page())
}

fn write_command(dir: &Path, command: &Command, end: &str) -> anyhow::Result<()> {
    let man = Man::new(command.clone()).source(SOURCE).manual(MANUAL).date(" ");
    let mut page = Vec::new();
    man.render(&mut page)?;
    let page = String::from_utf8(page)?.replace(".SH EXTRA", ".SH NOTES") + &markdown::to_roff(end, 2);
    write(&dir.join("man1"), &man.get_filename(), &page)?;
    let mut shown = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    shown.try_for_each(|subcommand| write_command(dir, subcommand, "## See also\n\n`muster`(1)"))
}

fn write(dir: &Path, name: &str, page: &str) -> anyhow::Result<()> {
    let path = dir.join(name);
    // The first line tells man how to read the rest.
    let written =
        fs::create_dir_all(dir).and_then(|()| fs::write(&path, format!(".\\\" -*- coding: UTF-8 -*-\n{page}")));
    written.with_context(|| format!("cannot write {}; use sudo, or name another folder", path.display()))
}
