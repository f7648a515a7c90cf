//! Packages, and the way to where they and container images come from.

use std::{collections::BTreeMap, sync::Arc};

use data_encoding::BASE64;
use url::Url;
use x509_parser::pem::Pem;

use super::{word, word_in};
use crate::config::{
    Source, attachment,
    problem::{Checked, check_all},
    redact::holds_private_key,
    table::{Shape, Table},
    value::Value,
};

const REPOSITORY: Shape = Shape {
    kind: "repository",
    example: "{ name = \"epel\", url = \"https://…\", gpg_key = \"epel.asc\" }",
    keys: &[&["name", "url", "gpg_key", "unsigned", "suite", "components"]],
};

#[derive(Debug, Clone)]
pub struct Repository {
    pub name: String,
    /// As written, since dnf expands `$releasever` and `$basearch` in it. It has no white space.
    pub url: String,
    /// Armoured. `None` only where the operator said that it is unsigned.
    pub gpg_key: Option<Arc<str>>,
    /// For apt. Without a suite, the repository is a flat one.
    pub suite: Option<String>,
    pub components: Vec<String>,
}

/// One certificate in PEM.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Certificate(pub Arc<str>);

pub(super) fn packages(list: Value) -> Checked<Vec<String>> {
    let names = list.list(|item| {
        if item.text()?.starts_with('@')
            && item.text()?.split_whitespace().skip(1).any(|word| word.starts_with(char::is_uppercase))
        {
            return Err(
                item.refuse("a group's name with a space would be two packages", "give its id, as in \"@development\"")
            );
        }
        let names = item.text()?.split(|c: char| c.is_whitespace() || c == ',').filter(|name| !name.is_empty());
        check_all(names.map(|name| word_in(item, name, "-_.+:@^*=~/", "a package", "vim-enhanced")))
    });
    Ok(names?.concat())
}

pub(super) fn repositories(list: Value) -> Checked<Vec<Repository>> {
    list.distinct_list(repository, |repository| format!("the repository `{}`", repository.name))
}

fn repository(value: Value) -> Checked<Repository> {
    let table = Table::open(value, &REPOSITORY)?;
    let name = table.optional("name", |name| word(name, "-_.", "a repository's name", "epel"));
    let url = table.optional("url", |url| web_url(url).and(url.line()));
    let gpg_key = table.optional("gpg_key", gpg_key);
    let unsigned = table.optional("unsigned", Value::boolean);
    let suite = table.optional("suite", |suite| word(suite, "-_./", "a suite", "trixie"));
    let components = table.optional("components", |list| list.list(|name| word(name, "-_./", "a component", "main")));
    let Some((name, url)) = name?.zip(url?) else {
        return Err(value.refuse("a repository needs `name` and `url`", format!("write it as {}", REPOSITORY.example)));
    };
    let (gpg_key, suite) = (gpg_key?, suite?);
    if gpg_key.is_some() == unsigned?.unwrap_or(false) {
        let mend = "give the file of its public key as `gpg_key`, or else say `unsigned = true`";
        return Err(value.refuse(format!("the repository `{name}` must be either signed or unsigned"), mend));
    }
    let usual = suite.iter().filter(|suite| !suite.ends_with('/')).map(|_| "main".to_owned());
    let components = components?.unwrap_or_else(|| usual.collect());
    Ok(Repository { name, url, gpg_key, suite, components })
}

pub(in crate::config) fn gpg_key(value: Value) -> Checked<Arc<str>> {
    const MARK: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
    match inline_or_file(value)? {
        text if text.contains(MARK) && !text.contains("PRIVATE KEY") => Ok(text.into()),
        _ => Err(value.refuse("this is not an armoured public key", "export it with `gpg --export --armor`")),
    }
}

fn inline_or_file(value: Value) -> Checked<String> {
    match value.text()? {
        text if text.starts_with("-----") => Ok(format!("{text}\n")),
        text if text.contains("://") => {
            Err(value.refuse("muster does not fetch this", "download it, and give its path"))
        }
        _ => attachment::text(value),
    }
}

pub(in crate::config) fn web_url(value: Value) -> Checked<Url> {
    let (text, mend) = (value.text()?, "give a URL that starts with http:// or https://");
    match Source::url(text) {
        _ if text.contains(|c: char| c.is_whitespace() || "\"'\\#`".contains(c)) => {
            Err(value.refuse("this URL holds a space, a quote, `\\` or `#`", "write that as %20, %22 and so on"))
        }
        Ok(Some(Source::Url(url))) => Ok(url),
        Ok(_) => Err(value.refuse("this is not a URL", mend)),
        Err(bad) => Err(value.refuse(bad.to_string(), mend)),
    }
}

/// `false` takes a machine out of its profile's proxy.
pub(super) fn proxy(value: Value) -> Checked<Option<Url>> {
    if value.node.as_bool() == Some(false) {
        return Ok(None);
    }
    match web_url(value)? {
        url if url.path() == "/" && url.query().is_none() => Ok(Some(url)),
        _ => Err(value.refuse("a proxy has no path", "write it as in \"http://proxy.example.com:3128\"")),
    }
}

pub(super) fn no_proxy(list: Value) -> Checked<Vec<String>> {
    let hosts = list.list(|item| {
        let hosts = item.text()?.split(',').map(str::trim).filter(|host| !host.is_empty());
        check_all(hosts.map(|host| word_in(item, host, "-_.:/*", "a host, domain or subnet", ".example.com")))
    });
    Ok(hosts?.concat())
}

pub fn certificates(list: Value) -> Checked<Vec<Certificate>> {
    Ok(list.list(bundle)?.concat())
}

/// Debian's tools take one certificate from each file, so a bundle is taken apart.
fn bundle(value: Value) -> Checked<Vec<Certificate>> {
    let raw = if value.text()?.starts_with("-----") { Vec::new() } else { attachment::bytes(value)? };
    if x509_parser::parse_x509_certificate(&raw).is_ok() {
        return Ok(vec![Certificate::of_der(&raw)]);
    }
    let text = if raw.is_empty() { value.text()?.to_owned() } else { attachment::decoded(value, &raw)? };
    if holds_private_key(&text) {
        return Err(value.refuse("this holds a private key", "keep it secret, and give the certificate alone"));
    }
    let unindented: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let found = Pem::iter_from_buffer(unindented.as_bytes()).map(|pem| pem.ok().filter(|pem| pem.parse_x509().is_ok()));
    match found.collect::<Option<Vec<_>>>().filter(|found| !found.is_empty()) {
        Some(found) => Ok(found.iter().map(|pem| Certificate::of_der(&pem.contents)).collect()),
        None => Err(value.refuse("this is not an X.509 certificate", "give the CA's certificate in PEM or DER")),
    }
}

impl Certificate {
    pub fn of_der(der: &[u8]) -> Self {
        let lines: String = der.chunks(48).map(|line| BASE64.encode(line) + "\n").collect();
        Self(format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n").into())
    }
}

pub(super) fn mirrors(value: Value) -> Checked<BTreeMap<String, Vec<Url>>> {
    const EXAMPLE: &str = "{ \"docker.io\" = \"https://mirror.example.com\" }";
    let registry = |entry: Value| {
        if entry.node.is_table() {
            return Err(entry.refuse_key("a registry's name needs quotes", format!("write it as {EXAMPLE}")));
        }
        let name =
            word_in(entry, entry.key, "-.:", "a registry", "docker.io").and_then(|name| match name.contains("..") {
                true => Err(entry.refuse_key("this cannot be a registry", format!("write it as {EXAMPLE}"))),
                false => Ok(name.to_lowercase()),
            });
        let mirrors = entry.list(|item| match web_url(item)? {
            url if url.username().is_empty() && url.password().is_none() && url.query().is_none() => Ok(url),
            _ => Err(item.refuse("container runtimes take no credentials in a mirror's URL", "remove them")),
        });
        Ok((name?, mirrors?))
    };
    Ok(check_all(value.entries(EXAMPLE)?.into_iter().map(registry))?.into_iter().collect())
}
