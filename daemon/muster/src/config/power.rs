//! `[power]`, and the keys of a machine that say how it is switched.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use muster_core::{
    name::{BmcName, MachineName},
    power::PowerState,
};
use url::Url;

use super::{
    Bmc, IronicApi, Machine, Protocol, Vm, bmc,
    catalog::Catalog,
    declarations::Declarations,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
    vm,
};

pub const KEYS: &[&str] = &["bmc", "power", "vm"];
const SHAPE: Shape = Shape { kind: "power", example: "[power]", keys: &[&["interval", "stagger", "soft_off"]] };

#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// Between two looks at a machine whose power is to be kept.
    pub interval: Duration,
    /// Between two machines that are switched on.
    pub stagger: Duration,
    /// How long a machine that is to be off may take to shut down, before its power is cut.
    pub soft_off: Duration,
}

#[derive(Default)]
pub struct Switching {
    pub bmc: Option<Arc<Bmc>>,
    pub power: Option<PowerState>,
    pub vm: Option<Vm>,
}

pub fn pace(declared: &Declarations) -> Checked<Pace> {
    let table = declared.single(&SHAPE);
    let interval = table.optional("interval", |it| it.duration(Duration::from_secs(1)));
    let [stagger, soft_off] = ["stagger", "soft_off"].map(|key| table.optional(key, |it| it.duration(Duration::ZERO)));
    Ok(Pace {
        interval: interval?.unwrap_or(Duration::from_mins(1)),
        stagger: stagger?.unwrap_or(Duration::from_secs(1)),
        soft_off: soft_off?.unwrap_or_default(),
    })
}

/// `cards` is how many the machine has.
pub fn of_machine(
    table: &Table,
    machine: &Checked<MachineName>,
    cards: Checked<usize>,
    shared: &Catalog<BmcName, bmc::Settings>,
) -> Checked<Switching> {
    let bmc = table.optional("bmc", |value| bmc::of_machine(value, machine, shared));
    let power = table.placed("power", |it| it.choice(&[PowerState::On, PowerState::Off].map(|it| (it.name(), it))));
    let Some(bmc) = bmc? else {
        return match KEYS.iter().find_map(|key| table.get(key)) {
            Some(stray) => Err(stray.refuse_key(
                format!("`{}` needs a `bmc`", stray.key),
                "say what switches the machine, as in bmc = { address = \"…\" }",
            )),
            None => Ok(Switching::default()),
        };
    };
    let vm = table.optional("vm", |value| vm::read(value, &bmc.protocol, cards));
    match (power?, &bmc.protocol) {
        (Some((PowerState::Off, value)), Protocol::Wake { .. }) => {
            Err(value.refuse("Wake-on-LAN cannot switch a machine off", "remove `power`"))
        }
        (power, _) => Ok(Switching { bmc: Some(Arc::new(bmc)), power: power.map(|(state, _)| state), vm: vm? }),
    }
}

/// A table that was copied and not edited would have one machine's install restart another.
pub fn check_distinct<'m>(machines: impl Iterator<Item = &'m Arc<Machine>>, declared: &Declarations) {
    let mut first_with = HashMap::new();
    let all: Vec<_> = machines.filter_map(|machine| Some((&machine.name, machine.bmc.as_ref()?))).collect();
    // An address without a system means the only one there.
    let urls = all.iter().filter_map(|(_, bmc)| bmc.protocol.url());
    let whole: HashSet<_> = urls.filter(|url| url.path() == "/").map(Url::origin).collect();
    for (machine, bmc) in all {
        let target = match &bmc.protocol {
            Protocol::Redfish { url, .. } if whole.contains(&url.origin()) => url.origin().ascii_serialization(),
            Protocol::Ironic(IronicApi::Direct(url)) => {
                format!("{} {}", url.as_str().trim_end_matches('/').trim_end_matches("/v1"), bmc.name)
            }
            Protocol::Redfish { url, .. } => url.as_str().trim_end_matches('/').to_owned(),
            Protocol::Ipmi(ipmi) => ipmi.host.to_string(),
            Protocol::Wake { .. } => continue,
            other => format!("{other:?} {}", bmc.name),
        };
        let place = |name: &MachineName| {
            declared.find("machine", name.as_str()).map(|value| Value { place: value.key_place, ..value })
        };
        if let Some(first) = first_with.insert(target, machine)
            && let Some((here, there)) = place(machine).zip(place(first))
        {
            let cause = format!("the `bmc` of {machine} would switch the same computer as that of {first}");
            here.clash(there, "the other", cause, "give each its own address, system or `name`");
        }
    }
}
