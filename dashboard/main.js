// The frame round the pages, and which of them is shown.

import { get, hasToken, logOut, poll } from "./api.js";
import { button, draw, h } from "./dom.js";
import { followLab, lab, onChange } from "./lab.js";
import { clustersPage, imagesPage, leasesPage } from "./lists.js";
import { askForToken } from "./login.js";
import { machinesPage } from "./machines.js";
import { cause, prose, tick } from "./words.js";

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["machines", machinesPage],
  ["clusters", clustersPage],
  ["leases", leasesPage],
  ["images", imagesPage],
]);
const THEME = "muster-theme";
const LINK_WORDS = { connecting: "connecting", live: "live", lost: "not connected" };

function switchTheme() {
  const theme = document.documentElement.dataset.theme;
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem(THEME, document.documentElement.dataset.theme);
}

/** What is wrong beyond any one machine. */
function banner() {
  const place = h("div", { class: "banners", role: "status" });
  /** @type {string[]} */
  let problems = [];
  const show = () => {
    const lines = lab.link === "lost" ? [`${lab.trouble}. This is how things last stood.`] : problems;
    draw(place, lines, () => lines.map((line) => h("p", { class: "banner" }, prose(line))));
  };
  const look = async () => {
    /** @type {Networks} */
    const networks = await get("networks");
    const rivals = networks.other_dhcp_servers.map(
      (it) => `Another DHCP server, ${it.address}, has answered on ${it.interface}.`,
    );
    problems = [...networks.problems, ...rivals].slice(0, 5);
  };
  poll(new AbortController().signal, 15_000, look, show);
  onChange(undefined, show);
  return place;
}

/** @param {Whoami} me */
function showLab(me) {
  const tabs = [...PAGES.keys()].map((name) => h("a", { href: `#/${name}` }, name));
  const [link, main] = [h("span", { id: "link" }), h("main")];
  const header = h(
    "header",
    {},
    h("span", { class: "brand", title: `muster ${me.version}` }, h("img", { src: "icon.svg", alt: "" }), "muster"),
    h("span", { class: "quiet" }, me.domain),
    h("nav", { "aria-label": "Pages" }, tabs),
    link,
    h("span", { class: "quiet" }, `${me.token}, ${me.role}`),
    button("Theme", switchTheme, { title: "Switch between light and dark" }),
    button("Log out", logOut),
  );
  document.body.replaceChildren(header, banner(), main);

  onChange(undefined, () => {
    [link.textContent, link.className] = [LINK_WORDS[lab.link], lab.link];
    const failed = [...lab.machines.values()].filter((machine) => machine.state === "failed").length;
    document.title = `${failed ? `(${failed} failed) ` : ""}muster${me.domain ? ` · ${me.domain}` : ""}`;
  });
  let [shown, leave] = ["", new AbortController()];
  const route = () => {
    const wanted = location.hash.split("/")[1] ?? "";
    const name = PAGES.has(wanted) ? wanted : "machines";
    if (name === shown) return;
    leave.abort();
    [shown, leave] = [name, new AbortController()];
    for (const tab of tabs) tab.ariaCurrent = tab.textContent === name ? "page" : null;
    main.replaceChildren(h("h1", { class: "unseen" }, name), PAGES.get(name)?.(leave.signal) ?? "");
  };
  addEventListener("hashchange", route);
  route();
}

async function start() {
  const theme = localStorage.getItem(THEME);
  if (theme) document.documentElement.dataset.theme = theme;
  if (!hasToken()) await askForToken();
  /** @type {Whoami} */
  const me = await get("whoami");
  lab.mayAct = me.role === "admin";
  showLab(me);
  setInterval(tick, 1000);
  followLab();
}

start().catch((error) => {
  document.body.replaceChildren(h("p", { class: "banner", role: "alert" }, `${cause(error)}. Trying again.`));
  setTimeout(() => location.reload(), 5000);
});
