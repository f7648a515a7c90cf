//! The keys of a profile that describe the installed system, whichever installer makes it.

mod accounts;
mod console;
mod files;
mod partitions;
mod software;

use std::collections::BTreeMap;

pub use accounts::{Account, Password, Sudo};
pub use console::SerialConsole;
pub(super) use files::system_path;
pub use files::{OwnFile, Script};
pub use partitions::{FileSystem, Partition};
pub use software::{Certificate, Repository};
pub(super) use software::{certificates, gpg_key, web_url};
use url::Url;

use super::{problem::Checked, ssh_keys::KeyFiles, table::Table, value::Value};

pub const KEYS: &[&str] = &[
    "language",
    "keyboard",
    "timezone",
    "ntp",
    "root_password",
    "root_password_file",
    "admin",
    "users",
    "packages",
    "repositories",
    "proxy",
    "no_proxy",
    "ca_certificates",
    "registry_mirrors",
    "partitions",
    "lvm",
    "serial_console",
    "files",
    "post_scripts",
];

/// What is `None` or empty stays as the distribution or the image has it.
#[derive(Debug, Clone, Default)]
pub struct System {
    pub language: Option<String>,
    pub keyboard: Option<String>,
    pub timezone: Option<String>,
    pub ntp: Vec<String>,
    pub root_password: Option<Password>,
    /// Gets the profile's `ssh_keys` beside its own.
    pub admin: Option<Account>,
    pub users: Vec<Account>,
    pub packages: Vec<String>,
    pub repositories: Vec<Repository>,
    pub proxy: Option<Url>,
    pub no_proxy: Vec<String>,
    pub ca_certificates: Vec<Certificate>,
    /// By the registry that they stand in for.
    pub registry_mirrors: BTreeMap<String, Vec<Url>>,
    /// Beside those that the firmware needs. If there are any, one is `/`.
    pub partitions: Vec<Partition>,
    pub lvm: bool,
    pub serial_console: Option<SerialConsole>,
    pub files: Vec<OwnFile>,
    pub post_scripts: Vec<Script>,
}

pub fn read(table: &Table, base: System, key_files: &KeyFiles) -> Checked<System> {
    let language = table.optional("language", language);
    let keyboard = table.optional("keyboard", |name| word(name, "-_.", "a keyboard layout", "us"));
    let timezone = table.optional("timezone", timezone);
    let ntp = table.optional("ntp", |list| list.list(|host| word(host, "-.:", "a host", "ntp.example.com")));
    let root_password = accounts::password(table, "root_password", "root_password_file");
    let admin = table.placed("admin", |admin| accounts::admin(admin, key_files));
    let users = table.placed("users", |users| accounts::users(users, key_files));
    let packages = table.optional("packages", software::packages);
    let repositories = table.optional("repositories", software::repositories);
    let proxy = table.optional("proxy", software::proxy);
    let no_proxy = table.optional("no_proxy", software::no_proxy);
    let ca_certificates = table.optional("ca_certificates", software::certificates);
    let registry_mirrors = table.optional("registry_mirrors", software::mirrors);
    let partitions = table.optional("partitions", partitions::read);
    let lvm = table.optional("lvm", Value::boolean);
    let serial_console = table.optional("serial_console", console::read);
    let files = table.optional("files", files::files);
    let post_scripts = table.optional("post_scripts", files::scripts);

    let (admin, admin_place) = admin?.unzip();
    let (users, users_place) = users?.unzip();
    let (admin, users) = (admin.or(base.admin), users.unwrap_or(base.users));
    if let Some((admin, place)) = admin.as_ref().zip(users_place.or(admin_place))
        && users.iter().any(|user| user.name == admin.name)
    {
        return Err(place.refuse(format!("`{}` is both the admin and one of the users", admin.name), "keep one"));
    }
    Ok(System {
        language: language?.or(base.language),
        keyboard: keyboard?.or(base.keyboard),
        timezone: timezone?.or(base.timezone),
        ntp: ntp?.unwrap_or(base.ntp),
        root_password: root_password?.or(base.root_password),
        admin,
        users,
        packages: packages?.unwrap_or(base.packages),
        repositories: repositories?.unwrap_or(base.repositories),
        proxy: proxy?.unwrap_or(base.proxy),
        no_proxy: no_proxy?.unwrap_or(base.no_proxy),
        ca_certificates: ca_certificates?.unwrap_or(base.ca_certificates),
        registry_mirrors: registry_mirrors?.unwrap_or(base.registry_mirrors),
        partitions: partitions?.unwrap_or(base.partitions),
        lvm: lvm?.unwrap_or(base.lvm),
        serial_console: serial_console?.unwrap_or(base.serial_console),
        files: files?.unwrap_or(base.files),
        post_scripts: post_scripts?.unwrap_or(base.post_scripts),
    })
}

/// Letters, digits and `others`, so that it needs no quoting in any installer's language.
fn word(value: Value, others: &str, kind: &str, example: &str) -> Checked<String> {
    word_in(value, value.text()?, others, kind, example)
}

fn word_in(value: Value, text: &str, others: &str, kind: &str, example: &str) -> Checked<String> {
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
    if !is_word || text.is_empty() || text.starts_with('-') || text.len() > 255 {
        return Err(value.refuse(format!("{text:?} cannot be {kind}"), format!("write it as in {example:?}")));
    }
    Ok(text.to_owned())
}

/// Installers know a locale by one spelling only.
fn language(value: Value) -> Checked<String> {
    let text = word(value, "-_.@", "a language", "en_US.UTF-8")?;
    let (locale, modifier) = text.split_at(text.find('@').unwrap_or(text.len()));
    let (name, encoding) = locale.split_once('.').unwrap_or((locale, "UTF-8"));
    let encoding = if encoding.replace('-', "").eq_ignore_ascii_case("utf8") { "UTF-8" } else { encoding };
    match name.split_once(['_', '-']) {
        Some((tongue, country)) => {
            Ok(format!("{}_{}.{encoding}{modifier}", tongue.to_lowercase(), country.to_uppercase()))
        }
        None if name == "C" => Ok(format!("C.{encoding}")),
        None => Err(value.refuse(format!("the language {text:?} names no country"), "write it as in \"en_US.UTF-8\"")),
    }
}

fn timezone(value: Value) -> Checked<String> {
    let name = word(value, "-_+/", "a time zone", "Europe/Madrid")?;
    let database = jiff::tz::db();
    match database.get(&name) {
        Ok(zone) => Ok(zone.iana_name().unwrap_or(&name).to_owned()),
        // A controller without tzdata cannot tell.
        Err(_) if database.get("Europe/Madrid").is_err() && !name.starts_with('/') => Ok(name),
        Err(_) => {
            let zones: Vec<String> = database.available().map(|zone| zone.to_string()).collect();
            let nearest = zones.iter().min_by_key(|zone| strsim::osa_distance(zone, &name));
            let guess = nearest.map(|zone| format!("did you mean {zone:?}? ")).unwrap_or_default();
            Err(value
                .refuse(format!("unknown time zone {name:?}"), format!("{guess}`timedatectl list-timezones` has all")))
        }
    }
}
