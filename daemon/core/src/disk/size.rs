//! Sizes of disks, as people write them.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use crate::text::parse_byte_size;

/// `480GB`, `>= 1TiB` or `400GB-2TB`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SizeRange {
    written: String,
    bytes: RangeInclusive<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadSize {
    #[error(
        "{0:?} is not a size; give a number with MB, GB, TB, MiB, GiB or TiB, as in \"480GB\", \">= 1TiB\" or \"400GB-2TB\""
    )]
    Unreadable(String),
    #[error("{0:?} ends before it begins; put the smaller size first")]
    Backwards(String),
}

/// The true sizes of disks that are sold as this one. 1% keeps 500 GB apart from 512 GB, but
/// 1024 GB is sold as 1 TB.
fn sold_as(text: &str) -> Option<RangeInclusive<u64>> {
    let text = text.trim();
    // A bare `480G` could be either kind of gigabyte, and so either of two disks.
    let bytes = parse_byte_size(text).filter(|bytes| *bytes > 0 && text.ends_with(['B', 'b']))? as f64;
    let above = if text.to_ascii_uppercase().ends_with("TB") { 1.025 } else { 1.01 };
    Some((bytes * 0.99) as u64..=(bytes * above) as u64)
}

fn bounds(text: &str) -> Option<RangeInclusive<u64>> {
    Some(if let Some(size) = text.strip_prefix(">=") {
        *sold_as(size)?.start()..=u64::MAX
    } else if let Some(size) = text.strip_prefix("<=") {
        0..=*sold_as(size)?.end()
    } else if let Some(size) = text.strip_prefix('>') {
        sold_as(size)?.end().checked_add(1)?..=u64::MAX
    } else if let Some(size) = text.strip_prefix('<') {
        0..=sold_as(size)?.start().checked_sub(1)?
    } else if let Some((least, most)) = text.split_once('-').or(text.split_once("..")) {
        *sold_as(least)?.start()..=*sold_as(most)?.end()
    } else {
        sold_as(text)?
    })
}

impl SizeRange {
    pub fn contains(&self, bytes: u64) -> bool {
        self.bytes.contains(&bytes)
    }
}

impl FromStr for SizeRange {
    type Err = BadSize;

    fn from_str(text: &str) -> Result<Self, BadSize> {
        let written = text.trim().to_owned();
        match bounds(&written) {
            None => Err(BadSize::Unreadable(written)),
            Some(bytes) if bytes.is_empty() => Err(BadSize::Backwards(written)),
            Some(bytes) => Ok(Self { written, bytes }),
        }
    }
}

impl fmt::Display for SizeRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Disks sold as 480 GB, 500 GB, 512 GB, 960 GB, 1 TB (two kinds) and 1.92 TB.
    const REAL: [u64; 7] = [
        480_103_981_056,
        500_107_862_016,
        512_110_190_592,
        960_197_124_096,
        1_000_204_886_016,
        1_024_209_543_168,
        1_920_383_410_176,
    ];

    #[test]
    fn a_size_matches_the_disks_that_are_sold_as_it() {
        for (text, expected) in [
            ("480GB", 0..1),
            ("447.1 gib", 0..1),
            ("500GB", 1..2),
            ("1TB", 4..6),
            ("1.92TB", 6..7),
            (">= 1TiB", 6..7),
            (">=500GB", 1..7),
            ("> 500GB", 2..7),
            ("<= 500GB", 0..2),
            ("< 500GB", 0..1),
            ("500GB - 1TB", 1..6),
            ("500GB..960GB", 1..4),
        ] {
            let size: SizeRange = text.parse().unwrap();
            let matched: Vec<u64> = REAL.into_iter().filter(|bytes| size.contains(*bytes)).collect();
            assert_eq!(matched, REAL[expected], "{text}");
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in ["", "480", "480G", "GB", "0GB", "-1GB", "1,5TB", "1e3GB", "400-500GB", "=> 1TB", "１GB"] {
            assert!(matches!(text.parse::<SizeRange>(), Err(BadSize::Unreadable(_))), "{text}");
        }
        assert!(matches!("2TB-1TB".parse::<SizeRange>(), Err(BadSize::Backwards(_))));
    }
}
