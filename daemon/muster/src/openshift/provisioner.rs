//! The installer-provisioned method, whose installer runs on a machine that muster has installed.
//!
//! `templates/openshift-provisioner.sh` is the other side.

use std::time::Duration;

use data_encoding::BASE64;
use futures_util::future::join_all;
use muster_core::{
    cluster::{Installation, Remote, Stage},
    lifecycle::{BerthInput, Input, State},
    name::MachineName,
    secret::Secret,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{Error, Progress, Site, bootstrap, files, install_config, installer, preflight::Survey};
use crate::{error::chain, power, render::shell_word, ssh::Finished, tracker::declared};

const SCRIPT: &str = include_str!("../../../../templates/openshift-provisioner.sh");
const TIMEOUT: Duration = Duration::from_mins(10);
const OUTPUT_KEPT: usize = 256 << 10;

fn machine_of(installation: &Installation) -> Option<&MachineName> {
    match &installation.remote {
        Some(Remote::Provisioner(machine)) => Some(machine),
        _ => None,
    }
}

/// `calls` are lines of shell.
async fn run(site @ Site { app, .. }: Site<'_>, installation: &Installation, calls: &str) -> Result<Finished, Error> {
    let (name, settings) =
        machine_of(installation).zip(site.settings.provisioner.as_ref()).ok_or(Error::Undeclared("provisioner"))?;
    let refuse = |why: String| Error::Provisioner { machine: name.clone(), why };
    let (machine, record) =
        (app.machine(name.as_str()).ok_or(Error::Undeclared("provisioner"))?, app.tracker.record(name));
    let is_ready = record.state.has_reached(State::Installed) && record.steps_left(&declared(&machine)).is_empty();
    let install = record.install.as_ref().filter(|_| is_ready);
    let install = install.ok_or_else(|| {
        refuse(format!("is {}, and must be installed first; `muster wait {name} --for done` waits", record.state))
    })?;
    let folder = format!("openshift-{}-{}", site.cluster.name, installation.id);
    let script = format!("FOLDER={folder} INSTALLER={}\n{SCRIPT}\n{calls}\n", shell_word(&settings.program));
    let session = app.log_in(&machine, &app.present_address(&machine, &install.ssh)).await?;
    let finished = timeout(TIMEOUT, session.run_keeping("sh", script.as_bytes(), OUTPUT_KEPT)).await;
    match finished.map_err(|_| refuse("does not answer".to_owned()))?? {
        finished if finished.status == 0 => Ok(finished),
        Finished { status, output } => Err(refuse(format!(
            "fails with status {status}:\n  {}",
            last_lines(site, installation, &output).join("\n  ")
        ))),
    }
}

fn last_lines(site: Site, installation: &Installation, log: &str) -> Vec<String> {
    match Survey::of(site, Some(installation)) {
        Ok(survey) => installer::last_lines(log, &installer::secrets_of(site, &survey)),
        Err(_) => vec!["its log is not shown, since muster cannot tell the secrets in it now".to_owned()],
    }
}

fn put(path: &str, content: &str) -> String {
    format!("put {} {}\n", shell_word(path), BASE64.encode(content.as_bytes()))
}

/// The installer checks install-config here, and touches no machine yet.
pub(super) async fn make(
    site: Site<'_>,
    survey: &Survey,
    manifests: &[Value],
    new: &mut Installation,
) -> Result<(), Error> {
    let printed = run(site, new, r#"printf '\nversion=%s\n' "$("$INSTALLER" version </dev/null | head -n 1)""#).await?;
    let version = installer::checked_version(site, printed.value("version").unwrap_or_default())?;
    let config = put("install-config.yaml", install_config::render(site, survey, &version).expose());
    let manifests: String =
        files::of_manifests(manifests).map(|(name, text)| put(&format!("openshift/{name}"), &text)).collect();
    new.version = Some(version);
    run(site, new, &format!("{config}installer create manifests\n{manifests}")).await.map(drop)
}

/// From here on the installer may write to any of them, so all their orders are used up at once.
pub(super) async fn hand_over(
    site @ Site { app, .. }: Site<'_>,
    installation: &Installation,
) -> Result<Progress, Error> {
    bootstrap::grant_berths(site, installation).await?;
    let (config, now) = (app.config(), app.tracker.clock().now);
    let mut batch = site.editing(move |it| it.reach(Stage::Bootstrapping, now));
    for name in &installation.founders {
        let (machine, record) = (config.machines.get(name), app.tracker.record(name));
        let is_free = |it: &&std::sync::Arc<_>| record.is_to_be_wiped(&declared(it)) && !record.must_leave_first();
        match machine.filter(is_free).and_then(|machine| Some((machine, machine.node_address(&config)?))) {
            Some((machine, address)) => batch = batch.with(machine, Input::Berth(BerthInput::HandedOver(address))),
            None => {
                return Ok(Progress::Awaits(format!(
                    "{name} to be free to be written, by `muster install {name} --wipe`"
                )));
            }
        }
    }
    // The installer expects it, and an old cluster would still hold the VIPs and answer DHCP.
    let offs = site.founders(installation).into_iter().map(async |machine| {
        let still_on = |error| Error::StillOn { name: machine.name.clone(), why: chain(&error) };
        power::leave_off(app, &machine).await.map_err(still_on)
    });
    join_all(offs).await.into_iter().collect::<Result<(), Error>>()?;
    site.store(batch).await.map(|()| Progress::Done)
}

/// `None` while the installer runs, and the cluster can be asked.
pub(super) async fn follow(site: Site<'_>, installation: &Installation) -> Result<Option<Progress>, Error> {
    let report = match run(site, installation, if installation.is_launched { "report" } else { "launch; report" }).await
    {
        // The cluster may come up all the same.
        Err(_) if installation.kubeconfig.is_some() => return Ok(None),
        report => report?,
    };
    let [kubeconfig, password] = ["kubeconfig", "kubeadmin-password"].map(|name| {
        let bytes = BASE64.decode(report.value(name).filter(|it| !it.is_empty())?.as_bytes()).ok()?;
        String::from_utf8(bytes).ok().map(Secret::new)
    });
    // A file may have been read while it was written.
    let (known, known_password) = (&installation.kubeconfig, &installation.kubeadmin_password);
    let has_key = kubeconfig.is_some() || known.is_some();
    if !installation.is_launched || (kubeconfig.is_some() && (&kubeconfig, &password) != (known, known_password)) {
        let work = site.settings.folder.work(installation.id);
        files::keep_credentials(&work, kubeconfig.as_ref(), password.as_ref())?;
        site.store(
            site.editing(|it| (it.is_launched, it.kubeconfig, it.kubeadmin_password) = (true, kubeconfig, password)),
        )
        .await?;
    }
    let name = &site.cluster.name;
    let rebuild = format!("if the cluster does not come up, run `muster cluster rebuild {name} --wipe`");
    Ok(match report.value("end") {
        Some("" | "0") if has_key => None,
        Some("") => Some(Progress::Awaits("the installer to make the cluster's credentials".to_owned())),
        Some("restart") => {
            Some(Progress::Failed(format!("the provisioner has restarted, which has ended the installer; {rebuild}")))
        }
        Some(status) => Some(Progress::Failed(format!("the installer has ended with status {status:.8}; {rebuild}"))),
        None => Some(Progress::Failed(format!("the installer's directory is gone from the provisioner; {rebuild}"))),
    })
}

pub(super) async fn log(site: Site<'_>, installation: &Installation) -> Result<Vec<String>, Error> {
    let report = run(site, installation, "report").await?;
    let lines: Vec<_> = report.output.lines().filter_map(|line| line.strip_prefix("log: ")).collect();
    Ok(last_lines(site, installation, &lines.join("\n")))
}

pub(super) async fn remove(site: Site<'_>, installation: &Installation) -> Result<(), Error> {
    if machine_of(installation).is_none() { Ok(()) } else { run(site, installation, "remove").await.map(drop) }
}
