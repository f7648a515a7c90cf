//! The files of OpenShift's agent. Its initrd holds the cluster's secrets, so each needs the token and the address.

use muster_core::{
    lifecycle::{BerthInput, Input, Netboot, Part},
    secret::Secret,
};

use super::{Denial, Visit};
use crate::{
    config::Machine,
    images::{StoredFile, sha256_of},
    render::BootFile,
    tracker::declared,
};

impl Visit {
    /// Takes the token off a path, where TFTP has it as HTTP has.
    pub fn with_token_of(self, path: &str) -> (Self, &str) {
        match path.split_once("?token=") {
            Some((path, token)) => (Self { token: Some(Secret::new(token.to_owned())), ..self }, path),
            None => (self, path),
        }
    }

    /// The arguments of its agent's kernel, if that is what it boots.
    pub(super) fn agent_arguments(&self, machine: &Machine) -> Option<Vec<String>> {
        let is_agent = self.app.tracker.record(&machine.name).part(&declared(machine)) == Some(Part::Agent);
        let record = self.app.tracker.cluster(&machine.openshift().filter(|_| is_agent)?.0.name);
        Some(record.installation.as_ref()?.kernel_args.clone())
    }

    pub(super) async fn agent_file(&self, machine: &Machine, file: BootFile) -> Result<StoredFile, Denial> {
        let (cluster, settings) = machine.openshift().ok_or(Denial::NotFound)?;
        let (record, declared) = (self.app.tracker.record(&machine.name), declared(machine));
        let is_due = record.part(&declared) == Some(Part::Agent)
            && record.netboot(&declared, self.app.tracker.clock().now) == Netboot::Runtime;
        // The initrd asks again where a download breaks off.
        let is_repeated = file == BootFile::Rootfs && record.written_part(&cluster.name) == Some(Part::Agent);
        if !(self.token.iter().any(|token| record.accepts_token(token.expose())) && (is_due || is_repeated)) {
            return Err(Denial::NotFound);
        }
        if !self.app.addresses(machine).contains(&self.peer) {
            return Err(Denial::NotItsAddress { peer: self.peer });
        }
        let installation = self.app.tracker.cluster(&cluster.name).installation.clone().ok_or(Denial::NotFound)?;
        let path = settings.folder.agent_file(installation.id, file);
        let bytes = path
            .metadata()
            .map_err(|error| Denial::Unavailable(format!("cannot read {}: {error}", path.display())))?
            .len();
        // Its kernel runs, and nothing more will be heard before it writes.
        if file == BootFile::Rootfs && is_due && !self.is_peek {
            let handed = self.app.tracker.apply(machine, Input::Berth(BerthInput::HandedOver(self.peer))).await;
            handed.map_err(Denial::unavailable)?;
        }
        // It never changes, so its name serves to tell it from another.
        Ok(StoredFile { sha256: sha256_of(path.as_os_str().as_encoded_bytes()), path, bytes })
    }
}
