//! The lines that make somebody else's DHCP server send netboots to muster.

mod kea;
mod rules;
#[cfg(test)]
mod tests;

pub use rules::Rules;

use super::{
    RenderError,
    language::{Language, Template},
};

const DNSMASQ: Template = Template {
    name: "dnsmasq.conf",
    language: Language::DhcpServer,
    source: include_str!("../../../../../templates/dhcp-config/dnsmasq.conf.j2"),
};
const ISC: Template = Template {
    name: "dhcpd.conf",
    language: Language::DhcpServer,
    source: include_str!("../../../../../templates/dhcp-config/dhcpd.conf.j2"),
};

impl Rules {
    pub fn for_dnsmasq(&self) -> Result<String, RenderError> {
        DNSMASQ.render(self)
    }

    pub fn for_isc(&self) -> Result<String, RenderError> {
        ISC.render(self)
    }

    pub fn for_kea(&self) -> String {
        kea::lines(self)
    }
}
