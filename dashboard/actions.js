// What an administrator can do to a machine. Each change asks first.

import { change, get } from "./api.js";
import { button, draw, field, h } from "./dom.js";
import { cause, prose } from "./words.js";

/**
 * A dialog that stays open, with the reason, if muster refuses.
 * @param {string} title
 * @param {Child} content
 * @param {HTMLButtonElement} submit
 * @param {() => Promise<unknown>} act
 */
function ask(title, content, submit, act) {
  if (document.querySelector("dialog")) return;
  const [trouble, progress] = [h("p", { class: "trouble", role: "alert" }), h("p", { class: "quiet", role: "status" })];
  const back = button("Back", () => dialog.close());
  const buttons = h("div", { class: "actions" }, back, submit);
  const form = h("form", {}, h("h2", { id: "question" }, title), content, progress, trouble, buttons);
  const dialog = h("dialog", { class: "card", "aria-labelledby": "question" }, form);
  const [opener, over] = [document.activeElement?.getAttribute("data-key"), new AbortController()];
  const setBusy = (/** @type {boolean} */ isBusy) => {
    [form.ariaBusy, back.textContent] = [String(isBusy), isBusy ? "Close" : "Back"];
    progress.textContent = isBusy ? "Under way. It goes on if you close this." : "";
  };
  const refused = (/** @type {unknown} */ error) => {
    if (dialog.open) draw(trouble, cause(error), () => prose(cause(error)));
    else tellLate(`${title} has failed: ${cause(error)}`);
  };
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    setBusy(true);
    await act().then(() => dialog.close(), refused);
    setBusy(false);
  });
  // It must not stand over another machine's panel.
  addEventListener("hashchange", () => dialog.close(), { signal: over.signal });
  dialog.addEventListener("close", () => {
    over.abort();
    dialog.remove();
    // Its button may have been drawn anew meanwhile.
    const panel = document.querySelector("aside");
    const same = [...(panel?.querySelectorAll("button") ?? [])].find((it) => it.dataset.key === opener);
    (same ?? panel)?.focus({ preventScroll: true });
  });
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} text */
function tellLate(text) {
  const banner = h("p", { class: "banner", role: "alert" }, prose(text), " ");
  banner.append(button("Dismiss", () => banner.remove()));
  document.querySelector("main")?.before(banner);
}

/** @param {Machine} machine */
async function adopt(machine) {
  const name = h("input", {
    name: "name",
    required: true,
    pattern: "[A-Za-z0-9]([A-Za-z0-9\\-]*[A-Za-z0-9])?",
    maxlength: 63,
    title: "Letters, digits and hyphens",
    autocomplete: "off",
  });
  const ip = h("input", { name: "ip", placeholder: "none: an address from the range", autocomplete: "off" });
  const profile = h("select", { name: "profile" }, h("option", { value: "" }, "none: an address only"));
  const cluster = h("select", { name: "cluster" }, h("option", { value: "" }, "none"));
  for (const [select, route] of /** @type {const} */ ([
    [profile, "profiles"],
    [cluster, "clusters"],
  ])) {
    /** @type {{ name: string }[]} */
    const choices = await get(route).catch(() => []);
    select.append(...choices.map((choice) => h("option", {}, choice.name)));
  }
  const content = [
    field("Name", name),
    field("Profile", profile),
    field("Reserved address", ip),
    cluster.length > 1 && field("Cluster, as a worker", cluster),
    h("p", { class: "quiet" }, "It restarts. With a profile it then installs by itself, if every disk is blank."),
  ];
  ask(`Adopt ${machine.mac[0]}`, content, h("button", { class: "primary" }, "Adopt"), async () => {
    const keys = { profile: profile.value || undefined, cluster: cluster.value || undefined };
    /** @type {Done} */
    const done = await change("POST", "machines", {
      name: name.value,
      mac: machine.mac.slice(0, 1),
      ip: ip.value.trim() || null,
      keys,
    });
    location.hash = `#/machines/${done.machine.name}`;
  });
}

/**
 * @param {Machine} machine
 * @param {() => void} refresh
 */
function install({ name }, refresh) {
  const wipe = h("input", { type: "checkbox", name: "wipe" });
  const typed = h("input", { name: "confirmation", autocomplete: "off" });
  const [forecast, proof] = [
    h("div", { class: "forecast", role: "status" }),
    field(`To erase its disk, type ${name}`, typed),
  ];
  const submit = h("button");
  let isAccepted = false;
  const order = (/** @type {boolean} */ dryRun) =>
    /** @type {Promise<Done>} */ (change("POST", `machines/${name}/install?wipe=${wipe.checked}&dry_run=${dryRun}`));

  function update() {
    proof.hidden = !wipe.checked;
    [submit.textContent, submit.className] = wipe.checked ? ["Erase and install", "danger"] : ["Install", "primary"];
    submit.disabled = !isAccepted || (wipe.checked && typed.value !== name);
  }
  async function foresee() {
    const asked = wipe.checked;
    isAccepted = false;
    update();
    const { notes, isGood } = await order(true).then(
      (done) => ({ notes: done.notes, isGood: true }),
      (error) => ({ notes: [cause(error)], isGood: false }),
    );
    if (asked !== wipe.checked) return;
    draw(forecast, notes, () => notes.map((note) => h("p", {}, prose(note.replace(/^dry run[^:]*: /, "")))));
    isAccepted = isGood;
    update();
  }
  wipe.addEventListener("change", foresee);
  typed.addEventListener("input", update);
  const content = [
    h("label", { class: "choice" }, wipe, "Erase its install disk, whatever that holds"),
    forecast,
    proof,
  ];
  ask(`Install ${name}`, content, submit, () => order(false).then(refresh));
  foresee();
}

/**
 * @param {Machine} machine
 * @param {() => void} refresh
 */
export function actions(machine, refresh) {
  const { name, state } = machine;
  /** @type {(label: string, effect: string, route: string, body?: object) => HTMLElement} */
  const plain = (label, effect, route, body) => {
    const act = () => change("POST", `machines/${name}/${route}`, body).then(refresh);
    return button(label, () =>
      ask(`${label}: ${name}`, h("p", {}, effect), h("button", { class: "primary" }, label), act),
    );
  };
  if (state === "discovered") return button("Adopt", () => adopt(machine), { class: "primary" });
  const isInstallable = machine.netboot !== "address" && !machine.protected && state !== "installing";
  const isDue = ["awaiting-install", "failed"].includes(state);
  return [
    isInstallable && button("Install", () => install(machine, refresh), { class: isDue ? "primary" : "" }),
    machine.failure?.resume.includes("resume") &&
      plain("Resume", "muster goes on where it stopped. No disk is written.", "resume"),
    (machine.order || machine.rescue === "requested") &&
      plain("Cancel order", "It does not install until the next order.", "cancel"),
    machine.power && [
      // A fault shows in the panel.
      button("Read power", () => change("POST", `machines/${name}/power`, {}).then(refresh, refresh)),
      plain("Power on", "Its BMC switches it on.", "power", { action: "on" }),
      plain("Shut down", "Its system is asked to shut down. It stays off until the next on or install.", "power", {
        action: "shutdown",
      }),
      plain("Power off", "Its power is cut at once. It stays off until the next on or install.", "power", {
        action: "off",
      }),
      plain("Power cycle", "Its power is cut at once, and switched on again.", "power", { action: "cycle" }),
    ],
  ];
}
