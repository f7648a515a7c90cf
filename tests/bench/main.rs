//! muster and the servers that it replaces, under the same load in one run. docs/performance.md has the method.

mod figures;
mod runs;
mod servers;
mod storm;

use anyhow::{Result, ensure};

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
    figures::print_heading();
    RUNS.iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
        .try_for_each(|(_, run)| run())
}
