//! `[webhook.NAME]`.

use std::time::Duration;

use glob::Pattern;
use muster_core::{lifecycle::State, name::MachineName, secret::Secret};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use url::Url;

use super::{
    Source, attachment, credential,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "webhook",
    example: "[webhook.NAME]",
    keys: &[&["url", "url_file", "states", "machines", "secret", "secret_file", "ca_file", "give_up_after"]],
};
const USUAL_PATIENCE: Duration = Duration::from_hours(1);

#[derive(Debug, PartialEq)]
pub struct Webhook {
    /// A chat service's is its password.
    pub url: Secret,
    /// What of the URL may be shown.
    pub origin: String,
    states: Vec<State>,
    /// Empty for all.
    machines: Vec<Pattern>,
    pub signing_key: Option<Secret>,
    /// Empty for the system's.
    pub authorities: Vec<CertificateDer<'static>>,
    pub give_up_after: Duration,
}

impl Webhook {
    pub fn wants(&self, machine: &MachineName, state: State) -> bool {
        self.states.contains(&state)
            && (self.machines.is_empty() || self.machines.iter().any(|pattern| pattern.matches(machine.as_str())))
    }
}

pub fn read(value: Value) -> Checked<Webhook> {
    let table = Table::open(value, &SHAPE)?;
    let lacks = |what: &str, mend: &str| value.refuse_key(format!("webhook `{}` has no {what}", value.key), mend);
    let url = attachment::password(&table, "url", "url_file", url);
    let url = url.and_then(|url| url.ok_or_else(|| lacks("`url` or `url_file`", "say where it is to post")));
    let states =
        table.optional("states", |list| list.list(|state| state.choice(&State::ALL.map(|it| (it.name(), it)))));
    let states = states.and_then(|states| {
        let chosen = states.filter(|states| !states.is_empty());
        chosen.ok_or_else(|| lacks("`states`", "add states = [\"installed\", \"failed\"] or the like"))
    });
    let machines = table.optional("machines", |list| list.list(pattern));
    let signing_key = attachment::secret(&table, "secret", "secret_file");
    let authorities = table.optional("ca_file", authorities);
    let give_up_after = table.optional("give_up_after", |value| value.duration(Duration::from_secs(1)));
    let (url, origin) = url?;
    Ok(Webhook {
        url,
        origin,
        states: states?,
        machines: machines?.unwrap_or_default(),
        signing_key: signing_key?,
        authorities: authorities?.unwrap_or_default(),
        give_up_after: give_up_after?.unwrap_or(USUAL_PATIENCE),
    })
}

fn url(value: Value, text: &str) -> Checked<(Secret, String)> {
    let with_origin = |url: Url| (Secret::new(url.to_string()), url.origin().ascii_serialization());
    let mend = "give a URL that starts with http:// or https://";
    match Source::url(text.trim()) {
        _ if credential::is_placeholder(value, text) => Ok((Secret::new(text.to_owned()), text.to_owned())),
        Ok(Some(Source::Url(url))) => Ok(with_origin(url)),
        _ => Err(value.refuse_key(format!("`{}` holds no URL that muster can post to", value.key), mend)),
    }
}

fn pattern(value: Value) -> Checked<Pattern> {
    if value.text()?.contains([',', ' ']) {
        return Err(value.refuse("no name has a comma or a space", "write a list, as in [\"rack1-*\", \"rack2-*\"]"));
    }
    Pattern::new(&value.text()?.to_ascii_lowercase())
        .map_err(|error| value.refuse(format!("this is no pattern: {}", error.msg), "write a name, or \"rack1-*\""))
}

fn authorities(value: Value) -> Checked<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(attachment::text(value)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| value.refuse("this holds no certificate", "give it in PEM"))
}
