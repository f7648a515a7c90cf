//! Every route, with who may use it. The OpenAPI document is made from this table and from the handlers' types.

use super::{
    clusters, events, explain, export, face,
    gate::Need::{Admin, Reader, Socket},
    images, machines, networks,
    operations::Operations,
    orders, power, roster, site, tokens, vms, watch,
};

#[rustfmt::skip]
pub(super) fn all() -> Operations {
    Operations::default()
        .add(Reader, "GET /v1/machines", "List machines, the discovered ones last", machines::list)
        .add(Admin, "POST /v1/machines", "Declare a machine, or adopt a discovered one", roster::add)
        .add(Reader, "GET /v1/machines/{name}", "Show a machine", machines::show)
        .add(Admin, "DELETE /v1/machines/{name}", "Remove an added machine, or forget a discovered one", roster::remove)
        .add(Admin, "POST /v1/machines/{name}/rename", "Give a machine another name", roster::rename)
        .add(Admin, "POST /v1/machines/{name}/replace", "Follow a machine's new MACs, once its file has them", orders::replace)
        .add(Admin, "POST /v1/machines/{name}/install", "Order an install", orders::install)
        .add(Admin, "POST /v1/machines/{name}/rescue", "Give the next netboot the rescue system", orders::rescue)
        .add(Admin, "POST /v1/machines/{name}/cancel", "Withdraw an order or a rescue boot", orders::cancel)
        .add(Admin, "POST /v1/machines/{name}/resume", "Go on with a system that is there", orders::resume)
        .add(Admin, "POST /v1/machines/{name}/power", "Switch a machine, or ask its BMC", power::request)
        .add(Admin, "POST /v1/machines/{name}/vm/create", "Make a machine's VM", vms::create)
        .add(Admin, "POST /v1/machines/{name}/vm/destroy", "Remove a machine's VM with its disk", vms::destroy)
        .add(Reader, "GET /v1/machines/{name}/logs", "Show what its steps have printed", machines::logs)
        .add(Reader, "GET /v1/machines/{name}/ssh", "Tell where and as whom to log in", machines::ssh_access)
        .add(Admin, "GET /v1/machines/{name}/render", "Render one of its documents, with placeholders", machines::render)
        .add(Admin, "GET /v1/machines/{name}/guestinfo", "Give the properties for its clone on vSphere", machines::guestinfo)
        .add(Reader, "GET /v1/explain/{name}", "Tell its last boot, where that stopped, and why", explain::explain)
        .add(Admin, "POST /v1/import/machines", "Declare the machines of a spreadsheet or a DHCP server", roster::import)
        .add(Admin, "POST /v1/import/leases", "Take over the leases of dnsmasq or dhcpd", site::import_leases)
        .add(Reader, "GET /v1/export/csv", "Export machines for a spreadsheet", export::csv)
        .add(Reader, "GET /v1/export/ansible", "Export machines as an Ansible inventory", export::ansible)
        .add(Admin, "GET /v1/export/toml", "Export the machines' declarations", export::toml)

        .add(Reader, "GET /v1/events", "List a page of events, oldest first", events::page)
        .add(Reader, "GET /v1/events/stream", "Stream events: each message is an Event", events::stream)
        .add(Reader, "GET /v1/watch", "Stream machines: first all, then those that change", watch::watch)

        .add(Reader, "GET /v1/clusters", "List clusters", clusters::list)
        .add(Reader, "GET /v1/clusters/{name}", "Show a cluster, with what it says itself", clusters::status)
        .add(Admin, "GET /v1/clusters/{name}/kubeconfig", "Give its administrator's kubeconfig", clusters::kubeconfig)
        .add(Admin, "GET /v1/clusters/{name}/kubeadmin-password", "Give kubeadmin's password", clusters::kubeadmin_password)
        .add(Admin, "POST /v1/clusters/{name}/create", "Begin a cluster, or let it form", clusters::create)
        .add(Admin, "POST /v1/clusters/{name}/rebuild", "Order all its members to reinstall", clusters::rebuild)
        .add(Admin, "POST /v1/clusters/{name}/destroy", "Give up a cluster", clusters::destroy)
        .add(Reader, "GET /v1/cluster-checks", "Tell what would stop a join", clusters::checks)

        .add(Reader, "GET /v1/images", "List images, with their downloads", images::list)
        .add(Admin, "POST /v1/images/{name}/pull", "Fetch and check an image now", images::pull)
        .add(Admin, "DELETE /v1/images/{name}", "Delete muster's copy of an image", images::remove)
        .add(Admin, "POST /v1/ipxe/refresh", "Look for the loaders again", site::refresh_loaders)
        .add(Reader, "GET /v1/profiles", "List profiles", site::profiles)
        .add(Reader, "GET /v1/networks", "List the networks as they are served", networks::list)
        .add(Reader, "GET /v1/leases", "List running leases", site::leases)
        .add(Reader, "GET /v1/redfish", "Show what clients of the Redfish service need", face::show)
        .add(Admin, "POST /v1/reload", "Read the configuration again", site::reload)

        .add(Reader, "GET /v1/whoami", "Tell who asks, and which muster answers", tokens::whoami)
        .add(Socket, "GET /v1/tokens", "List tokens", tokens::list)
        .add(Socket, "POST /v1/tokens", "Make a token", tokens::create)
        .add(Socket, "DELETE /v1/tokens/{name}", "Revoke a token", tokens::revoke)
}
