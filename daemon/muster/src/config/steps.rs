//! `steps`, of a profile or a cluster.

use std::{collections::HashSet, sync::Arc, time::Duration};

use muster_core::{lifecycle::StepRule, name::StepName, secret::Secret};

use super::{
    Cluster, Machine, attachment,
    preparation::{self, Preparation},
    problem::{Checked, check_all},
    table::{Shape, Table},
    value::Value,
};

const COMMON_KEYS: &[&str] = &["name", "timeout", "retries"];
const SCRIPT_KEYS: &[&str] = &["script", "run", "args", "env", "secret_env_files"];
const GIT_KEYS: &[&str] = &["git", "branch", "path", "username", "password_file", "ssh_identity_file", "host_key"];
const SCRIPT: Shape = Shape { kind: "step", example: "{ script = \"setup.sh\" }", keys: &[COMMON_KEYS, SCRIPT_KEYS] };
const GIT: Shape = Shape { kind: "git step", example: SCRIPT.example, keys: &[COMMON_KEYS, GIT_KEYS] };
const BUILT_IN: Shape =
    Shape { kind: "built-in step", example: SCRIPT.example, keys: &[COMMON_KEYS, preparation::KEYS] };
const KINDS: &str = "write it as \"prepare-node\", { script = \"FILE\" }, { run = \"COMMANDS\" } \
                     or { git = \"URL\", path = \"/FOLDER\" }";
/// A shell refuses to assign these, or gives them values of its own.
const SHELL_VARIABLES: &str = "UID EUID PPID GROUPS BASHOPTS SHELLOPTS BASHPID BASH_VERSINFO FUNCNAME \
                               RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME LINENO OPTIND IFS _";

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(30);
/// For muster's own scripts. They can be repeated, and the operator's perhaps not.
const DEFAULT_OWN_RETRIES: u8 = 2;
const MOST_RETRIES: u8 = 20;
/// With room for a prefix and a number.
const LONGEST_NAME: usize = 48;
/// Linux takes no longer argument or variable.
const LONGEST_SECRET: usize = 100 << 10;

#[derive(Debug)]
pub struct PostStep {
    pub rule: StepRule,
    pub action: StepAction,
}

#[derive(Debug)]
pub enum StepAction {
    Script { text: Secret, args: Vec<String>, env: Vec<(String, String)>, secret_env: Vec<(String, Secret)> },
    Git(Checkout),
    PrepareNode(Box<Preparation>),
}

#[derive(Debug)]
pub struct Checkout {
    pub url: String,
    pub branch: Option<String>,
    pub path: String,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub identity: Option<Secret>,
    /// The server's, as a line of `authorized_keys`.
    pub host_key: Option<String>,
}

pub type Steps = Arc<[PostStep]>;

impl PostStep {
    fn prepares_node(&self) -> bool {
        matches!(self.action, StepAction::PrepareNode(_))
    }
}

impl Machine {
    /// In the order in which they run. A profile's preparation takes the place of the cluster's.
    pub fn steps(&self) -> impl Iterator<Item = &PostStep> {
        let of_profile = self.profile.iter().flat_map(|profile| profile.steps.iter());
        let is_prepared = of_profile.clone().any(PostStep::prepares_node);
        let of_cluster = self.membership.iter().flat_map(|membership| membership.cluster.steps.iter());
        of_profile.chain(of_cluster.filter(move |step| !(is_prepared && step.prepares_node())))
    }
}

/// Refuses a preparation that has no version of Kubernetes to install. `owner` is the cluster or the machine.
pub fn check_version<'s>(
    mut steps: impl Iterator<Item = &'s PostStep>,
    cluster: Option<&Cluster>,
    owner: Value,
) -> Checked<()> {
    let (reason, mend) = match cluster {
        _ if !steps.any(PostStep::prepares_node) => return Ok(()),
        Some(Cluster { version: Some(_), .. }) => return Ok(()),
        Some(Cluster { name, .. }) => (
            format!("cluster `{name}` has no `version`"),
            "give the cluster the one that it runs, as in version = \"1.34\"",
        ),
        None => (format!("machine `{}` is in no cluster", owner.key), "give it a `cluster`, or steps without that one"),
    };
    Err(owner.refuse_key(format!("`prepare-node` has no version of Kubernetes to install: {reason}"), mend))
}

/// For a cluster that muster makes.
pub fn usual(cluster: Value) -> Checked<Steps> {
    Ok(Arc::from([plain_preparation(cluster, CLUSTER_PREFIX)?]))
}

fn plain_preparation(place: Value, prefix: &str) -> Checked<PostStep> {
    let name = place.parse_text(&format!("{prefix}{}", preparation::NAME))?;
    let rule = StepRule { name, timeout: DEFAULT_TIMEOUT, retries: DEFAULT_OWN_RETRIES };
    Ok(PostStep { rule, action: StepAction::PrepareNode(Box::default()) })
}

pub fn of_profile(list: Value) -> Checked<Steps> {
    read(list, "")
}

pub fn of_cluster(list: Value) -> Checked<Steps> {
    read(list, CLUSTER_PREFIX)
}

/// Keeps a cluster's names apart from those of every profile.
const CLUSTER_PREFIX: &str = "cluster.";

fn read(list: Value, prefix: &str) -> Checked<Steps> {
    let mut taken = HashSet::new();
    let steps = list.list(|item| {
        let (step, named_at) = match item.node.as_str() {
            Some(preparation::NAME) => (plain_preparation(item, prefix)?, item),
            Some(word) => return Err(item.refuse(format!("unknown step {word:?}"), KINDS)),
            None => from_table(item, prefix)?,
        };
        if !taken.insert(step.rule.name.clone()) {
            let name = step.rule.name.to_string();
            let cause = format!("another step is named {}", name.trim_start_matches(CLUSTER_PREFIX));
            return Err(named_at.refuse(cause, "give each a `name` of its own"));
        }
        Ok(step)
    });
    steps.map(Arc::from)
}

/// With the value that gives it its name.
fn from_table<'a>(item: Value<'a>, prefix: &str) -> Checked<(PostStep, Value<'a>)> {
    type Reader = fn(Value, &Table) -> Checked<(StepAction, String)>;
    let entries = item.entries(SCRIPT.example)?;
    let has = |key| entries.iter().any(|entry| entry.key == key);
    let (shape, read_action, usual_retries): (_, Reader, _) = match (has("builtin"), has("git")) {
        (true, _) => (&BUILT_IN, built_in, DEFAULT_OWN_RETRIES),
        (_, true) => (&GIT, checkout, DEFAULT_OWN_RETRIES),
        _ => (&SCRIPT, script, 0),
    };
    let table = Table::open(item, shape)?;
    let name = table.placed("name", name);
    let timeout = table.optional("timeout", |limit| limit.duration(Duration::from_secs(1)));
    let retries = table.optional("retries", |count| count.number(0..=MOST_RETRIES));
    let (action, default_name) = read_action(item, &table)?;
    let (name, named_at) = name?.unwrap_or((default_name, item));
    let rule = StepRule {
        name: item.parse_text(&format!("{prefix}{name}"))?,
        timeout: timeout?.unwrap_or(DEFAULT_TIMEOUT),
        retries: retries?.unwrap_or(usual_retries),
    };
    Ok((PostStep { rule, action }, named_at))
}

fn built_in(_: Value, table: &Table) -> Checked<(StepAction, String)> {
    Ok((StepAction::PrepareNode(Box::new(preparation::read(table)?)), preparation::NAME.to_owned()))
}

fn name(value: Value) -> Checked<String> {
    match value.parse::<StepName>()?.to_string() {
        name if name.len() > LONGEST_NAME => {
            Err(value.refuse("this name is too long", format!("keep it to {LONGEST_NAME} characters")))
        }
        name if name.starts_with(CLUSTER_PREFIX) => {
            Err(value.refuse("muster puts `cluster.` before a cluster's steps itself", "leave it out"))
        }
        name => Ok(name),
    }
}

/// After the last part of a path or URL. No name hangs on a step's place in the list, or one that is put
/// before it would pass for done.
fn name_after(subject: &str) -> String {
    let last = subject.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    let stem = last.rsplit_once('.').map_or(last, |(stem, _)| stem);
    let words = stem.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    stem.truncate(LONGEST_NAME);
    if stem.is_empty() { "step".to_owned() } else { stem }
}

/// Many begin with the same word. The rest may hold a secret, and a name is logged.
fn name_of_commands(text: &str) -> String {
    let sum = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let program = text.split(|it: char| it.is_whitespace() || it == '=').next().unwrap_or_default();
    format!("{}-{}", name_after(program), hex::encode(&sum.as_ref()[..2]))
}

/// With its default name.
fn script(item: Value, table: &Table) -> Checked<(StepAction, String)> {
    let file =
        table.optional("script", |file| Ok((without_nul(file, attachment::text(file)?)?, name_after(file.text()?))));
    let run = table.optional("run", |run| without_nul(run, format!("{}\n", run.text()?)));
    let args = table.optional("args", |list| list.list(word));
    let env = table.optional("env", |table| variables(table, word));
    let secret_env =
        table.optional("secret_env_files", |table| variables(table, |it| secret(Value { key: table.key, ..it })));
    let (text, subject) = match (file?, run?) {
        (Some(file), None) => file,
        (None, Some(run)) => (run.clone(), name_of_commands(&run)),
        (Some(_), Some(_)) => return Err(item.refuse("this step has both `script` and `run`", "make two steps of it")),
        (None, None) if table.has_refused_a_key() => return Err(super::problem::Reported),
        (None, None) => return Err(item.refuse("unknown step: it has no `builtin`, `script`, `run` or `git`", KINDS)),
    };
    let (args, env, secret_env) =
        (args?.unwrap_or_default(), env?.unwrap_or_default(), secret_env?.unwrap_or_default());
    Ok((StepAction::Script { text: Secret::new(text), args, env, secret_env }, subject))
}

fn word(value: Value) -> Checked<String> {
    without_nul(value, value.exact_text()?.to_owned())
}

fn without_nul(value: Value, text: String) -> Checked<String> {
    if text.contains('\0') {
        Err(value.refuse_key("a shell cannot take the NUL in this", "remove it"))
    } else {
        Ok(text)
    }
}

fn secret(file: Value) -> Checked<Secret> {
    match without_nul(file, attachment::text(file)?)?.trim_end_matches('\n') {
        "" => Err(file.refuse("this file is empty", "put the secret in it")),
        text if text.len() > LONGEST_SECRET => {
            Err(file.refuse("this is too large for a variable", "bring it to the machine with the profile's `files`"))
        }
        text => Ok(Secret::new(text.to_owned())),
    }
}

fn variables<T>(table: Value, read: impl Fn(Value) -> Checked<T>) -> Checked<Vec<(String, T)>> {
    check_all(table.entries("{ NAME = \"…\" }")?.into_iter().map(|entry| {
        let is_name = entry.key.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
            && entry.key.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        match entry.key {
            key if !is_name => {
                Err(entry.refuse_key(format!("{key:?} cannot be a variable"), "use letters, digits and `_`"))
            }
            key if key.starts_with("MUSTER_") => Err(entry.refuse_key("`MUSTER_…` are muster's own", "rename it")),
            key if SHELL_VARIABLES.split_whitespace().any(|own| own == key) => {
                Err(entry.refuse_key(format!("a shell keeps `{key}` for itself"), "rename it"))
            }
            key => Ok((key.to_owned(), read(entry)?)),
        }
    }))
}

fn checkout(item: Value, table: &Table) -> Checked<(StepAction, String)> {
    let url = table.optional("git", repository);
    let branch = table.optional("branch", not_an_option);
    let path = table.optional("path", super::system::system_path);
    let username = table.optional("username", Value::line);
    let password = table.placed("password_file", secret);
    let identity = table.placed("ssh_identity_file", secret);
    let host_key = table.optional("host_key", |key| {
        let parsed = russh::keys::PublicKey::from_openssh(key.text()?).and_then(|key| key.to_openssh());
        parsed.map_err(|_| key.refuse("this is no public key", "write it as in \"ssh-ed25519 AAAA…\""))
    });
    let (url, password, identity) = (url?.unwrap_or_default(), password?, identity?);
    let is_http = url.starts_with("http://") || url.starts_with("https://");
    if let Some((_, key)) = if is_http { &identity } else { &password } {
        let mend = "give `password_file` with an https:// URL, and `ssh_identity_file` with one for SSH";
        return Err(key.refuse_key(format!("`{}` is of no use with this URL", key.key), mend));
    }
    let path = path?.ok_or_else(|| item.refuse("this checkout has no `path`", "name its folder on the machine"))?;
    let [password, identity] = [password, identity].map(|given| given.map(|(secret, _)| secret));
    let checkout = Checkout {
        url: url.clone(),
        branch: branch?,
        path,
        username: username?,
        password,
        identity,
        host_key: host_key?,
    };
    Ok((StepAction::Git(checkout), name_after(&url)))
}

fn repository(value: Value) -> Checked<String> {
    let text = not_an_option(value)?;
    let has_login =
        |url: url::Url| url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty());
    if url::Url::parse(&text).is_ok_and(has_login) {
        let cause = "a login in this URL would show in the machine's process list, and stay in its checkout";
        return Err(value.refuse(cause, "give `username` and `password_file` in its place"));
    }
    Ok(text)
}

fn not_an_option(value: Value) -> Checked<String> {
    match value.line()? {
        text if text.starts_with('-') => Err(value.refuse("git would take this for an option", "remove the `-`")),
        text => Ok(text),
    }
}
