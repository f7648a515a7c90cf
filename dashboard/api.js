// Talking to muster. The token is kept for this tab alone, and is never a cookie.

import { cause } from "./words.js";

const TOKEN = "muster-token";

export class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * Keeps `token` if muster takes it.
 * @param {string} token
 */
export async function logIn(token) {
  await send("whoami", { headers: { authorization: `Bearer ${token}` } });
  sessionStorage.setItem(TOKEN, token);
}

/** Nothing of the lab stays on the page. */
export function logOut() {
  sessionStorage.removeItem(TOKEN);
  location.reload();
}

/**
 * @param {string} route
 * @param {RequestInit} options
 */
async function send(route, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, "content-type": "application/json" };
  // Relative, so that a proxy can serve the dashboard below a path.
  const response = await fetch(`v1/${route}`, { headers, ...options }).catch(() => {
    throw new Error("muster does not answer");
  });
  if (response.ok) return response;
  if (response.status === 401 && hasToken()) logOut();
  const body = await response.json().catch(() => ({}));
  throw new Refused(response.status, body.error ?? `muster answers ${response.status}`);
}

/**
 * @template Answer
 * @param {string} route
 * @param {AbortSignal | null} signal
 * @returns {Promise<Answer>}
 */
export async function get(route, signal = null) {
  return (await send(route, { signal })).json();
}

/**
 * @template Answer
 * @param {"POST" | "DELETE"} method
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function change(method, route, body) {
  return (await send(route, { method, body: JSON.stringify(body) })).json();
}

/**
 * Calls `hear` with each message, until the stream ends. EventSource cannot send a token.
 * @template Message
 * @param {string} route
 * @param {number} longestSilence In milliseconds. A connection can die without a word.
 * @param {AbortSignal} signal
 * @param {(message: Message) => void} hear
 */
export async function stream(route, longestSilence, signal, hear) {
  const stop = new AbortController();
  const response = await send(route, { signal: AbortSignal.any([signal, stop.signal]) });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader; ) {
    const watchdog = setTimeout(() => stop.abort(), longestSilence);
    const { value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (value === undefined) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((it) => it.startsWith("data:"))) hear(JSON.parse(line.slice("data:".length)));
  }
}

/**
 * Runs `work` now and then again and again, while the tab is in sight. Returns what has it run at once.
 * @param {AbortSignal} signal
 * @param {number} pause In milliseconds.
 * @param {() => Promise<void>} work
 * @param {(trouble: string | null) => void} report
 */
export function poll(signal, pause, work, report) {
  let [timer, isRunning, isOwed] = [0, false, false];
  const run = async () => {
    isOwed = isRunning;
    if (isRunning || signal.aborted) return;
    clearTimeout(timer);
    isRunning = true;
    const trouble = await work().then(() => null, cause);
    isRunning = false;
    if (signal.aborted) return;
    report(trouble);
    timer = setTimeout(() => document.hidden || run(), isOwed ? 0 : pause);
  };
  document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
  run();
  return run;
}
