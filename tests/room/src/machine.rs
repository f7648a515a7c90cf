//! A machine with the network first in its boot order. It checks no disk, and writes whenever it is told to.

use std::{
    net::Ipv4Addr,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use muster_core::mac::MacAddr;
use serde_json::{Value, json};

use crate::{
    Files, Site,
    dhcp::{Client, Relay},
    http::{self, Refused},
    sshd::{Computers, setting},
    tftp,
};

const BETWEEN_TRIES: Duration = Duration::from_millis(100);
/// As the PXE specification has them.
const FIRMWARE_WAITS: [Duration; 4] =
    [Duration::from_secs(4), Duration::from_secs(8), Duration::from_secs(16), Duration::from_secs(32)];
const SHORT_WAITS: [Duration; 8] = [Duration::from_millis(250); 8];

/// From 0.
#[derive(Clone, Copy)]
pub struct Machine(pub u32);

impl Machine {
    pub fn name(self) -> String {
        format!("node{}", self.0)
    }

    /// Scattered, since dnsmasq takes an address from a MAC's hash, and consecutive ones collide.
    pub fn mac(self) -> MacAddr {
        let [_, high, middle, low] = self.0.wrapping_mul(0x9e37_79b1).to_be_bytes();
        MacAddr::new([0x52, 0x54, 0, high, middle, low])
    }

    /// Below the range, and never a .0 or a .255.
    pub fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 64, 1 + (self.0 / 250) as u8, 1 + (self.0 % 250) as u8)
    }
}

/// The script that a machine was given.
pub struct Netboot(String);

impl Netboot {
    fn argument(&self, name: &str) -> Result<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(name)).context("it did not boot muster's installer")
    }

    fn url_of(&self, command: &str) -> Option<&str> {
        self.0.lines().find(|line| line.starts_with(command))?.split(' ').find(|word| word.starts_with("http://"))
    }

    pub fn status_url(&self) -> Result<&str> {
        self.argument("muster.status=")
    }
}

#[derive(Clone)]
pub struct Room {
    pub relay: Relay,
    computers: Computers,
    files: Files,
    is_persistent: bool,
}

impl Room {
    /// Its machines repeat only what firmware repeats, and fail at anything else.
    pub fn strict(site: &Site, files: Files) -> Result<Self> {
        site.load(async { Self::open(&FIRMWARE_WAITS, files, false) })
    }

    /// Its machines try again soon and without end, unless they are refused for good.
    pub fn persistent(site: &Site, files: Files) -> Result<Self> {
        site.load(async { Self::open(&SHORT_WAITS, files, true) })
    }

    fn open(waits: &'static [Duration], files: Files, is_persistent: bool) -> Result<Self> {
        Ok(Self { relay: Relay::open(waits)?, computers: Computers::start()?, files, is_persistent })
    }

    /// How often its disk has been written.
    pub fn writes(&self, machine: Machine) -> u32 {
        self.computers.at(machine.address()).borrow().writes
    }

    pub async fn insist<T, Try: Future<Output = Result<T>>>(&self, try_once: impl Fn() -> Try) -> Result<T> {
        loop {
            match try_once().await {
                Err(error) if self.is_persistent && !error.downcast_ref().is_some_and(Refused::is_final) => {}
                outcome => return outcome,
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    }

    /// Until it runs the system on its disk.
    pub async fn power_on(self, machine: Machine) -> Result<()> {
        while let Some(netboot) = self.insist(|| self.netboot(machine)).await? {
            self.run_installer(machine, &netboot).await?;
        }
        Ok(())
    }

    /// Up to its initrd. `None` if it is sent to its disk.
    pub async fn netboot(&self, machine: Machine) -> Result<Option<Netboot>> {
        let firmware = self.relay.lease(machine.mac(), Client::Firmware).await?;
        let address = firmware.address;
        ensure!(address == machine.address(), "{} got {address}", machine.name());
        if firmware.file.is_empty() {
            return Ok(None);
        }
        ensure!(tftp::download(address, firmware.file).await? == self.files.loader, "its loader came short");
        let script = self.relay.lease(machine.mac(), Client::Ipxe).await?.file;
        let netboot = Netboot(http::text(address, "GET", &script, "").await?);
        for (command, bytes) in [("kernel ", self.files.kernel), ("initrd ", self.files.initrd)] {
            let Some(url) = netboot.url_of(command) else { return Ok(None) };
            ensure!(http::download(address, url.to_owned()).await? == bytes, "another file came");
        }
        Ok(Some(netboot))
    }

    /// Returns once the event is acknowledged.
    pub async fn post(&self, machine: Machine, status_url: &str, event: &Value) -> Result<()> {
        let body = event.to_string();
        self.insist(|| http::text(machine.address(), "POST", status_url, &body)).await.map(drop)
    }

    /// What the runtime does, until it would restart the machine.
    pub async fn run_installer(&self, machine: Machine, netboot: &Netboot) -> Result<()> {
        static BOOTS: AtomicU32 = AtomicU32::new(0);
        let (address, boot) = (machine.address(), BOOTS.fetch_add(1, Ordering::Relaxed).to_string());
        let (status, runtime) = (netboot.status_url()?, netboot.argument("muster.runtime=")?);
        let (computer, host_keys) = (self.computers.at(address), [self.computers.host_key()]);
        let post = |stage: &str, mut event: Value| {
            (event["stage"], event["boot_id"]) = (stage.into(), boot.clone().into());
            async move { self.post(machine, status, &event).await }
        };
        computer.send_modify(|it| it.is_netbooted = true);
        self.insist(|| self.relay.lease(machine.mac(), Client::System)).await?;
        self.insist(|| http::text(address, "GET", runtime, "")).await?;
        post("ephemeral-boot", json!({})).await?;
        let stamp = computer.borrow().install_id.clone();
        let disk = json!({
            "path": "/dev/sda", "bytes": 1_u64 << 40, "serial": machine.name(),
            "contents": if stamp.is_some() { "used" } else { "blank" }, "install_id": stamp,
        });
        post("ssh-ready", json!({"host_keys": host_keys, "facts": {"arch": "x86_64", "disks": [disk]}})).await?;
        let order =
            computer.subscribe().wait_for(|it| setting(&it.order, "ORDER_BOOT_ID") == boot).await?.order.clone();
        if setting(&order, "ORDER_ACTION") == "install" {
            let id = setting(&order, "INSTALL_ID");
            post("install-start", json!({"install_id": id})).await?;
            let image = self.insist(|| http::download(address, setting(&order, "IMAGE_URL").to_owned())).await?;
            ensure!(image == self.files.disk, "another image came");
            computer.send_modify(|it| (it.install_id, it.writes) = (Some(id.to_owned()), it.writes + 1));
            post("installing", json!({"detail": "100%"})).await?;
            post("completed", json!({"install_id": id, "host_keys": host_keys})).await?;
        }
        computer.send_modify(|it| it.is_netbooted = false);
        Ok(())
    }
}
