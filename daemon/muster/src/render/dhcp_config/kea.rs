//! The rules as Kea's client classes.

use std::net::Ipv4Addr;

use serde::Serialize;
use serde_json::json;

use super::rules::{Asker, Group, Rules};

/// Kea evaluates classes in order, and one may name only those before it.
#[derive(Serialize)]
struct Class {
    name: String,
    test: String,
    #[serde(flatten)]
    boot: Option<Boot>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Boot {
    next_server: Ipv4Addr,
    boot_file_name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    option_data: Vec<serde_json::Value>,
}

pub(super) fn lines(rules: &Rules) -> String {
    let features = json!({"name": "muster-ipxe", "code": 175, "type": "empty", "encapsulate": "muster-ipxe"});
    let mut classes = kinds_of_client(rules);
    let supported = any(rules.platforms.iter().map(|platform| member(platform.name)));
    classes.push(Class::new("script", format!("{} and ({supported})", member("ipxe"))).boots(rules, &rules.script));
    classes.extend(rules.groups.iter().flat_map(|group| answers(rules, group)));
    // One class to a line, with its keys in the order of the struct.
    let classes: Vec<String> = classes.iter().flat_map(serde_json::to_string).collect();
    format!(
        "// Netboot from muster at {} (network {}). Paste this after `\"Dhcp4\": {{`.\n\
         // If one of the two lists is there already, add these entries to it.\n\
         \"option-def\": [\n  {features}\n],\n\
         \"client-classes\": [\n  {}\n],\n",
        rules.address,
        rules.network,
        classes.join(",\n  ")
    )
}

fn kinds_of_client(rules: &Rules) -> Vec<Class> {
    let pi = |prefix: &String| format!("substring(pkt4.mac,0,3) == 0x{}", prefix.replace(':', ""));
    let mut classes = vec![Class::new("pi", any(rules.raspberry_pis.iter().map(pi)))];
    classes.extend(rules.platforms.iter().map(|platform| {
        let test = is_architecture(platform.architectures);
        Class::new(platform.name, if platform.is_x86 { format!("({test}) and not {}", member("pi")) } else { test })
    }));
    let [http, bzimage, efi] = [0x13, 0x18, 0x24]
        .map(|code| format!("(option[175].option[{code}].exists and not (option[175].option[{code}].hex == 0x00))"));
    let any_ipxe = "option[175].exists or substring(option[77].hex,0,4) == 'iPXE' \
                    or substring(option[77].hex,1,4) == 'iPXE'";
    let vendor = "substring(option[60].hex,0,9) == 'PXEClient' or substring(option[60].hex,0,10) == 'HTTPClient'";
    let (firmware, by_url) = (member("firmware"), is_architecture(&rules.http_architectures));
    classes.extend([
        Class::new("any-ipxe", any_ipxe.to_owned()),
        Class::new("ipxe", format!("{http} and ({bzimage} or {efi})")),
        Class::new(Asker::LimitedIpxe.into(), format!("{} and not {}", member("any-ipxe"), member("ipxe"))),
        Class::new("firmware", format!("({vendor}) and not {}", member("any-ipxe"))),
        Class::new(Asker::HttpBoot.into(), format!("{firmware} and ({by_url})")),
        Class::new(Asker::Pxe.into(), format!("{firmware} and not ({by_url})")),
    ]);
    classes
}

fn answers(rules: &Rules, group: &Group) -> Vec<Class> {
    let name_of = |group: &Group| group.machine.as_ref().map(|machine| format!("machine-{machine}"));
    let (name, test) = match name_of(group) {
        Some(name) => (name, any(group.macs.iter().map(|mac| format!("pkt4.mac == 0x{}", hex::encode(mac.octets()))))),
        None => {
            let others = rules.groups.iter().filter_map(name_of).map(|name| format!(" and not {}", member(&name)));
            ("usual".to_owned(), format!("member('ALL'){}", others.collect::<String>()))
        }
    };
    let answers = group.answers.iter().map(|answer| {
        let parts = [name.as_str(), answer.asker.into(), answer.platform];
        let mut class = Class::new(&parts.join("/"), parts.map(member).join(" and ")).boots(rules, &answer.file);
        // Without this, HTTP boot firmware ignores the URL.
        if let (Asker::HttpBoot, Some(boot)) = (answer.asker, &mut class.boot) {
            boot.option_data.push(json!({"code": 60, "data": "HTTPClient", "always-send": true}));
        }
        class
    });
    [Class::new(&name, test)].into_iter().chain(answers).collect()
}

impl Class {
    fn new(name: &str, test: String) -> Self {
        Self { name: format!("muster-{name}"), test, boot: None }
    }

    fn boots(self, rules: &Rules, file: &str) -> Self {
        let boot = Boot { next_server: rules.address, boot_file_name: file.to_owned(), option_data: Vec::new() };
        Self { boot: Some(boot), ..self }
    }
}

/// ROMs older than option 93 are BIOS.
fn is_architecture(numbers: &[u16]) -> String {
    let stated = numbers.iter().map(|number| format!("substring(option[93].hex,0,2) == 0x{number:04x}"));
    any(stated.chain(numbers.contains(&0).then(|| "not option[93].exists".to_owned())))
}

fn member(class: &str) -> String {
    format!("member('muster-{class}')")
}

fn any(tests: impl Iterator<Item = String>) -> String {
    tests.collect::<Vec<_>>().join(" or ")
}
