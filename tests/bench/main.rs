//! muster and the servers that it replaces, under the same load in one run. docs/performance.md has the method.

mod clients;
mod figures;
mod runs;
mod servers;
mod site;
mod storm;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

type Run = fn() -> Result<()>;

const RUNS: [(&str, Run); 5] = [
    ("leases", runs::leases),
    ("tftp", runs::tftp),
    ("http", runs::http),
    ("storm", storm::compare),
    ("start", runs::start),
];

fn main() -> Result<()> {
    // Cargo passes `--bench`.
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let names = RUNS.map(|(name, _)| name);
    ensure!(wanted.iter().all(|word| names.contains(&word.as_str())), "the benchmarks are {}", names.join(", "));
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    figures::print_heading();
    RUNS.iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
        .try_for_each(|(_, run)| run())
}
