// One machine: where it stands and why, its last boot, its hardware and its logs.

import { actions } from "./actions.js";
import { get, poll, Refused } from "./api.js";
import { draw, facts, h, table } from "./dom.js";
import { lab, onChange } from "./lab.js";
import { age, badge, clock, prose, size, tone } from "./words.js";

/** No news tells of a packet. */
const PAUSE = 2000;
const NETBOOTS = {
  address: "an address only",
  installer: "its installer",
  disk: "sent to its disk",
  rescue: "the ramdisk",
};

/**
 * @param {Machine} machine
 * @param {Explanation} story
 */
function verdict(machine, story) {
  // One that runs from its disk need not have netbooted.
  if (tone(machine.state) === "good" && ["never-seen", "not-netbooting"].includes(story.cause)) {
    return h("div", { class: "verdict good" }, facts([["Now", prose(machine.status)]]));
  }
  /** @type {[string, Child][]} */
  const notes = story.notes.map((note) => ["Note", prose(note)]);
  const now = machine.status === story.why ? null : prose(machine.status);
  return h(
    "div",
    { class: `verdict ${tone(machine.state)}` },
    facts([
      ["Now", now],
      ["Got to", prose(story.stopped)],
      ["Why", prose(story.why)],
      ["Try", prose(story.next)],
      ...notes,
    ]),
  );
}

/** @param {Machine} machine */
function summary({ ip, mac, profile, cluster, role, netboot, order, deadline, power, protected: isProtected }) {
  const ordered = order && (order.hold ? "wait in the installer" : order.wipe ? "wipe and install" : "install");
  const reading = power?.state ? [`${power.state} when read `, age(power.checked), " ago"] : "not read yet";
  return facts([
    ["Address", ip && h("span", { class: "mono" }, ip, " ", h("span", { class: "quiet" }, mac.join(" ")))],
    ["MAC", !ip && h("span", { class: "mono" }, mac.join(" "))],
    ["Profile", profile && [profile, isProtected && ", protected"]],
    ["Cluster", cluster && `${cluster}, as ${role}`],
    ["Netboot", NETBOOTS[netboot]],
    ["Order", order && [ordered, ", for another ", age(order.expires)]],
    ["Deadline", deadline && clock(deadline)],
    ["Power", power && [reading, `, by ${power.address}`, power.fault && ` (${power.fault})`]],
  ]);
}

/** @param {Explanation["timeline"]} moments */
function timeline(moments) {
  const line = (/** @type {Explanation["timeline"][0]} */ { time, via, times, summary: text }) =>
    h(
      "li",
      {},
      clock(time),
      h("span", { class: "via" }, via),
      h("span", {}, prose(text), times > 1 && ` (${times} times)`),
    );
  return [
    h("h3", {}, "Last boot"),
    moments.length
      ? h("ol", { class: "timeline" }, moments.map(line))
      : h("p", { class: "quiet" }, "muster has seen none."),
  ];
}

/** @param {Facts} found */
function hardware(found) {
  const disks = found.disks.map((disk) => [
    h("span", { class: "mono" }, disk.path),
    size(disk.bytes),
    `${disk.model} ${disk.serial}`,
    disk.contents === "used" ? `holds ${disk.signature || "data"}` : disk.contents,
  ]);
  const cards = found.nics.map((nic) =>
    h("div", {}, nic.name, " ", h("span", { class: "mono" }, nic.mac), nic.carrier ? "" : ", no link"),
  );
  return [
    h("h3", {}, "Hardware"),
    facts([
      ["Model", `${found.vendor} ${found.product}`.trim()],
      ["Serial", found.serial],
      ["CPU", found.cpus && `${found.cpus} × ${found.cpu_model || found.arch}`],
      ["Memory", found.memory_bytes && size(found.memory_bytes)],
      ["Firmware", `${found.firmware} ${found.arch}`.trim()],
      ["Cards", cards.length > 0 && cards],
    ]),
    disks.length > 0 && table(["Disk", "Size", "Model", "When probed"], disks),
  ];
}

/**
 * As a terminal would leave it: without colours, and without what a progress bar has drawn over.
 * @param {string} output
 */
function log(output) {
  const plain = output
    .replace(/\p{Cc}\[[\d;]*[mK]/gu, "")
    .replace(/\r+\n/g, "\n")
    .replace(/^.*\r/gm, "");
  return h("pre", {}, plain);
}

/**
 * @param {Machine["failure"]} failure
 * @param {StepLog[]} steps
 * @param {LifecycleEvent[]} events
 */
function logs(failure, steps, events) {
  /** @type {(key: string, title: Child, content: Child) => HTMLElement} */
  const folded = (key, title, content) => h("details", {}, h("summary", { "data-key": key }, title), content);
  const parts = [
    failure?.log.length ? log(failure.log.join("\n")) : null,
    ...steps.map((it) =>
      folded(
        `${it.began} ${it.step}`,
        [clock(it.began), ` ${it.step}, try ${it.try}, ${it.end ?? "not ended"}`],
        log(it.output),
      ),
    ),
    events.length
      ? folded(
          "events",
          "Events",
          h(
            "ol",
            { class: "timeline" },
            events.map((event) => h("li", {}, clock(event.time), h("span", { class: "wide" }, prose(event.summary)))),
          ),
        )
      : null,
  ];
  return parts.some(Boolean) && [h("h3", {}, "Logs"), parts];
}

/**
 * @param {string} who As the address bar has it.
 * @param {AbortSignal} signal
 */
export function machinePanel(who, signal) {
  const [title, buttons, trouble] = [
    h("h2", {}, who),
    h("div", { class: "actions" }),
    h("p", { class: "trouble", role: "alert" }),
  ];
  const [standing, boot, inside, said] = [h("section"), h("section"), h("section"), h("section")];
  const close = h("a", { href: "#/machines", class: "close", "aria-label": "Close", title: "Close (Esc)" }, "×");

  async function look() {
    /** @type {Machine} */
    const machine = await get(`machines/${encodeURIComponent(who)}`, signal).catch((error) => {
      const isGone = error instanceof Refused && error.status === 404;
      if (isGone)
        for (const part of [title, buttons, standing, boot, inside, said])
          draw(part, null, () => part === title && who);
      throw error;
    });
    const { name, state, since, failure } = machine;
    const isDeclared = state !== "discovered";
    /** @type {[Explanation, StepLog[], LifecycleEvent[]]} */
    const [story, steps, events] = await Promise.all([
      get(`explain/${name}`, signal),
      isDeclared ? get(`machines/${name}/logs`, signal) : [],
      isDeclared ? get(`events?machine=${name}&latest=true`, signal) : [],
    ]);
    const told = events.filter((event) => event.stage !== "heartbeat");
    draw(title, [name, state, since], () => [
      name,
      " ",
      badge(state),
      " ",
      h("span", { class: "quiet" }, since && ["for ", age(since)]),
    ]);
    draw(buttons, machine, () => lab.mayAct && actions(machine, refresh));
    draw(standing, [machine, story], () => [verdict(machine, story), summary(machine)]);
    draw(boot, story.timeline, () => timeline(story.timeline));
    draw(inside, machine.facts, () => machine.facts && hardware(machine.facts));
    draw(said, [failure, steps, told], () => logs(failure, steps, told));
  }

  const refresh = poll(signal, PAUSE, look, (why) => draw(trouble, why, () => why && prose(why)));
  let known = lab.machines.get(who);
  onChange(signal, () => {
    if (lab.machines.get(who) !== known) refresh();
    known = lab.machines.get(who);
  });
  return h(
    "aside",
    { class: "card", tabindex: -1, "aria-label": `Machine ${who}` },
    h("div", { class: "heading" }, title, close),
    trouble,
    buttons,
    standing,
    boot,
    inside,
    said,
  );
}
