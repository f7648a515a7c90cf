//! `ssh_keys`: public keys, and files of them.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
};

use russh::keys::PublicKey;

use super::{
    attachment::read_bounded,
    encoding,
    problem::{Checked, Reported},
    redact::holds_private_key,
    value::Value,
};

const KEY_TYPE_PREFIXES: [&str; 4] = ["ssh-", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-"];

/// The files read so far. Thousands of machines may name the same one.
#[derive(Default)]
pub struct KeyFiles(RefCell<HashMap<PathBuf, Checked<Vec<PublicKey>>>>);

impl KeyFiles {
    pub fn read(&self, value: Value) -> Checked<Vec<PublicKey>> {
        let mut follows_private_key = false;
        let keys = value.list(|item| {
            // A key pasted as one item a line would be shown piece by piece, as files that are missing.
            if follows_private_key {
                return Err(Reported);
            }
            follows_private_key = item.node.as_str().is_some_and(holds_private_key);
            self.read_item(item)
        });
        Ok(keys?.concat())
    }

    fn read_item(&self, value: Value) -> Checked<Vec<PublicKey>> {
        let text = value.text()?;
        if is_inline(text) {
            return parse(text).map_err(|flaw| flaw.report(value, None));
        }
        let mut files = self.0.borrow_mut();
        files.entry(value.path()?).or_insert_with_key(|path| read_file(value, path)).clone()
    }
}

/// A file may well be called `ssh-keys/ops.pub`, so a key is told by its second word or by its data.
fn is_inline(text: &str) -> bool {
    holds_private_key(text)
        || text.contains('\n')
        || text.starts_with("---")
        || text.split_whitespace().any(|word| word.starts_with("AAAA"))
        || text.split_once(char::is_whitespace).is_some_and(|(first, _)| is_key_type(first))
}

fn is_key_type(word: &str) -> bool {
    KEY_TYPE_PREFIXES.iter().any(|prefix| word.starts_with(prefix)) && !word.contains('/')
}

fn read_file(value: Value, path: &Path) -> Checked<Vec<PublicKey>> {
    let bytes = read_bounded(path).map_err(|error| {
        let mend = "give the path of a readable .pub file, or the key itself, as in \"ssh-ed25519 AAAA… name\"";
        value.refuse(format!("cannot read the key file {}: {error}", path.display()), mend)
    })?;
    parse(&encoding::decode(&bytes).text).map_err(|flaw| flaw.report(value, Some(path)))
}

/// What is wrong with some keys. It holds none of their text, which may be anything.
pub(super) enum Flaw {
    Private,
    Empty,
    OtherFormat,
    Options { line: usize },
    Malformed { line: usize },
}

impl Flaw {
    fn report(self, value: Value, file: Option<&Path>) -> Reported {
        let whole = file.map_or("this".to_owned(), |path| path.display().to_string());
        let part = |line| if file.is_some() { format!("line {line} of {whole}") } else { whole.clone() };
        match self {
            Self::Private => {
                let public = match file {
                    Some(path) if path.extension().is_none() => format!("{whole}.pub"),
                    _ => "its .pub file".to_owned(),
                };
                value.refuse(
                    format!("{whole} is a private key"),
                    format!("keep it secret, and give the public key: {public}"),
                )
            }
            Self::Empty => value.refuse(format!("{whole} holds no key"), "add a public key to it, or remove it here"),
            Self::OtherFormat => value.refuse(
                format!("{whole} is not in OpenSSH's one-line format"),
                "convert it with `ssh-keygen -i -f FILE`, adding `-m PKCS8` for a PEM key",
            ),
            Self::Options { line } => value.refuse(
                format!("{} has options or other text before its key, which muster would not pass on", part(line)),
                "give the key alone, starting at its type",
            ),
            Self::Malformed { line } => value.refuse(
                format!("{} is not a valid SSH public key", part(line)),
                "copy the whole line of the .pub file, as in \"ssh-ed25519 AAAA… name\"",
            ),
        }
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<PublicKey>, Flaw> {
    if holds_private_key(text) {
        return Err(Flaw::Private);
    }
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let keys: Vec<PublicKey> = lines.map(|(number, line)| parse_line(number, line)).collect::<Result<_, _>>()?;
    if keys.is_empty() { Err(Flaw::Empty) } else { Ok(keys) }
}

fn parse_line(number: usize, line: &str) -> Result<PublicKey, Flaw> {
    // sshd takes any white space between the fields, and the parser only one space.
    let words: Vec<&str> =
        line.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    PublicKey::from_openssh(&words.join(" ")).map_err(|_| match words.iter().position(|word| is_key_type(word)) {
        _ if line.starts_with("---") => Flaw::OtherFormat,
        Some(1..) => Flaw::Options { line: number },
        _ => Flaw::Malformed { line: number },
    })
}
