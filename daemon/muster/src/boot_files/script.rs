//! A machine's script, and who may have it.

use muster_core::{
    dhcp::{ClientId, NoBoot},
    firmware::{Arch, Efi, Loader, LoaderChoice},
    lifecycle::{Input, Netboot},
    mac::MacAddr,
    trail::{File, Outcome},
};

use super::{Content, Denial, Visit};
use crate::{
    config::{DhcpMode, Loading, Machine, Nic, Profile},
    images::HeldLoaders,
    render::{Dialect, RuntimeBoot},
    tracker::declared,
};

impl Visit {
    pub(super) async fn script(&mut self, dialect: Dialect, arch: Arch, whose: &str) -> Result<Content, Denial> {
        let mac = whose.parse::<MacAddr>().ok();
        let Some(machine) = self.app.machine_by_name_or_mac(whose) else {
            return self.undeclared(dialect, arch, mac.ok_or(Denial::NotFound)?).await;
        };
        let card_of = |mac: Option<MacAddr>| machine.nics.iter().find(|nic| Some(nic.mac) == mac);
        let seen_card = card_of(self.client.as_ref().and_then(ClientId::mac));
        let card = card_of(mac).or(seen_card).or(machine.nics.iter().find(|nic| self.may_be(nic)));
        let card = card.unwrap_or(&machine.nics[0]);
        let mac = card.mac;
        let (tracker, now) = (self.app.tracker.clone(), self.app.tracker.clock().now);
        let mut record = tracker.record(&machine.name);
        let has_secret = record.netboot(&declared(&machine), now) != Netboot::Disk;
        let is_known = self.app.addresses(&machine).contains(&self.peer);
        if machine.profile.is_none() && !has_secret && !(is_known && record.rescue.is_some()) {
            return self.turn_away(dialect, machine.name.as_str(), NoBoot::NoProfile);
        }
        let may_pin =
            has_secret && self.may_be(card) && (is_known || seen_card.is_some() || !self.app.book.is_placed(&machine));
        let is_own = (may_pin && self.pin(&machine, mac, is_known).await?) || is_known;
        // A stranger's request stays out of the machine's story.
        if is_own || (self.client.is_none() && self.may_be(card)) {
            self.client = Some(ClientId::Mac(mac));
        }
        // Under another DHCP server, an installed machine may have any address by now.
        if !is_own && (has_secret || !self.app.is_foreign(self.peer)) {
            return Err(Denial::NotItsAddress { peer: self.peer });
        }
        if is_own && !self.is_peek {
            record = tracker.apply(&machine, Input::ScriptFetched).await.map_err(Denial::unavailable)?.record;
            self.app.dhcp.loader_started(&ClientId::Mac(mac));
        }
        let netboot = record.netboot(&declared(&machine), now);
        self.note(File::Script, Outcome::Told(netboot));
        let (name, profile) = (&machine.name, machine.profile.as_deref());
        let script = match (netboot, profile) {
            (Netboot::Rescue, _) => {
                let token = record.rescue_request.as_ref().map(|request| &request.token);
                return self.ramdisk_script((dialect, arch), (name, mac), profile, token);
            }
            (_, None) => dialect.boot_disk(name.as_str(), &Loading::default()),
            (Netboot::Disk, Some(profile)) => dialect.boot_disk(name.as_str(), &profile.loading),
            (Netboot::Runtime, Some(profile)) => {
                let urls = self.urls(name, record.attempt.as_ref().map(|attempt| &attempt.token));
                let through_shim = self.needs_shim(Some(profile), arch);
                let config = self.app.config();
                let domain = config.server.domain.as_ref();
                let agent = self.agent_arguments(&machine);
                RuntimeBoot { name, domain, profile, urls: &urls, arch, mac, through_shim, agent }.script(dialect)
            }
        };
        script.map(Content::Text).map_err(Denial::unavailable)
    }

    /// Another DHCP server sends every client here, and an error would stop it at a prompt.
    pub(super) fn turn_away(&self, dialect: Dialect, name: &str, why: NoBoot) -> Result<Content, Denial> {
        self.note(File::Script, Outcome::TurnedAway(why));
        dialect.boot_disk(name, &Loading::default()).map(Content::Text).map_err(Denial::unavailable)
    }

    /// Whether another server could have given the peer's address to this card.
    fn may_be(&self, card: &Nic) -> bool {
        let network = self.app.network_of(self.peer).filter(|network| network.dhcp != DhcpMode::Server);
        card.ip.is_none() && network.is_some_and(|it| card.network.as_ref().is_none_or(|name| *name == it.name))
    }

    /// The first to ask is pinned. Tells whether that is the peer.
    async fn pin(&self, machine: &Machine, card: MacAddr, is_known: bool) -> Result<bool, Denial> {
        if self.is_peek {
            return Ok(self.app.tracker.record(&machine.name).pinned.is_none());
        }
        let applied = self.app.tracker.apply(machine, Input::Pin(self.peer)).await.map_err(Denial::unavailable)?;
        let is_pinned = applied.record.pinned == Some(self.peer);
        if is_pinned && !is_known {
            self.app.book.pin(card, self.peer);
        }
        Ok(is_pinned)
    }

    pub(super) fn needs_shim(&self, profile: Option<&Profile>, arch: Arch) -> bool {
        let has = |program| self.app.loaders.get(Loader::Efi(arch, program)).is_some();
        let is_asked = profile.is_some_and(|profile| profile.loading.loader == LoaderChoice::Only(Efi::IpxeShim));
        let has_its_own = |profile: &Profile| {
            HeldLoaders::of(&self.app.config().server.state_dir, [&profile.image]).provides(profile, Efi::Shim)
        };
        (has(Efi::SignedIpxe) || is_asked) && (has(Efi::Shim) || profile.is_some_and(has_its_own))
    }
}
