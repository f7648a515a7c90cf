//! Keeping secrets out of error messages.
//!
//! This works on raw text, because a secret is as likely to lie in a line that does not parse.

use std::ops::Range;

/// How a private key begins and ends: PEM and OpenSSH, ssh.com, PuTTY, and an OpenSSH key without its armour.
const PRIVATE_KEY_MARKS: [(&str, &str); 4] = [
    ("PRIVATE KEY-----", "-----END"),
    ("PRIVATE KEY ----", "---- END"),
    ("PuTTY-User-Key-File", "Private-MAC"),
    ("b3BlbnNzaC1rZXktdjE", "-----END"),
];

/// With the slips that an error about an unknown key would show.
const PASSWORD_KEY_ENDS: [&str; 10] =
    ["word", "wrod", "wort", "passwd", "pass", "pw", "pwd", "_hash", "secret", "token"];

pub fn holds_private_key(text: &str) -> bool {
    PRIVATE_KEY_MARKS.iter().any(|(begin, _)| text.contains(begin))
}

/// Stars out private keys, passwords and the credentials in URLs. Every offset stays where it was.
pub fn redact(text: &str) -> String {
    let mut is_secret = vec![false; text.len()];
    for secret in private_keys(text).into_iter().chain(url_credentials(text)).chain(passwords(text)) {
        is_secret[secret].fill(true);
    }
    let mut shown = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if is_secret[at] && c != '\n' {
            shown.extend(std::iter::repeat_n('*', c.len_utf8()));
        } else {
            shown.push(c);
        }
    }
    shown
}

fn private_keys(text: &str) -> Vec<Range<usize>> {
    let mut keys = Vec::new();
    for (begin, end) in PRIVATE_KEY_MARKS {
        let mut from = 0;
        while let Some(found) = text[from..].find(begin) {
            let start = from + found + begin.len();
            // A key that was cut short ends with its table.
            let table = text[start..].split("\n[").next().unwrap_or_default();
            from =
                start + table.find(end).map_or(table.len(), |at| at + length_until(&table[at..], &['\n', '"', '\'']));
            keys.push(start..from);
        }
    }
    keys
}

fn url_credentials(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").flat_map(|(at, mark)| {
        let start = at + mark.len();
        let line = &text[start..][..length_until(&text[start..], &['\n'])];
        // A password may hold any character unescaped, so only the last `@` surely ends it.
        let host = line.split("://").next().and_then(|url| url.rfind('@')).unwrap_or(0);
        let end = host + length_until(&line[host..], &['"', '\'', ' ']);
        let query = line[host..end].find('?').map_or(end, |mark| host + mark + 1);
        [start..start + host, start + query..start + end]
    })
}

/// The rest of a line after a key such as `password =`.
fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    PASSWORD_KEY_ENDS.into_iter().flat_map(|word| text.match_indices(word)).filter_map(|(at, word)| {
        let value = text[at + word.len()..].trim_start_matches([' ', '\t', '"']).strip_prefix('=')?;
        let start = text.len() - value.trim_start_matches(' ').len();
        Some(start..start + length_until(&text[start..], &['\n']))
    })
}

fn length_until(text: &str, ends: &[char]) -> usize {
    text.find(ends).unwrap_or(text.len())
}
