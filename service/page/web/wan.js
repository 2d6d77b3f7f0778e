// The WAN's page. What it shows is all in the address, so a view can be shared.

import { byId, h, inputById, render } from "./dom.js";
import { printable } from "./format.js";
import { watchPointer } from "./pointer.js";
import { Refusal, token } from "./source.js";
import { watchTheme } from "./theme.js";
import { coverageView, rowsView, stackedView } from "./wan_views.js";

const REFRESH_MS = 30000;
const RANGES = { "5 min": "300", "1 h": "3600", "6 h": "21600", "1 d": "86400", "7 d": "604800" };
const KEYS = {
  All: "user,workflow,program,pair,via,server,file",
  User: "user",
  Workflow: "user,workflow",
  Program: "program",
  Sites: "pair",
  Source: "via",
  File: "server,file",
};

/** @returns {Record<string, string>} */
const chosen = () => ({
  last: RANGES["1 h"],
  by: KEYS.All,
  sort: "bytes",
  ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
});

/** @param {Record<string, string>} change */
const addressWith = (change) => `#${new URLSearchParams({ ...chosen(), ...change })}`;

/**
 * @param {[string, Record<string, string>][]} options
 * @param {Record<string, string | undefined>} [current]
 */
const choices = (options, current = chosen()) =>
  h(
    "nav",
    { class: "choices" },
    options.map(([title, change]) => {
      const isCurrent = Object.entries(change).every(([name, value]) => current[name] === value);
      return h(
        "a",
        { href: addressWith(change), "aria-current": isCurrent && "true" },
        printable(title),
      );
    }),
  );

/** @type {(name: string, values: Record<string, string>) => Element} */
const choicesOf = (name, values) =>
  choices(Object.entries(values).map(([title, value]) => [title, { [name]: value }]));

/** @type {(title: string, ...controls: Content[]) => Element} */
const header = (title, ...controls) => h("header", {}, h("h2", {}, printable(title)), controls);

/** @param {string} question */
async function askWan(question) {
  const parameters = new URLSearchParams({ ...chosen(), limit: "50" });
  if (parameters.has("since")) parameters.delete("last");
  const response = await fetch(`api/v1/wan/${question}?${parameters}`, {
    headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {},
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

/** @param {WanSeries} series */
function showChart(series) {
  const link = (/** @type {WanLink} */ it) => ({ circuit: it.circuit, from: it.from_site });
  render(byId("wan-chart"), [
    header(
      series.link ? `Circuit ${series.link.circuit}` : "All bytes between sites",
      series.link &&
        choices(
          series.links.map((it) => [`${it.from_site} → ${it.to_site}`, link(it)]),
          link(series.link),
        ),
      choicesOf("by", KEYS),
      choicesOf("last", RANGES),
    ),
    stackedView(series, Math.max(320, byId("wan-chart").clientWidth - 37)),
  ]);
}

let asked = 0;

async function refresh() {
  const turn = ++asked;
  const { program } = chosen();
  const questions = ["series", "top", "coverage", "budget", ...(program ? ["peers"] : [])];
  try {
    const [series, top, coverage, budget, peers] = await Promise.all(questions.map(askWan));
    if (turn !== asked) return;
    byId("sign-in").hidden = true;
    byId("main").hidden = false;
    render(byId("warning"), []);
    showChart(series);
    render(byId("wan-top"), [
      header(
        "Whose bytes, between all sites",
        choicesOf("sort", { Largest: "bytes", "Most changed": "change" }),
      ),
      rowsView(top.rows, "No bytes crossed in this range.", (name) =>
        addressWith({ program: name }),
      ),
    ]);
    render(byId("wan-coverage"), [header("Coverage"), coverageView(coverage)]);
    render(byId("wan-budget"), [
      header("Budget"),
      rowsView(budget.rows.reverse(), "It has done nothing in this range."),
    ]);
    byId("wan-peers").hidden = !peers;
    if (peers)
      render(byId("wan-peers"), [
        header(`What ${program} talks to`),
        rowsView(peers.rows, "Nothing."),
      ]);
  } catch (error) {
    const isLocked = error instanceof Refusal && error.wantsToken;
    byId("sign-in").hidden = !isLocked;
    render(byId("token-problem"), token.get() && "The hub refused that token.");
    const problem = error instanceof Refusal ? error.message : "The hub does not answer.";
    render(byId("warning"), !isLocked && h("p", {}, problem));
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(inputById("token").value.trim());
  refresh();
});
addEventListener("hashchange", refresh);
setInterval(() => document.hidden || !byId("sign-in").hidden || refresh(), REFRESH_MS);
watchTheme();
watchPointer();
refresh();
