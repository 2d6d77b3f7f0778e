// The box that finds a switch, host or NIC, and shows the fabric around it.

import { LINK, SCOPE, hrefTo } from "./address.js";
import { byId, h, inputById, render } from "./dom.js";
import { count } from "./format.js";
import { ask } from "./source.js";

export function watchSearch() {
  const input = inputById("search");
  const list = byId("results");
  /** @type {Match[]} */
  let matches = [];
  let remark = "";
  let active = 0;
  /** @type {Promise<void>} */
  let lookingUp = Promise.resolve();

  function show() {
    list.hidden = input.value.trim() === "" || document.activeElement !== input;
    input.setAttribute("aria-expanded", `${!list.hidden}`);
    if (list.hidden || matches.length === 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", `match-${active}`);
    render(list, [
      matches.map(({ name, kind, by }, i) =>
        h(
          "li",
          { id: `match-${i}`, role: "option", "aria-selected": `${i === active}` },
          h("span", { class: "name" }, name),
          h("small", {}, by ? `${by} · ${kind}` : kind),
        ),
      ),
      remark && h("li", { role: "presentation" }, h("small", {}, remark)),
    ]);
  }

  /** @param {string} text */
  async function lookUp(text) {
    if (text !== input.value.trim()) return;
    try {
      const { answer } = text
        ? await ask("search", { q: text })
        : { answer: { total: 0, results: [] } };
      const more = answer.total - answer.results.length;
      matches = answer.results;
      remark = answer.total === 0 ? "Nothing matches." : more > 0 ? `and ${count(more)} more` : "";
    } catch (error) {
      matches = [];
      remark = /** @type {Error} */ (error).message;
    }
    active = 0;
    show();
  }

  /** @param {Match | undefined} match */
  function choose(match) {
    if (!match) return;
    location.hash = hrefTo({ ...match.scope, ...match.link }, [...SCOPE, ...LINK, "finding"]);
    input.value = "";
    matches = [];
    input.blur();
  }

  // One request at a time, for the latest text.
  input.addEventListener("input", () => {
    const text = input.value.trim();
    lookingUp = lookingUp.then(() => lookUp(text));
  });
  input.addEventListener("focus", show);
  input.addEventListener("blur", show);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") lookingUp = lookingUp.then(() => choose(matches[active]));
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || matches.length === 0) return;
    event.preventDefault();
    active = (active + step + matches.length) % matches.length;
    show();
  });
  list.addEventListener("mousedown", (event) => {
    event.preventDefault();
    choose(matches[[...list.children].findIndex((item) => event.composedPath().includes(item))]);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    input.focus();
  });
}
