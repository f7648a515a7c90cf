// A search field, and a long list a page at a time. That keeps thousands of rows quick, and within the keyboard's reach.

import { button, draw, h } from "./dom.js";

const PAGE_LENGTH = 100;

export class Pager {
  #page = 0;
  #redraw;
  controls = h("div", { class: "pager" });

  /**
   * @param {string} what
   * @param {AbortSignal} signal
   * @param {() => void} redraw
   */
  constructor(what, signal, redraw) {
    this.#redraw = redraw;
    this.search = h("input", { type: "search", placeholder: `Search ${what}   /`, "aria-label": `Search ${what}` });
    this.search.addEventListener("input", () => this.turnTo(0));
    const onSlash = (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "/" || isTyping(event)) return;
      event.preventDefault();
      this.search.select();
    };
    addEventListener("keydown", onSlash, { signal });
  }

  /** @param {number} page */
  turnTo(page) {
    this.#page = page;
    this.#redraw();
  }

  /**
   * Those that have every word searched for.
   * @template Item
   * @param {Item[]} items
   * @param {(item: Item) => unknown[]} texts
   */
  found(items, texts) {
    const words = this.search.value.toLowerCase().split(" ").filter(Boolean);
    if (!words.length) return items;
    return items.filter((item) => {
      const text = texts(item).join(" ").toLowerCase();
      // A MAC is typed as it is printed on a label.
      const digits = text.replaceAll(":", "");
      return words.every(
        (word) => text.includes(word) || (word.length > 5 && digits.includes(word.replace(/[-.]/g, ""))),
      );
    });
  }

  /**
   * @template Item
   * @param {Item[]} items
   */
  page(items) {
    const last = Math.max(0, Math.ceil(items.length / PAGE_LENGTH) - 1);
    const page = Math.min(this.#page, last);
    const [first, end] = [page * PAGE_LENGTH, Math.min(items.length, (page + 1) * PAGE_LENGTH)];
    /** @type {(label: string, to: number) => HTMLElement} */
    const turn = (label, to) => {
      const exists = to >= 0 && to <= last;
      return button(label, () => exists && this.turnTo(to), { "aria-disabled": String(!exists) });
    };
    draw(this.controls, [page, items.length], () => [
      h("span", { class: "quiet" }, last ? `${first + 1}–${end} of ${items.length}` : `${items.length} shown`),
      last > 0 && [turn("Previous", page - 1), turn("Next", page + 1)],
    ]);
    return items.slice(first, end);
  }
}

/**
 * Whether a key is meant for something other than the page's shortcuts.
 * @param {KeyboardEvent} event
 */
export function isTyping(event) {
  const isInField = event.target instanceof Element && event.target.closest("input, select, dialog") !== null;
  return isInField || event.ctrlKey || event.metaKey || event.altKey;
}
