// Building the page. Text only ever becomes a text node, whatever it holds.

/** Control characters, and those that reverse the text round them. */
const STEERING = /(?![\n\t])[\p{Cc}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f]/gu;

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  if (child === false || child === null || child === undefined) return [];
  return [String(child).replace(STEERING, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`)];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Leaves `place` alone while `data` is the same, so that a selection lasts. The focus returns to its like.
 * @param {Element} place
 * @param {unknown} data
 * @param {() => Child} content
 */
export function draw(place, data, content) {
  const version = JSON.stringify(data);
  if (drawn.get(place) === version) return;
  drawn.set(place, version);
  const focused = place.contains(document.activeElement) ? document.activeElement?.getAttribute("data-key") : null;
  const opened = [...place.querySelectorAll("details[open] > summary")].map((it) => it.getAttribute("data-key"));
  place.replaceChildren(...nodes(content()));
  for (const element of place.querySelectorAll("[data-key]")) {
    const key = element.getAttribute("data-key");
    if (opened.includes(key)) element.parentElement?.setAttribute("open", "");
    if (key === focused && element instanceof HTMLElement) element.focus({ preventScroll: true });
  }
  if (focused && !place.contains(document.activeElement)) place.closest("aside")?.focus({ preventScroll: true });
}

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {Record<string, string | boolean>} attributes
 */
export function button(label, act, attributes = {}) {
  const element = h("button", { type: "button", "data-key": label, ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      headings.map((heading) => h("th", { scope: "col" }, heading)),
    ),
  );
  return h(
    "table",
    {},
    head,
    h(
      "tbody",
      {},
      rows.map((cells) =>
        h(
          "tr",
          {},
          cells.map((cell) => h("td", {}, cell)),
        ),
      ),
    ),
  );
}

/**
 * Those without a value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  return h(
    "dl",
    {},
    pairs.map(([term, value]) => (value ? [h("dt", {}, term), h("dd", {}, value)] : null)),
  );
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}
