//! Rounds, medians, and the table that is printed.

use std::{fmt, time::Duration};

use anyhow::{Context, Result};

const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
pub enum Aim {
    AtLeast(f64),
    AtMost(f64),
}

impl fmt::Display for Aim {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(out, "≥ {least}"),
            Self::AtMost(most) => write!(out, "≤ {most}"),
        }
    }
}

/// The contenders take turns, so that a change in the machine's load meets them all. Gives each one's median of each figure.
pub fn medians<Who: Copy + fmt::Debug, const CONTENDERS: usize, const FIGURES: usize>(
    contenders: [Who; CONTENDERS],
    mut measure: impl FnMut(Who) -> Result<[f64; FIGURES]>,
) -> Result<[[f64; FIGURES]; CONTENDERS]> {
    let mut rounds = contenders.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (who, own) in contenders.iter().zip(&mut rounds) {
            let figures = measure(*who).with_context(|| format!("in a round of {who:?}"))?;
            eprintln!("{who:?}: {}", figures.map(rounded).join(", "));
            own.push(figures);
        }
    }
    Ok(rounds.map(|own| std::array::from_fn(|figure| quantile(own.iter().map(|round| round[figure]).collect(), 0.5))))
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(((values.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub fn mib_per_second(bytes: usize, time: Duration) -> f64 {
    bytes as f64 / f64::from(1 << 20) / time.as_secs_f64()
}

pub fn print_heading() {
    println!("| Figure | muster | Peers | Ratio | Aim | |\n|---|---|---|---|---|---|");
}

/// The aim is for the ratio to the first of the peers, or for the figure itself where there is none.
pub fn print_row(what: &str, ours: f64, peers: &[(&str, f64)], aim: Aim) {
    let ratio = peers.first().map(|(_, theirs)| ours / theirs);
    let is_met = match aim {
        Aim::AtLeast(least) => ratio.unwrap_or(ours) >= least,
        Aim::AtMost(most) => ratio.unwrap_or(ours) <= most,
    };
    let peers = Vec::from_iter(peers.iter().map(|(name, theirs)| format!("{name} {}", rounded(*theirs)))).join("; ");
    let (ratio, verdict) =
        (ratio.map(|it| format!("{it:.2}")).unwrap_or_default(), if is_met { "met" } else { "**missed**" });
    println!("| {what} | {} | {peers} | {ratio} | {aim} | {verdict} |", rounded(ours));
}

pub fn print_figure(what: &str, figure: f64) {
    println!("| {what} | {} | | | | |", rounded(figure));
}

fn rounded(figure: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|step| figure < **step).count();
    format!("{figure:.decimals$}")
}
