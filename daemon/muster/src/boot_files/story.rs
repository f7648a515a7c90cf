//! How a machine's fetches read in the log.

use muster_core::{
    lifecycle::State,
    trail::{File, Outcome, Step},
};
use tracing::{Value, debug, field::display, info, warn};

use super::Visit;
use crate::{journal::MessageId, loaders};

impl Visit {
    /// The `mac` and `ip` of a line about the peer.
    pub fn mac_and_ip(&self) -> (impl Value + '_, impl Value) {
        (self.client.as_ref().map(display), display(self.peer))
    }

    pub(super) fn tell(&self, file: &File, outcome: &Outcome) {
        let ((mac, ip), stage, channel) = (self.mac_and_ip(), stage(file), self.channel);
        let step = Step::Fetch { channel, file: file.clone(), outcome: outcome.clone() };
        let record = self.machine().map(|machine| self.app.tracker.record(&machine.name));
        let is_booting = record.as_ref().is_some_and(|it| it.state == State::Booting || it.trouble.is_some());
        let is_of_image = matches!(file, File::Kernel | File::Initrd(_) | File::Rootfs);
        match (file, outcome) {
            (File::Entry | File::Optional(_) | File::Unknown(_), _) => debug!(mac, ip, stage, "{step}"),
            (_, Outcome::Sent) => info!(mac, ip, stage, "was sent {file} by {channel}"),
            // The lifecycle tells what a declared machine's script says, and what its boot lacks.
            (_, Outcome::Told(_)) if record.is_none() => info!(mac, ip, stage, "{step}"),
            (_, Outcome::Refused(_)) if is_of_image && is_booting => debug!(mac, ip, stage, "{step}"),
            (_, Outcome::Refused(_)) => {
                let id = if is_of_image { MessageId::ImageUnusable } else { MessageId::CannotNetboot };
                warn!(mac, ip, stage, %id, topic = stage, "{step}");
            }
            (_, Outcome::TurnedAway(_) | Outcome::Mirrored(_)) => info!(mac, ip, stage, "{step}"),
            (File::Loader(loader), Outcome::NotFound) => {
                let (id, mend) = (MessageId::MissingLoader, loaders::how_to_get(*loader));
                warn!(mac, ip, stage, %id, topic = %loader, "{step}; {mend}");
            }
            // A broken transfer is no failure in itself: firmware opens a file once just to learn its size.
            _ => debug!(mac, ip, stage, "{step}"),
        }
    }
}

fn stage(file: &File) -> &'static str {
    match file {
        File::Loader(_) | File::Optional(_) | File::Unknown(_) => "loader",
        File::Entry | File::Script => "script",
        File::Kernel | File::KernelShim => "kernel",
        File::Initrd(_) | File::Rootfs => "initrd",
        File::Runtime | File::Answers => "runtime",
    }
}
