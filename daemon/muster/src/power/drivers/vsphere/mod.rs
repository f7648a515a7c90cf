//! vCenter, or a lone ESXi host, through the SOAP service.

pub(super) mod element;
mod guest;
mod place;
mod session;

use async_trait::async_trait;
use element::{Element, branch};
use guest::Guest;
use muster_core::{
    mac::MacAddr,
    power::{Boot, BootDevice, Button, FaultKind, Reading},
};
use reqwest::Client;
use session::{Object, Reference, Session};
use url::Url;

use super::{Driver, Fault, Hypervisor, Target, VmChange, inventory, web};
use crate::config::{BmcLogin, Machine, Vm};

const NOTES: &str = "config.annotation";

pub struct Vsphere {
    client: Client,
    url: Url,
    login: BmcLogin,
    session: Option<Session>,
    search: Search,
}

struct Search {
    name: String,
    cards: Vec<MacAddr>,
    /// Spares listing every VM at each look.
    last_found: Option<Reference>,
}

impl Vsphere {
    pub fn new(target: &Target, url: &Url) -> Result<Self, Fault> {
        Ok(Self {
            client: web::client(&target.bmc.trust)?,
            url: url.clone(),
            login: target.bmc.login.clone().ok_or_else(|| Fault::misconfigured("vSphere needs a `username`"))?,
            session: None,
            search: Search { name: target.bmc.name.clone(), cards: target.cards.clone(), last_found: None },
        })
    }

    async fn find(&mut self) -> Result<(&Session, Option<Guest>), Fault> {
        let session = match self.session.take() {
            Some(session) => session,
            None => Session::open(&self.client, &self.url, &self.login).await?,
        };
        let session = self.session.insert(session);
        let guest = self.search.find(session).await?;
        Ok((session, guest))
    }

    async fn guest(&mut self) -> Result<(&Session, Guest), Fault> {
        let mend = "make it with `muster vm create`, correct `name`, or let the account see it";
        let missing = Fault::not_found(format!("vSphere shows no VM {}; {mend}", self.search.name));
        let (session, guest) = self.find().await?;
        Ok((session, guest.ok_or(missing)?))
    }

    async fn find_own(&mut self, machine: &Machine) -> Result<(&Session, Option<Guest>), Fault> {
        let cards = self.search.cards.clone();
        let (session, guest) = self.find().await?;
        match &guest {
            Some(Guest(vm)) => inventory::ensure_marked(&title(vm), &vm.get(NOTES).text, &machine.name)?,
            None => {
                let all = session.within(&session.service("rootFolder"), "VirtualMachine", &["name", NOTES]).await?;
                let marked = all.into_iter().filter(|vm| inventory::has_a_mark(&vm.get(NOTES).text));
                let ours: Vec<_> = marked.map(|vm| vm.reference).collect();
                let ours = session.read_all("VirtualMachine", &ours, guest::PROPERTIES).await?.into_iter();
                let mut ours = ours.filter(|vm| !vm.is("config.template")).map(Guest);
                if let Some(Guest(vm)) = ours.find(|other| other.macs().iter().any(|mac| cards.contains(mac))) {
                    return Err(inventory::renamed(&title(&vm)));
                }
            }
        }
        Ok((session, guest))
    }

    /// vSphere removes every disk with its VM, Kubernetes' volumes too.
    async fn find_removable(&mut self, machine: &Machine) -> Result<(&Session, Option<Guest>), Fault> {
        match self.find_own(machine).await? {
            (_, Some(guest)) if guest.disks().count() > 1 => Err(Fault::misconfigured(format!(
                "{} has a disk that muster did not make, which would be lost; detach it, or drain the node",
                title(&guest.0)
            ))),
            found => Ok(found),
        }
    }
}

fn title(vm: &Object) -> String {
    format!("the VM {}", vm.name())
}

impl Search {
    async fn find(&mut self, session: &Session) -> Result<Option<Guest>, Fault> {
        if let Some(known) = self.last_found.take() {
            match self.pick(session, &[known]).await {
                Ok(Some(guest)) => return Ok(Some(guest)),
                Err(fault) if fault.kind.may_pass() => return Err(fault),
                _ => {}
            }
        }
        let all = session.within(&session.service("rootFolder"), "VirtualMachine", &["name"]).await?;
        let named: Vec<_> = all.into_iter().filter(|vm| vm.name() == self.name).map(|vm| vm.reference).collect();
        self.pick(session, &named).await
    }

    /// A name is unique only within a folder, so the cards decide.
    async fn pick(&mut self, session: &Session, candidates: &[Reference]) -> Result<Option<Guest>, Fault> {
        let label = format!("the VM {}", self.name);
        let found = session.read_all("VirtualMachine", candidates, guest::PROPERTIES).await?;
        let named = found.into_iter().filter(|vm| vm.name() == self.name && !vm.is("config.template")).map(Guest);
        let (mut fitting, others): (Vec<_>, Vec<_>) =
            named.partition(|guest| guest.macs().iter().any(|mac| self.cards.contains(mac)));
        let Some(guest) = fitting.pop() else {
            if others.iter().any(|guest| !guest.has_devices()) {
                return Err(Fault::busy(format!("{label} is still being made, or its files are out of reach")));
            }
            let macs: Vec<_> = others.iter().flat_map(Guest::macs).collect();
            return if others.is_empty() { Ok(None) } else { Err(inventory::lacks_card(&label, &macs)) };
        };
        if !fitting.is_empty() {
            let text = format!("more than one VM is called {} and has the machine's MAC; rename one", self.name);
            return Err(Fault::misconfigured(text));
        }
        self.last_found = Some(guest.0.reference.clone());
        match &*guest.0.get("runtime.connectionState").text {
            "connected" => Ok(Some(guest)),
            state => Err(Fault::unreachable(format!("vSphere shows {label} as {state}"))),
        }
    }
}

async fn set_boot_order(session: &Session, guest: &Guest, order: Vec<Element>) -> Result<(), Fault> {
    if order != guest.boot_order() {
        session.run(&guest.0.reference, "ReconfigVM_Task", [branch("spec", [branch("bootOptions", order)])]).await?;
    }
    Ok(())
}

#[async_trait]
impl Driver for Vsphere {
    async fn state(&mut self) -> Result<Reading, Fault> {
        let (_, guest) = self.guest().await?;
        Ok(if guest.power() == "poweredOn" { Reading::On } else { Reading::Off })
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        let (session, Guest(vm)) = self.guest().await?;
        match button {
            Button::On => session.run(&vm.reference, "PowerOnVM_Task", []).await,
            Button::Off => session.run(&vm.reference, "PowerOffVM_Task", []).await,
            Button::Shutdown => session.call(&vm.reference, "ShutdownGuest", []).await,
        }
        .map(drop)
    }

    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault> {
        let cards = self.search.cards.clone();
        let (session, guest) = self.guest().await?;
        if guest.power() == "suspended" {
            return Err(Fault::misconfigured("the VM is suspended, and would not boot; switch it on first"));
        }
        set_boot_order(session, &guest, guest.boot_order_with(boot.device, &cards)).await
    }

    async fn rest(&mut self) {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }

    fn as_hypervisor(&mut self) -> Option<&mut dyn Hypervisor> {
        Some(self)
    }
}

#[async_trait]
impl Hypervisor for Vsphere {
    async fn create(&mut self, machine: &Machine, vm: &Vm) -> Result<VmChange, Fault> {
        let (name, cards) = (self.search.name.clone(), self.search.cards.clone());
        let (session, found) = self.find_own(machine).await?;
        let (guest, mut change) = match found {
            Some(guest) => (guest, VmChange::default()),
            None => make(session, &name, machine, vm).await?,
        };
        // An earlier run may have been cut off before this.
        if guest.boot_order().is_empty() {
            set_boot_order(session, &guest, guest.boot_order_with(BootDevice::Network, &cards)).await?;
            change.is_made = true;
        }
        Ok(change)
    }

    async fn parts(&mut self, machine: &Machine, _: &Vm) -> Result<Vec<String>, Fault> {
        let part = format!("the VM {:?}, with its disk", self.search.name);
        Ok(Vec::from_iter(self.find_removable(machine).await?.1.map(|_| part)))
    }

    async fn destroy(&mut self, machine: &Machine, _: &Vm) -> Result<VmChange, Fault> {
        let (session, Some(guest)) = self.find_removable(machine).await? else { return Ok(VmChange::default()) };
        if guest.power() == "poweredOn" {
            session.run(&guest.0.reference, "PowerOffVM_Task", []).await?;
        }
        match session.run(&guest.0.reference, "Destroy_Task", []).await {
            // An earlier run's task was first.
            Err(fault) if fault.kind == FaultKind::NotFound => Ok(VmChange::default()),
            outcome => outcome.map(|_| VmChange { is_made: true, notes: Vec::new() }),
        }
    }
}

async fn make(session: &Session, name: &str, machine: &Machine, vm: &Vm) -> Result<(Guest, VmChange), Fault> {
    let place = place::choose(session, vm).await?;
    let mut notes = vec![format!("it is on {}, with its disk on {}", place.host.name(), place.datastore.name())];
    let folder = match vm.folder.clone().or_else(|| Some(machine.membership.as_ref()?.cluster.name.to_string())) {
        None => place.top_folder.clone(),
        Some(path) if session.is_lone_host() => {
            notes.push(format!("it is not in the folder {path}, since only vCenter has folders"));
            place.top_folder.clone()
        }
        Some(path) => {
            notes.push(format!("it is in the folder {path}"));
            place::folder(session, &place.top_folder, &path).await?
        }
    };
    let arguments =
        [guest::blank(name, machine, vm, &place), place.pool.element("pool"), place.host.reference.element("host")];
    let made = Reference::from(&session.run(&folder, "CreateVM_Task", arguments).await?);
    Ok((Guest(session.read(&made, guest::PROPERTIES).await?), VmChange { is_made: true, notes }))
}
