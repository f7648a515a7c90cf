//! Which fuzz target holds which parsers. Add at the end of a list: a corpus knows a parser by its place.

use super::{Target, dhcp, events, values};
use crate::{backup, cluster, config, dns, doctor, http, images, import, loaders, net, power, render, steps, tftp};

pub const PACKETS: Target = Target(&[
    dhcp::REQUESTS,
    dhcp::OVERHEARD,
    net::fuzz::DATAGRAM,
    net::fuzz::ARP,
    tftp::fuzz::REQUEST,
    dns::fuzz::REQUEST,
    dns::fuzz::ANSWER,
    dns::fuzz::OWN_NAME,
]);

pub const REQUESTS: Target = Target(&[
    events::EVENT,
    http::fuzz::RANGE,
    tftp::fuzz::JUNK_NAME,
    images::fuzz::TREE_PATH,
    values::BOOT_FILE_NAME,
    values::SMALL_VALUE,
    values::FOREIGN_TEXT,
]);

pub const CONFIGURATION: Target = Target(&[config::fuzz::WHOLE, config::fuzz::CLOUDS]);

pub const DOCUMENTS: Target = Target(&[
    config::fuzz::ENCODING,
    config::fuzz::REDACTION,
    config::fuzz::MACHINE_EDITS,
    config::fuzz::BMC_ADDRESS,
    config::fuzz::DURATION,
    config::fuzz::IGNITION,
    config::fuzz::SSH_KEYS,
    cluster::fuzz::MANIFEST,
    cluster::fuzz::CLUSTER_INFO,
    cluster::fuzz::CERTIFICATE,
    cluster::fuzz::SIGNING_REQUEST,
    values::KUBECONFIG,
]);

pub const LISTINGS: Target = Target(&[
    import::fuzz::SHEET,
    import::fuzz::DNSMASQ,
    import::fuzz::DHCPD,
    import::fuzz::LEASES,
    doctor::fuzz::NFT,
    doctor::fuzz::IPTABLES,
    doctor::fuzz::SOCKET,
    doctor::fuzz::UNIT,
    dns::fuzz::RESOLV_CONF,
]);

pub const ANSWERS: Target = Target(&[
    power::drivers::fuzz::LIBVIRT,
    power::drivers::fuzz::VSPHERE,
    power::drivers::fuzz::REDFISH,
    power::drivers::fuzz::IPMITOOL,
    steps::fuzz::STANDING,
    cluster::fuzz::KUBEADM_OUTPUT,
    images::fuzz::TREE,
    images::fuzz::STREAM,
    images::fuzz::DISK_IMAGE,
    loaders::fuzz::BINARY,
]);

pub const ARCHIVES: Target = Target(&[images::fuzz::ISO, backup::fuzz::ARCHIVE]);

pub const TEMPLATES: Target = Target(&[render::fuzz::TEMPLATE, render::fuzz::QUOTING]);
