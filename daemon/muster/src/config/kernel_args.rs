//! `kernel_args`, which end up on one line of an iPXE script.

use super::{problem::Checked, value::Value};

/// Arguments that muster adds itself.
const RESERVED: [&str; 2] = ["muster.status", "muster.runtime"];

pub fn read(value: Value) -> Checked<Vec<String>> {
    Ok(value.list(words)?.concat())
}

fn words(value: Value) -> Checked<Vec<String>> {
    let word = |word: &str| match objection(word) {
        Some((why, mend)) => Err(value.refuse(format!("the kernel argument {word:?} {why}"), mend)),
        None => Ok(word.to_owned()),
    };
    value.any_text()?.split_whitespace().map(word).collect()
}

fn objection(word: &str) -> Option<(&'static str, &'static str)> {
    let name = word.trim_start_matches('"').split('=').next().unwrap_or(word);
    if word.contains(char::is_control) {
        Some(("holds a control character", "remove that character"))
    } else if word.contains("${") {
        Some(("holds `${`, which iPXE would expand", "write the value itself"))
    } else if matches!(word, "||" | "&&" | ";") {
        Some(("would end iPXE's command", "remove it, or join it to its argument without spaces"))
    } else if word.starts_with('#') {
        Some(("would start a comment in iPXE", "remove it, or put the comment outside the quotes"))
    } else if word.ends_with('\\') {
        Some(("ends in a backslash, which iPXE takes to continue the line", "remove the backslash"))
    } else if RESERVED.contains(&name) {
        Some(("is one that muster sets itself", "remove it"))
    } else {
        None
    }
}
