//! The configuration, and the files that it names.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use kube::config::Kubeconfig;

use super::{Denials, hider, open_the_way, resolved, trial};
use crate::{
    config::NamedPath,
    doctor::{Account, Command, Finding, Level, Patient, finding::quoted},
    render::shell_word,
    unit::{self, Credential},
};

const WRITTEN: [&str; 2] = ["state_dir", "socket"];
/// Another check tells if their files are missing.
const IMAGE_KEYS: [&str; 7] = ["iso", "tree", "stream", "disk_image", "kernel", "initrd", "rootfs"];
const SHELF: &str = "/srv/muster";

/// A file, and each place that names it. None names the configuration itself.
struct Wanted<'a> {
    patient: &'a Patient,
    account: &'a Account,
    path: &'a Path,
    names: Vec<&'a NamedPath>,
    /// The places that mends for other files will fill.
    promised: &'a RefCell<BTreeSet<PathBuf>>,
}

pub fn check(patient: &Patient, account: &Account) -> Vec<Finding> {
    let conf_d = patient.path.with_file_name("conf.d");
    let mut files: BTreeMap<&Path, Vec<&NamedPath>> =
        patient.inspection.files.iter().map(|it| (it.as_path(), Vec::new())).collect();
    for named in patient.inspection.paths.iter().filter(|named| !WRITTEN.contains(&named.key.as_str())) {
        let names = files.entry(&named.path).or_default();
        if !names.contains(&named) {
            names.push(named);
        }
    }
    let promised = &RefCell::default();
    let mut findings: Vec<Finding> = files
        .into_iter()
        .filter_map(|(path, names)| Wanted { patient, account, path, names, promised }.examine())
        .collect();
    // Its files have been tried one by one, and what else lies there does not matter.
    if trial::listing(account, &conf_d).is_ok_and(|denials| denials.refused.is_some()) {
        let finding = Finding::fail(format!("the user {} may not list {}", account.name, conf_d.display()));
        // First, so that it comes before the files in it.
        findings.insert(0, finding.run([format!("setfacl -m u:{}:rx {}", shell_word(&account.name), quoted(&conf_d))]));
    }
    findings
}

impl Wanted<'_> {
    fn examine(&self) -> Option<Finding> {
        let Self { patient, account, path, names, .. } = self;
        if let Some((name, unit)) =
            names.iter().find_map(|named| named.credential.as_deref()).zip(patient.unit.as_ref())
        {
            return self.judge_credential(name, unit.credential(name));
        }
        if path.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return self.missing();
        }
        // Another check refuses an image that is a device.
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return None;
        }
        if let Some(finding) = self.judge_kubeconfig() {
            return Some(finding);
        }
        if let Some(setting) = hider(patient, path) {
            return Some(self.hidden(setting));
        }
        let is_program = names.iter().any(|named| named.key == "command");
        let denials = trial::reading(account, path, is_program).unwrap_or_default();
        if !denials.is_empty() {
            return Some(self.denied(&denials, is_program));
        }
        self.spelt_out().next().is_some().then(|| {
            let summary = format!("{} is given from `~`, which is another folder to the service", self.describe());
            Finding::fail(summary).run(self.spelt_out())
        })
    }

    fn describe(&self) -> String {
        match self.names.first() {
            Some(named) => format!("{} (`{}`)", self.path.display(), named.key),
            None => self.path.display().to_string(),
        }
    }

    fn is_secret(&self) -> bool {
        let is_private = || self.path.metadata().is_ok_and(|found| found.mode() & 0o077 == 0);
        self.names.iter().any(|named| named.is_secret() || (named.key == "source" && is_private()))
    }

    /// One that names its keys in other files cannot be copied as it is.
    fn judge_kubeconfig(&self) -> Option<Finding> {
        self.names.iter().find(|named| named.key == "kubeconfig")?;
        let Kubeconfig { clusters, auth_infos, .. } = crate::kubeconfig::read(self.path).ok()?;
        let authorities = clusters.into_iter().filter_map(|named| named.cluster?.certificate_authority);
        let users = auth_infos.into_iter().filter_map(|named| named.auth_info);
        let keys = users.flat_map(|user| [user.client_certificate, user.client_key]).flatten();
        let others: Vec<PathBuf> = authorities.chain(keys).map(PathBuf::from).collect();
        let is_out_of_reach = |path: &&Path| {
            hider(self.patient, path).is_some()
                || !trial::reading(self.account, path, false).unwrap_or_default().is_empty()
        };
        let all = others.iter().map(PathBuf::as_path).chain([self.path]);
        let unreachable = all.filter(|_| !others.is_empty()).find(is_out_of_reach)?;
        let summary =
            format!("the service cannot read {}, and {} is in several files", unreachable.display(), self.describe());
        Some(self.copy_secret_by(Finding::fail(summary), |install, copy| {
            let flatten = format!("whole=$(kubectl --kubeconfig {} config view --flatten)", quoted(self.path));
            format!(
                "sh -c {}",
                shell_word(&format!("{flatten} && printf '%s\\n' \"$whole\" | {install} /dev/stdin {copy}"))
            )
        }))
    }

    /// Moving it, or opening all that it holds, would do harm.
    fn shared_folder(&self, finding: &Finding) -> Option<Finding> {
        let real = resolved(self.path);
        let is_shared = real.is_dir()
            && (real.components().count() <= 2
                || real == Path::new("/var/tmp")
                || real.parent() == Some(Path::new("/home"))
                || real.join(".ssh").exists());
        let edits = self.names.iter().map(|named| Command::edit(&named.file, named.line));
        let advice =
            format!("that folder holds more than muster needs; put its files in one of their own, below {SHELF}");
        is_shared.then(|| finding.clone().advise(advice).run(edits))
    }

    fn renamed(&self, value: &str) -> Vec<Command> {
        self.names.iter().map(|named| Command::replace(named, value)).collect()
    }

    fn spelt_out(&self) -> impl Iterator<Item = Command> {
        let is_another = self.patient.unit.is_some() && self.account.uid != nix::unistd::geteuid();
        let at_home = self.names.iter().filter(move |named| is_another && named.starts_at_home());
        at_home.map(|named| Command::replace(named, &self.path.to_string_lossy()))
    }

    fn missing(&self) -> Option<Finding> {
        let named = self.names.first().filter(|named| !IMAGE_KEYS.contains(&named.key.as_str()))?;
        let is_told = self
            .patient
            .inspection
            .problems
            .as_ref()
            .is_some_and(|it| it.to_string().contains(&*self.path.to_string_lossy()));
        let level = if matches!(named.key.as_str(), "ipxe_dirs" | "resolv_conf") { Level::Warn } else { Level::Fail };
        let finding = Finding::new(level, format!("{} does not exist", self.describe()));
        (!is_told)
            .then(|| finding.advise("put it there, or correct the path").run([Command::edit(&named.file, named.line)]))
    }

    fn judge_credential(&self, name: &str, credential: Option<Credential>) -> Option<Finding> {
        match credential {
            None => {
                let source = self.patient.path.with_file_name("secrets").join(name);
                let finding = Finding::fail(format!("the service is given no credential named {name}"));
                Some(
                    finding
                        .advise(format!("put its file at {}, then:", source.display()))
                        .run(load_credential(name, &source)),
                )
            }
            Some(Credential::File(source)) if matches!(source.try_exists(), Ok(false)) => {
                let summary = format!(
                    "{} does not exist, so the service cannot start with the credential {name}",
                    source.display()
                );
                Some(
                    Finding::fail(summary)
                        .advise("put it there, or correct LoadCredential=")
                        .run(["systemctl cat muster"]),
                )
            }
            Some(_) => None,
        }
    }

    /// A place in `folder` that nothing has yet.
    fn place_in(&self, folder: &Path) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let places =
            (1..).map(|number| folder.join(if number == 1 { name.to_string() } else { format!("{number}-{name}") }));
        let is_free =
            |place: &PathBuf| place.symlink_metadata().is_err() && self.promised.borrow_mut().insert(place.clone());
        places.take(1000).find(is_free).unwrap_or_else(|| folder.join(&*name))
    }

    fn copy_secret(&self, finding: Finding) -> Finding {
        self.copy_secret_by(finding, |install, copy| format!("{install} {} {copy}", quoted(self.path)))
    }

    /// `command` is given the start of an `install` command, and the copy's place.
    fn copy_secret_by(&self, finding: Finding, command: impl Fn(&str, &str) -> String) -> Finding {
        let (folder, group) = (self.patient.path.with_file_name("secrets"), shell_word(&self.account.group));
        let copy = self.place_in(&folder);
        finding
            .advise("give the service a copy of its own")
            .run((!folder.exists()).then(|| format!("install -d -m 750 -g {group} {}", quoted(&folder))))
            .run([command(&format!("install -m 640 -g {group}"), &quoted(&copy))])
            .run(self.renamed(&copy.to_string_lossy()))
    }

    fn hidden(&self, setting: &str) -> Finding {
        let finding = Finding::fail(format!("{setting}= hides {} from the service", self.describe()));
        if self.names.is_empty() {
            return finding.advise("keep the configuration in /etc/muster").run(["systemctl cat muster"]);
        }
        if self.is_secret() {
            return self.copy_secret(finding);
        }
        if let Some(advised) = self.shared_folder(&finding) {
            return advised;
        }
        let place = self.place_in(Path::new(SHELF));
        // What a link points to may be in use elsewhere.
        let bring = if resolved(self.path) == self.path { "mv" } else { "cp -RL" };
        let is_closed = !trial::reading(self.account, self.path, false).is_ok_and(|denials| denials.refused.is_none());
        let open = format!("setfacl -R -m u:{}:rX {}", shell_word(&self.account.name), quoted(&place));
        finding
            .advise(format!("bring it to {SHELF}"))
            .run([
                format!("install -d -m 755 {SHELF}"),
                format!("{bring} -nT {} {}", quoted(self.path), quoted(&place)),
            ])
            .run(is_closed.then_some(open))
            .run(self.renamed(&place.to_string_lossy()))
    }

    fn denied(&self, denials: &Denials, is_program: bool) -> Finding {
        let Self { patient, account, path, .. } = *self;
        let cause = match (denials.closed.first(), &denials.refused) {
            (Some(folder), _) => format!(": it may not enter {}", folder.display()),
            (None, Some(inner)) if inner != path => format!(": it may not read {}", inner.display()),
            _ => String::new(),
        };
        let verb = if is_program { "run" } else { "read" };
        let finding = Finding::fail(format!("the user {} cannot {verb} {}{cause}", account.name, self.describe()));
        if let Some(advised) = self.shared_folder(&finding).filter(|_| denials.refused.is_some()) {
            return advised;
        }
        // A configuration may lie in a folder that is not its own, such as /etc.
        let own_folder = patient.path.parent().filter(|folder| folder.ends_with("muster"));
        let own_folder = own_folder.map_or_else(|| patient.path.with_file_name("secrets"), Path::to_owned);
        let is_musters = self.names.is_empty() || resolved(path).starts_with(resolved(&own_folder));
        // An ACL on another program's secret would be lost when that is renewed, and ssh would call a key with one too open.
        if self.is_secret() && !is_musters {
            // SELinux keeps systemd from reading in homes, and systemd 257 starts no service
            // whose credential's path has a space.
            let is_odd = path.to_string_lossy().contains([' ', '\\', '"', '\'']);
            return match patient.unit.is_none() || is_odd || unit::is_under(&resolved(path), unit::HOMES) {
                true => self.copy_secret(finding),
                false => self.pass_as_credential(finding),
            };
        }
        let (user, target) = (shell_word(&account.name), quoted(path));
        let grant = denials.refused.iter().flat_map(|_| match (path.is_dir(), is_program) {
            (true, _) => vec![format!("setfacl -R -m u:{user}:rX {target}")],
            (_, true) => vec![format!("setfacl -m u:{user}:rx {target}")],
            _ if is_musters => {
                vec![format!("chgrp {} {target}", shell_word(&account.group)), format!("chmod g+r {target}")]
            }
            _ => vec![format!("setfacl -m u:{user}:r {target}")],
        });
        finding.run(open_the_way(patient, account, denials)).run(grant).run(self.spelt_out())
    }

    fn pass_as_credential(&self, finding: Finding) -> Finding {
        // The whole path, so that two files of one name stay apart.
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
        let name: String = self.path.to_string_lossy().chars().skip(1).map(plain).take(200).collect();
        finding
            .advise("have systemd pass it as a credential, which leaves the file as it is and is read at each start")
            .run(self.renamed(&format!("credential:{name}")))
            .run(load_credential(&name, self.path))
    }
}

fn load_credential(name: &str, source: &Path) -> [Command; 3] {
    Command::drop_in(&format!("credential-{name}"), &format!("LoadCredential={name}:{}", source.display()))
}
