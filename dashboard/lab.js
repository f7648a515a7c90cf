// Every machine in brief, kept current by the daemon.

import { Refused, stream } from "./api.js";

/** The daemon speaks at least every 15 seconds. */
const LONGEST_SILENCE = 40_000;
const RECONNECT = 2_000;
/** A browser opens six connections to a host, so a hidden tab holds none, and only glances for its title. */
const BETWEEN_GLANCES = 30_000;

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

/**
 * @param {Changes} changes
 * @param {boolean} isAll As a stream's first message is.
 */
function hear({ changed, removed }, isAll) {
  if (isAll) lab.machines.clear();
  lab.link = "live";
  for (const name of removed) lab.machines.delete(name);
  for (const machine of changed) lab.machines.set(machine.name, machine);
  news.dispatchEvent(new Event("change"));
}

/** Until the stream breaks, or the tab is out of sight. Gives the pause before the next. */
async function listen() {
  const over = new AbortController();
  const endIfHidden = () => document.hidden && over.abort();
  document.addEventListener("visibilitychange", endIfHidden, { signal: over.signal });
  let heard = 0;
  const error = await stream("watch", LONGEST_SILENCE, over.signal, (/** @type {Changes} */ changes) => {
    hear(changes, heard++ === 0);
    endIfHidden();
  }).catch((why) => why);
  if (over.signal.aborted) return document.hidden ? BETWEEN_GLANCES : 0;
  over.abort();
  lab.trouble = error instanceof Refused ? error.message : "muster does not answer";
  lab.link = "lost";
  news.dispatchEvent(new Event("change"));
  return RECONNECT;
}

export async function followLab() {
  for (;;) {
    const [pause, over] = [await listen(), new AbortController()];
    await new Promise((resolve) => {
      setTimeout(resolve, pause);
      document.addEventListener("visibilitychange", resolve, { signal: over.signal });
    });
    over.abort();
  }
}
