// How states, times and sizes read.

import { h } from "./dom.js";

/** In the order of a machine's way. @type {State[]} */
export const STATES = [
  "discovered",
  "pending",
  "booting",
  "awaiting-install",
  "installing",
  "rebooting",
  "installed",
  "joining",
  "joined",
  "failed",
];

/** Those that ask most of an operator come first. Clusters and images have such words too. */
const TONES = {
  bad: ["failed", "unusable"],
  waiting: ["awaiting-install"],
  new: ["discovered"],
  busy: ["booting", "installing", "rebooting", "joining", "preparing", "bootstrapping", "forming", "partial"],
  idle: ["pending"],
  good: ["installed", "joined", "ready", "pulled", "local"],
};

/** @param {string} state */
export function tone(state) {
  return Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "idle";
}

const URGENCY = new Map(STATES.map((state) => [state, Object.keys(TONES).indexOf(tone(state))]));

/** @param {State} state */
export function urgency(state) {
  return URGENCY.get(state) ?? 0;
}

/** @param {string} state */
export function badge(state) {
  return h("span", { class: `badge ${tone(state)}` }, state);
}

/**
 * muster puts commands between backquotes.
 * @param {string} text
 */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @param {MachineName} name */
export function machineLink(name) {
  return h("a", { href: `#/machines/${encodeURIComponent(name)}`, "data-key": name }, name);
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {Time} time */
function distance(time) {
  const seconds = Math.abs(Date.now() - Date.parse(time)) / 1000;
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}

/**
 * How far from now, kept current by `tick`.
 * @param {Time | null} time
 */
export function age(time) {
  return time && h("time", { class: "age", datetime: time, title: new Date(time).toLocaleString() }, distance(time));
}

export function tick() {
  for (const element of document.querySelectorAll("time.age")) {
    const text = distance(element.getAttribute("datetime") ?? "");
    if (element.textContent !== text) element.textContent = text;
  }
}

const TIME_OF_DAY = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });

/** @param {Time} time */
export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${DAY.format(date)} `;
  return h("time", { datetime: time }, day, TIME_OF_DAY.format(date));
}

/** @param {unknown} error */
export function cause(error) {
  return error instanceof Error ? error.message : String(error);
}
