//! `root_password`, `admin` and `users`.

use std::sync::{Arc, OnceLock};

use muster_core::secret::Secret;
use russh::keys::PublicKey;
use sha_crypt::{PasswordHasher, ShaCrypt};

use super::word;
use crate::{
    config::{
        attachment,
        problem::Checked,
        ssh_keys::KeyFiles,
        table::{Shape, Table},
        value::Value,
    },
    random,
};

const SHAPE: Shape = Shape {
    kind: "user",
    example: "{ name = \"ops\", ssh_keys = \"ops.pub\", sudo = true }",
    keys: &[&["name", "ssh_keys", "password", "password_file", "sudo", "groups", "shell"]],
};
/// Those of Red Hat's and Debian's base systems. On Red Hat's, the home of `operator` is root's.
const STOCK_ACCOUNTS: &str = "adm backup bin daemon ftp games halt irc list lp mail man news nobody operator proxy \
    shutdown sshd sync sys uucp www-data";
/// The methods of crypt(5) that are still in use.
const HASH_PREFIXES: [&str; 9] = ["$y$", "$gy$", "$7$", "$2a$", "$2b$", "$2y$", "$6$", "$5$", "$1$"];

#[derive(Debug, Clone)]
pub struct Account {
    pub name: String,
    pub ssh_keys: Vec<PublicKey>,
    /// Without one, only keys log in.
    pub password: Option<Password>,
    pub sudo: Sudo,
    pub groups: Vec<String>,
    pub shell: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sudo {
    No,
    Password,
    NoPassword,
}

/// Gives out only its hash.
#[derive(Debug, Clone)]
pub struct Password {
    given: Secret,
    /// Made when first wanted: hashing is slow by design, and a lab may declare thousands.
    hash: Arc<OnceLock<Secret>>,
}

impl Password {
    /// In the form of /etc/shadow.
    pub fn hash(&self) -> &Secret {
        if looks_hashed(self.given.expose()) {
            return &self.given;
        }
        self.hash.get_or_init(|| {
            // These make the 16 characters that crypt(3) takes at most.
            let salt = random::bytes::<12>();
            let hash = ShaCrypt::default().hash_password_with_salt(self.given.expose().as_bytes(), &salt);
            // The default, which some installers' checks do not expect to be spelt out.
            Secret::new(hash.expect("the salt and the parameters are valid").as_str().replace("rounds=5000$", ""))
        })
    }
}

fn looks_hashed(text: &str) -> bool {
    HASH_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
}

/// A password in the table itself or in a file, either clear or hashed.
pub(super) fn password(table: &Table, key: &str, file_key: &str) -> Checked<Option<Password>> {
    attachment::password(table, key, file_key, checked)
}

/// No complaint repeats the text.
fn checked(value: Value, text: &str) -> Checked<Password> {
    let text = if looks_hashed(text.trim()) { text.trim() } else { text };
    let is_whole_hash = || {
        text.bytes().all(|b| b.is_ascii_alphanumeric() || b"$./=,".contains(&b))
            && text.rsplit_once('$').is_some_and(|(settings, sum)| match &text[..3] {
                "$6$" => sum.len() == 86,
                _ => sum.len() >= 22 && settings.len() > 3,
            })
    };
    if text.is_empty() || text.len() > 256 || text.contains(char::is_control) {
        Err(value.refuse_key("a password must be one line of 1 to 256 bytes", "correct it, or remove the key"))
    } else if ["", "*"].contains(&text.trim_start_matches('!'))
        || (text.starts_with('!') && looks_hashed(text.trim_start_matches('!')))
    {
        Err(value
            .refuse_key("this is how /etc/shadow marks a locked password", "remove the key: no password logs in then"))
    } else if looks_hashed(text) && !is_whole_hash() {
        Err(value
            .refuse_key("this begins as a password hash, and is not a whole one", "copy all of `openssl passwd -6`"))
    } else {
        Ok(Password { given: Secret::new(text.to_owned()), hash: Arc::default() })
    }
}

pub(super) fn admin(value: Value, key_files: &KeyFiles) -> Checked<Account> {
    account(value, true, key_files)
}

pub(super) fn users(list: Value, key_files: &KeyFiles) -> Checked<Vec<Account>> {
    list.distinct_list(|item| account(item, false, key_files), |user| format!("the user `{}`", user.name))
}

fn account(value: Value, is_admin: bool, key_files: &KeyFiles) -> Checked<Account> {
    let table = if value.node.is_str() { Table::of(Vec::new(), &SHAPE) } else { Table::open(value, &SHAPE)? };
    let name = if value.node.is_str() { user_name(value).map(Some) } else { table.optional("name", user_name) };
    let ssh_keys = table.optional("ssh_keys", |keys| key_files.read(keys));
    let password = password(&table, "password", "password_file");
    let sudo = table.optional("sudo", |sudo| match sudo.node.as_bool() {
        Some(allowed) => Ok(if allowed { Sudo::Password } else { Sudo::No }),
        None if sudo.node.as_str().is_some_and(|word| word.eq_ignore_ascii_case("nopasswd")) => Ok(Sudo::NoPassword),
        None => Err(sudo.refuse("`sudo` cannot be this", "write true or false without quotes, or \"nopasswd\"")),
    });
    let groups = table.optional("groups", |list| list.list(|group| account_name(group, "a group's name")));
    let shell = table.optional("shell", |shell| match word(shell, "/-_.", "a shell", "/bin/bash")? {
        path if path.starts_with('/') => Ok(path),
        _ => Err(shell.refuse("a shell needs its whole path", "write it as in \"/bin/bash\"")),
    });
    let password = password?;
    Ok(Account {
        name: name?.ok_or_else(|| value.refuse("this user has no `name`", format!("write it as {}", SHAPE.example)))?,
        ssh_keys: ssh_keys?.unwrap_or_default(),
        sudo: match sudo?.unwrap_or(if is_admin { Sudo::Password } else { Sudo::No }) {
            Sudo::Password if password.is_none() => Sudo::NoPassword,
            sudo => sudo,
        },
        password,
        groups: groups?.unwrap_or_default(),
        shell: shell?,
    })
}

fn user_name(value: Value) -> Checked<String> {
    match account_name(value, "a user's name")? {
        name if name == "root" => {
            Err(value.refuse("root is always there", "use `ssh_keys` and `root_password` for it"))
        }
        name if STOCK_ACCOUNTS.split(' ').any(|stock| stock == name) => {
            Err(value.refuse(format!("distributions have a system account `{name}`"), "choose another name"))
        }
        name => Ok(name),
    }
}

/// What every distribution's useradd takes.
pub(super) fn account_name(value: Value, kind: &str) -> Checked<String> {
    let name = value.text()?;
    if !is_account_name(name) {
        let mend = "use at most 32 lower-case letters, digits, `-`, `_` and `.`, starting with a letter";
        return Err(value.refuse(format!("{name:?} cannot be {kind}"), mend));
    }
    Ok(name.to_owned())
}

pub(super) fn is_account_name(name: &str) -> bool {
    name.len() <= 32
        && name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-_.".contains(&b))
}
