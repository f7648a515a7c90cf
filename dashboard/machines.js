// All machines, by state.

import { draw, h } from "./dom.js";
import { lab, onChange } from "./lab.js";
import { machinePanel } from "./machine.js";
import { isTyping, Pager } from "./pager.js";
import { age, badge, machineLink, prose, STATES, tone, urgency } from "./words.js";

const HEADINGS = ["Name", "State", "For", "Address", "MAC", "Profile", "Cluster", "Power", "Status"];
const NO_MACHINES =
  "No machines yet. `muster machine import FILE` reads a spreadsheet, and `discovery = true` on a network finds them.";
const byName = new Intl.Collator("en", { numeric: true }).compare;

function chosenName() {
  return location.hash.split("/")[2] ?? "";
}

/**
 * @param {Brief[]} machines
 * @param {State | null} chosen
 * @param {(state: State | null) => void} choose
 */
function tiles(machines, chosen, choose) {
  return [null, ...STATES].map((state) => {
    const count = state ? machines.filter((machine) => machine.state === state).length : machines.length;
    const look = `tile ${state && count ? tone(state) : "plain"} ${count ? "" : "empty"}`;
    const attributes = {
      type: "button",
      class: look,
      "data-key": state ?? "all",
      "aria-pressed": String(state === chosen),
    };
    const tile = h("button", attributes, h("strong", {}, count), " ", state ?? "all");
    tile.addEventListener("click", () => choose(state === chosen ? null : state));
    return tile;
  });
}

/** @param {Brief} machine */
function cells(machine) {
  return [
    h("th", { scope: "row" }, machineLink(machine.name)),
    h("td", {}, badge(machine.state)),
    h("td", { class: "quiet" }, age(machine.since)),
    h("td", { class: "mono" }, machine.ip),
    h("td", { class: "mono quiet" }, machine.mac[0]),
    [machine.profile, machine.cluster, machine.power].map((text) => h("td", {}, text)),
    h("td", { class: "status" }, prose(machine.status)),
  ];
}

/**
 * A row that stays is the same element, so that it keeps the focus.
 * @param {HTMLTableSectionElement} body
 * @param {Brief[]} machines
 */
function drawRows(body, machines) {
  const focused = body.contains(document.activeElement) ? document.activeElement : null;
  const rows = new Map([...body.rows].map((row) => [row.dataset.name, row]));
  machines.forEach((machine, index) => {
    const row = rows.get(machine.name) ?? h("tr", { "data-name": machine.name });
    if (body.rows[index] !== row) body.insertBefore(row, body.rows[index] ?? null);
    if (focused instanceof HTMLElement && row.contains(focused)) focused.focus({ preventScroll: true });
    draw(row, machine, () => cells(machine));
    row.classList.toggle("chosen", machine.name === chosenName());
  });
  while (body.rows.length > machines.length) body.deleteRow(-1);
}

/**
 * @param {KeyboardEvent} event
 * @param {HTMLElement} body
 * @param {HTMLElement} search
 */
function moveAmongRows(event, body, search) {
  const links = [...body.querySelectorAll("a")];
  const focused = links.findIndex((link) => link.matches(":focus"));
  const at = focused < 0 && event.target !== search ? links.findIndex((link) => link.closest(".chosen")) : focused;
  const leavesSearch = event.target === search && ["ArrowDown", "Enter"].includes(event.key);
  /** @type {Record<string, number>} */
  const steps = { j: 1, k: -1, ...(focused >= 0 && { ArrowDown: 1, ArrowUp: -1 }) };
  const step = leavesSearch ? 1 : !isTyping(event) && steps[event.key];
  if (!step) return;
  event.preventDefault();
  links[at + step]?.focus();
}

/** @type {Page} */
export function machinesPage(signal) {
  /** @type {State | null} */
  let chosen = null;
  const [states, body, empty] = [h("div", { class: "tiles" }), h("tbody"), h("p", { class: "empty-list" })];
  const pager = new Pager("machines", signal, redraw);
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      HEADINGS.map((heading) => h("th", { scope: "col" }, heading)),
    ),
  );
  const toolbar = h("div", { class: "toolbar" }, pager.search, pager.controls);
  const split = h(
    "div",
    { class: "split" },
    h("div", { class: "card" }, toolbar, h("table", { id: "machines" }, head, body), empty),
  );

  function redraw() {
    const all = [...lab.machines.values()];
    const found = pager.found(all, (it) => [it.name, it.state, it.ip, it.mac, it.profile, it.cluster, it.status]);
    const choose = (/** @type {State | null} */ state) => {
      chosen = state;
      pager.turnTo(0);
    };
    draw(states, [chosen, found.map((it) => it.state)], () => tiles(found, chosen, choose));
    const listed = found.filter((machine) => chosen === null || machine.state === chosen);
    listed.sort((one, other) => urgency(one.state) - urgency(other.state) || byName(one.name, other.name));
    drawRows(body, pager.page(listed));
    const why = listed.length || lab.link === "connecting" ? "" : all.length ? "No machine fits." : NO_MACHINES;
    draw(empty, why, () => why && prose(why));
  }

  let [shown, leave] = ["", new AbortController()];
  function showPanel() {
    const before = shown;
    leave.abort();
    [shown, leave] = [chosenName(), new AbortController()];
    split.querySelector("aside")?.remove();
    if (shown) split.append(machinePanel(shown, AbortSignal.any([signal, leave.signal])));
    redraw();
    const formerRow = [...body.rows].find((row) => row.dataset.name === before);
    (split.querySelector("aside") ?? formerRow?.querySelector("a"))?.focus({ preventScroll: true });
  }

  body.addEventListener("click", (event) => {
    const row = event.target instanceof Element && !event.target.closest("a") ? event.target.closest("tr") : null;
    if (getSelection()?.isCollapsed) row?.querySelector("a")?.click();
  });
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Escape" && shown && !isTyping(event)) location.hash = "#/machines";
    moveAmongRows(event, body, pager.search);
  };
  addEventListener("keydown", onKey, { signal });
  addEventListener("hashchange", showPanel, { signal });
  onChange(signal, redraw);
  showPanel();
  return h("div", {}, states, split);
}
