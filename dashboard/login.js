// The page before a token is given.

import { logIn, Refused } from "./api.js";
import { field, h } from "./dom.js";
import { cause, prose } from "./words.js";

/** @returns {Promise<void>} Once muster has taken a token. */
export function askForToken() {
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const trouble = h("p", { class: "trouble", role: "alert" });
  const hint =
    "On the controller, `sudo muster token create NAME --admin` makes one. Without `--admin` it can only look.";
  const form = h(
    "form",
    { class: "login card" },
    h("h1", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "muster"),
    field("Token", token),
    trouble,
    h("button", { class: "primary" }, "Log in"),
    h("p", { class: "quiet" }, prose(hint)),
  );
  document.body.replaceChildren(h("main", {}, form));
  token.focus();
  return new Promise((resolve) => {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      logIn(encodeURIComponent(token.value.trim())).then(resolve, (error) => {
        const isWrong = error instanceof Refused && error.status === 401;
        trouble.textContent = isWrong ? "muster does not know this token." : cause(error);
        token.select();
      });
    });
  });
}
