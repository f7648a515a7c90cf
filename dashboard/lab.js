// Every machine in brief, kept current by the daemon.

import { Refused, stream } from "./api.js";

/** The daemon speaks at least every 15 seconds. */
const LONGEST_SILENCE = 40_000;
const RECONNECT = 2_000;

export const lab = {
  /** @type {Map<MachineName, Brief>} */
  machines: new Map(),
  /** @type {"connecting" | "live" | "lost"} */
  link: "connecting",
  /** Why the link is lost. */
  trouble: "",
  mayAct: false,
};

const news = new EventTarget();

/**
 * Calls `listener` now, and after each change.
 * @param {AbortSignal | undefined} signal
 * @param {() => void} listener
 */
export function onChange(signal, listener) {
  news.addEventListener("change", listener, { signal });
  listener();
}

/** @param {Changes} changes */
function hear({ changed, removed }) {
  // A stream begins with all.
  if (lab.link !== "live") lab.machines.clear();
  lab.link = "live";
  for (const name of removed) lab.machines.delete(name);
  for (const machine of changed) lab.machines.set(machine.name, machine);
  news.dispatchEvent(new Event("change"));
}

export async function followLab() {
  for (;;) {
    const error = await stream("watch", LONGEST_SILENCE, hear).catch((why) => why);
    lab.trouble = error instanceof Refused ? error.message : "muster does not answer";
    lab.link = "lost";
    news.dispatchEvent(new Event("change"));
    await new Promise((resolve) => setTimeout(resolve, RECONNECT));
  }
}
