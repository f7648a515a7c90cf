//! Checks of what BMCs and hypervisors answer.

use muster_core::power::{BootDevice, FaultKind};
use reqwest::StatusCode;

use super::{
    ipmi::{self, Failure},
    libvirt::{boot_order, domain::Domain},
    redfish::messages::Messages,
    vsphere::element::{Element, leaf},
    web::Answer,
};
use crate::fuzz::{Parser, assert_one_line, lossy, seeds};

pub const LIBVIRT: Parser = Parser {
    name: "libvirt",
    check: |input| {
        let text = lossy(input);
        let Ok(domain) = Domain::read(&text).inspect_err(|fault| assert_one_line(fault)) else { return false };
        let own_card = Vec::from_iter(domain.macs().pop());
        for first in [BootDevice::Network, BootDevice::Disk] {
            let Some(edited) = boot_order::with_first(&text, first, &own_card).unwrap() else { continue };
            let edited = Domain::read(&edited).unwrap();
            assert_eq!((edited.macs(), &edited.disks, &edited.uuid), (domain.macs(), &domain.disks, &domain.uuid));
        }
        !own_card.is_empty()
    },
    seeds: || {
        seeds(&["<domain><uuid>1</uuid><vcpu>2</vcpu><os firmware='efi'><boot dev='hd'/></os><metadata>\
             <m:vm xmlns:m='urn:muster:libvirt:1' uuid='1' machine='a' pool='p' volume='&lt;é'/></metadata><devices>\
             <disk device='disk'><source file='/a'/><target dev='vda'/></disk>\
             <disk device='cdrom'><boot order='1'/><target dev='sda'/></disk>\
             <interface><mac address='52:54:00:00:00:01'/><source bridge='br0'/><vlan><tag id='7'/></vlan></interface>\
             </devices></domain>"])
    },
};

pub const VSPHERE: Parser = Parser {
    name: "vsphere",
    check: |input| {
        let text = lossy(input);
        // Passwords are sent in this way.
        let written = leaf("password", &text);
        assert_eq!(Element::parse(&written.to_string()).unwrap(), written);
        Element::parse(&text).map(|root| assert!(depth(&root) <= 64)).is_ok()
    },
    seeds: || {
        seeds(&["<?xml version=\"1.0\"?><s:Envelope><s:Body><obj type=\"VirtualMachine\">vm-1</obj>\
             <val xsi:type=\"xsd:string\">a &amp; &#233;<![CDATA[<b>]]></val><none/></s:Body></s:Envelope>"])
    },
};

fn depth(element: &Element) -> usize {
    1 + element.children.iter().map(depth).max().unwrap_or(0)
}

pub const REDFISH: Parser = Parser {
    name: "redfish",
    check: |input| {
        let [despite_success, with_error] = [StatusCode::OK, StatusCode::BAD_REQUEST].map(|status| {
            let answer = Answer { status, headers: Default::default(), body: input.to_vec() };
            let messages = Messages::of(&answer);
            assert_one_line(answer.fault(&messages.to_string()));
            assert!(messages.tell_of_failure() || !messages.tell_to_wait());
            messages.tell_of_failure()
        });
        assert!(with_error || !despite_success);
        with_error
    },
    seeds: || {
        seeds(&[
            r#"{"error": {"code": "Base.1.0.GeneralError", "message": "no\nway"}}"#,
            r#"{"error": {"@Message.ExtendedInfo": [{"MessageId": "iLO.2.ResourceInUse", "Severity": "Warning"}]}}"#,
            r#"{"@Message.ExtendedInfo": {"MessageId": "SYS518", "Message": "wait", "MessageSeverity": "Critical"}}"#,
        ])
    },
};

pub const IPMITOOL: Parser = Parser {
    name: "ipmitool",
    check: |input| {
        let (Failure::Negotiation(fault) | Failure::Other(fault)) = ipmi::failure("bmc:623", &lossy(input));
        assert_one_line(&fault);
        fault.kind != FaultKind::Failed
    },
    seeds: || {
        seeds(&[
            "Loading IANA PEN Registry...\n> RAKP 2 HMAC is invalid\n\
             Error: Unable to establish IPMI v2 / RMCP+ session",
            "Set Chassis Power Control to Up/On failed: Node busy",
            "Set Session Privilege Level to ADMINISTRATOR failed",
        ])
    },
};
