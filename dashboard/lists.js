// The pages of clusters, leases and images.

import { get, poll } from "./api.js";
import { draw, h, table } from "./dom.js";
import { lab } from "./lab.js";
import { Pager } from "./pager.js";
import { age, badge, machineLink, prose, size } from "./words.js";

/**
 * @template Item
 * @param {AbortSignal} signal
 * @param {string} route
 * @param {number} pause In milliseconds.
 * @param {HTMLElement} content
 * @param {(items: Item[]) => void} show
 */
function polled(signal, route, pause, content, show) {
  const trouble = h("p", { class: "trouble", role: "alert" });
  poll(
    signal,
    pause,
    async () => show(await get(route, signal)),
    (why) => draw(trouble, why, () => why),
  );
  return h("div", {}, trouble, content);
}

/** @param {string} text */
function nothing(text) {
  return h("p", { class: "empty-list" }, prose(text));
}

/** @param {Cluster} cluster */
function clusterCard({ name, kind, phase, status, details, version, endpoint, joined, members }) {
  const about = [kind, version, endpoint, `${joined} of ${members.length} joined`].filter(Boolean).join(" · ");
  const rows = members.map((it) => [machineLink(it.name), it.role, badge(it.state), prose(it.status)]);
  return h(
    "section",
    { class: "card cluster" },
    h("h2", {}, name, " ", badge(phase), " ", h("span", { class: "quiet" }, about)),
    [status, ...details].map((line) => h("p", {}, prose(line))),
    rows.length > 0 && table(["Member", "Role", "State", "Status"], rows),
  );
}

/** @type {Page} */
export function clustersPage(signal) {
  const list = h("div");
  return polled(signal, "clusters", 3000, list, (/** @type {Cluster[]} */ clusters) => {
    draw(list, clusters, () =>
      clusters.length ? clusters.map(clusterCard) : nothing("No `[cluster.NAME]` is declared."),
    );
  });
}

/** @type {Page} */
export function leasesPage(signal) {
  /** @type {Lease[]} */
  let leases = [];
  const [list, pager] = [h("div", { id: "leases" }), new Pager("leases", signal, redraw)];
  function redraw() {
    const owners = new Map(
      [...lab.machines.values()].flatMap((machine) => machine.mac.map((mac) => [mac, machine.name])),
    );
    const owned = leases.map((lease) => ({ ...lease, owner: owners.get(lease.mac ?? "") }));
    const shown = pager.page(pager.found(owned, (it) => [it.ip, it.mac, it.hostname, it.network, it.owner]));
    const row = (/** @type {(typeof shown)[0]} */ it) => [
      h("span", { class: "mono" }, it.ip),
      h("span", { class: "mono" }, it.mac),
      it.owner && machineLink(it.owner),
      it.hostname,
      it.network,
      age(it.expires),
    ];
    draw(list, shown, () =>
      shown.length
        ? table(["Address", "MAC", "Machine", "Host name", "Network", "Ends in"], shown.map(row))
        : nothing("No lease."),
    );
  }
  const card = h("div", { class: "card" }, h("div", { class: "toolbar" }, pager.search, pager.controls), list);
  return polled(signal, "leases", 3000, card, (/** @type {Lease[]} */ latest) => {
    leases = latest;
    redraw();
  });
}

/** @param {StoredImage} image */
function imageRow({ name, kind, source, distribution, version, state, problem, bytes, machines, download }) {
  const progress = download && [
    h("progress", { max: download.total_bytes, value: download.bytes, "aria-label": `Download of ${name}` }),
    ` ${size(download.bytes)} of ${size(download.total_bytes)}`,
  ];
  const origin = [
    h("span", { class: "mono quiet" }, source),
    problem && h("div", { class: "trouble" }, prose(problem)),
  ];
  return [
    h("strong", {}, name),
    badge(state),
    progress || (bytes > 0 && size(bytes)),
    kind,
    [distribution, " ", version],
    machines,
    origin,
  ];
}

/** @type {Page} */
export function imagesPage(signal) {
  const list = h("div", { class: "card", id: "images" });
  return polled(signal, "images", 1000, list, (/** @type {StoredImage[]} */ images) => {
    const headings = ["Image", "State", "Size", "Kind", "System", "Machines", "Source"];
    draw(list, images, () =>
      images.length ? table(headings, images.map(imageRow)) : nothing("No `[image.NAME]` is declared."),
    );
  });
}
