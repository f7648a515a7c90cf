//! `server.ipxe_build`: the operator's own command that builds iPXE.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use muster_core::firmware::{Arch, Efi, Loader};

use crate::config::{
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "ipxe_build",
    example: "[server.ipxe_build]",
    keys: &[&["command", "script", "loaders", "inputs", "timeout"]],
};
/// What DHCP offers first to a PC.
const USUAL_LOADERS: [Loader; 2] = [Loader::BiosUndi, Loader::Efi(Arch::X86_64, Efi::SnpOnly)];
const USUAL_TIMEOUT: Duration = Duration::from_mins(20);

#[derive(Debug, Clone)]
pub struct IpxeBuild {
    /// An absolute path, or a bare name to look for in `PATH`.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// Where the command runs: beside the file that names it.
    pub folder: PathBuf,
    /// `None` for the built-in one.
    pub script: Option<PathBuf>,
    /// The loaders to build, each with its target in iPXE's Makefile.
    pub targets: BTreeMap<Loader, String>,
    /// More files whose content decides what is built.
    pub inputs: Vec<PathBuf>,
    /// For each loader.
    pub timeout: Duration,
}

pub fn read(value: Value) -> Checked<IpxeBuild> {
    let table = Table::open(value, &SHAPE)?;
    let command = table.optional("command", command);
    let script = table.optional("script", Value::path);
    let targets = table.optional("loaders", targets);
    let inputs = table.optional("inputs", |list| list.list(Value::path));
    let timeout = table.optional("timeout", |timeout| timeout.duration(Duration::from_secs(1)));
    let (program, arguments) = command?.ok_or_else(|| {
        value.refuse_key("`ipxe_build` has no `command`", "name your program, as in command = [\"./build-ipxe\"]")
    })?;
    let usual = || USUAL_LOADERS.into_iter().filter_map(|loader| Some((loader, make_target(loader)?))).collect();
    Ok(IpxeBuild {
        program,
        arguments,
        folder: value.place.file.path.parent().unwrap_or(Path::new("/")).to_owned(),
        script: script?,
        targets: targets?.unwrap_or_else(usual),
        inputs: inputs?.unwrap_or_default(),
        timeout: timeout?.unwrap_or(USUAL_TIMEOUT),
    })
}

fn command(value: Value) -> Checked<(PathBuf, Vec<String>)> {
    let mend = "no shell reads it, so list the program and each argument, as in [\"./build-ipxe\", \"--quiet\"]";
    if value.node.as_array().is_none() {
        return Err(value.mistyped("a list", mend));
    }
    // Arguments keep their white space.
    let words =
        value.list(|word| Ok((word, word.node.as_str().ok_or_else(|| word.mistyped("a list of texts", mend))?)))?;
    let Some(((program, name), arguments)) = words.split_first() else {
        return Err(value.refuse("`command` is empty", mend));
    };
    let program = if name.contains('/') { program.path()? } else { program.line()?.into() };
    Ok((program, arguments.iter().map(|(_, text)| (*text).to_owned()).collect()))
}

fn targets(value: Value) -> Checked<BTreeMap<Loader, String>> {
    let names: Vec<_> = Loader::all().map(|loader| (loader.file_name(), loader)).collect();
    let targets = value.list(|name| {
        let loader = name.choice(&names)?;
        let target = make_target(loader).ok_or_else(|| {
            let mend = format!("remove it here, and supply it with `muster ipxe add {loader} FILE`");
            name.refuse(format!("{loader} is signed, so it cannot be built"), mend)
        })?;
        Ok((loader, target))
    })?;
    if targets.is_empty() {
        return Err(value.refuse("`loaders` is empty", "name a loader, such as \"snponly.efi\", or remove the key"));
    }
    Ok(targets.into_iter().collect())
}

fn make_target(loader: Loader) -> Option<String> {
    let Loader::Efi(arch, program) = loader else { return Some(format!("bin/{loader}")) };
    let platform = match arch {
        Arch::X86_64 => "x86_64",
        Arch::Aarch64 => "arm64",
    };
    let drivers = match program {
        Efi::SnpOnly => "snponly",
        Efi::Snp => "snp",
        Efi::Ipxe => "ipxe",
        Efi::Shim | Efi::Grub | Efi::IpxeShim | Efi::SignedIpxe => return None,
    };
    Some(format!("bin-{platform}-efi/{drivers}.efi"))
}
