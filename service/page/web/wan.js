// Wires the WAN's page to the hub, the address and the reader.

import { byId, h, inputById, render } from "./dom.js";
import { clock, fieldValue, printable, zoneName } from "./format.js";
import { emptyState } from "./icons.js";
import { watchPointer } from "./pointer.js";
import { reveal, showSignIn, showWarning, watchSignIn, watchWidth } from "./session.js";
import { Refusal, askHub } from "./source.js";
import { watchTheme } from "./theme.js";
import {
  ALL_CIRCUITS,
  EVERY_KEY,
  OWNERS,
  addressWith,
  between,
  chosen,
  narrowedTo,
  onLink,
} from "./wan_address.js";
import { stackedView, watchDrags } from "./wan_chart.js";
import {
  budgetView,
  coverageView,
  linkName,
  rowsView,
  sentenceView,
  topView,
} from "./wan_views.js";

const REFRESH_MS = 30000;
const SLOW_MS = 1500;
const RANGES = { "5 min": "300", "1 h": "3600", "6 h": "21600", "1 d": "86400", "7 d": "604800" };
const KEYS = {
  Workflow: OWNERS,
  User: "user",
  Program: "program",
  Sites: "pair",
  Source: "via",
  File: "server,file",
  All: EVERY_KEY,
};
const PEER_COLUMNS = ["peer", "sent_bytes", "received_bytes", "port", "site", "peer_site", "via"];

/** @param {[string, Record<string, string | undefined>][]} options */
const choices = (options) =>
  h(
    "nav",
    { class: "choices" },
    options.map(([title, change]) => {
      const isCurrent = Object.entries(change).every(
        ([name, value]) => (chosen().get(name) ?? undefined) === value,
      );
      return h("a", { href: addressWith(change), "aria-current": isCurrent && "true" }, title);
    }),
  );

/** @type {(name: string, values: Record<string, string>, more?: Record<string, undefined>) => Element} */
const choicesOf = (name, values, more) =>
  choices(Object.entries(values).map(([title, value]) => [title, { [name]: value, ...more }]));

/** @type {(title: string, ...controls: Content[]) => Element} */
const header = (title, ...controls) => h("header", {}, h("h2", {}, printable(title)), controls);

/** @type {(question: string, change?: import("./wan_address.js").Change) => Promise<any>} */
const askWan = async (question, change) =>
  (await askHub(`wan/${question}?${addressWith({ limit: "50", ...change }).slice(1)}`)).answer;

/** @type {WanAnswers | undefined} */
let shown;

function drawChart() {
  if (!shown) return;
  const { series } = shown;
  /** @type {[string, Record<string, string | undefined>][]} */
  const links = series.links.map((it) => [
    linkName(it) + (it.full_since ? " (full)" : ""),
    onLink(it),
  ]);
  render(byId("wan-chart"), [
    header(
      series.link ? `Circuit ${series.link.circuit}` : "All bytes between sites",
      links.length > 0 && choices([...links, ["All", { circuit: ALL_CIRCUITS, from: undefined }]]),
      choicesOf("by", KEYS),
      choicesOf("last", RANGES, { since: undefined, until: undefined }),
    ),
    stackedView(series, Math.max(300, byId("wan-chart").clientWidth - 37)),
  ]);
}

/** @param {WanAnswers} answers */
function draw(answers) {
  const { series, coverage, budget, peers } = answers;
  shown = answers;
  byId("main").hidden = false;
  render(byId("wan-sentence"), sentenceView(series));
  drawChart();
  for (const end of /** @type {const} */ (["since", "until"])) {
    if (document.activeElement !== byId(end)) inputById(end).value = fieldValue(series[end]);
  }
  render(byId("zone"), [
    `${zoneName(series.since)} `,
    h(
      "a",
      { id: "permalink", class: "button", href: addressWith(between(series.since, series.until)) },
      "A link to this time",
    ),
  ]);
  render(byId("wan-top"), [
    header(
      `Whose bytes, ${series.link ? `over ${linkName(series.link)}` : "between all sites"}`,
      choicesOf("sort", { Largest: "bytes", "Most changed": "change" }),
    ),
    topView(answers),
  ]);
  render(byId("wan-coverage"), [header("Coverage"), coverageView(coverage)]);
  render(byId("wan-budget"), [header("Budget"), budgetView(budget.rows)]);
  const program = chosen().get("program") ?? "";
  const wasHidden = byId("wan-peers").hidden;
  byId("wan-peers").hidden = !peers;
  if (!peers) return;
  render(byId("wan-peers"), [
    header(
      `What ${program} talks to`,
      h(
        "span",
        {},
        h(
          "a",
          { class: "button", href: narrowedTo({ program }, { program: undefined }) },
          "Only this program",
        ),
        h("a", { class: "button close", href: addressWith({ program: undefined }) }, "Close"),
      ),
    ),
    peers.rows.length > 0 ? rowsView(peers.rows, PEER_COLUMNS) : emptyState("Nothing."),
  ]);
  if (wasHidden) reveal(byId("wan-peers"));
}

/** @param {string} why */
function warn(why) {
  const range =
    shown && `${clock(shown.series.since, "day")} to ${clock(shown.series.until, "day")}`;
  showWarning(range ? `${why} These figures are of ${range}.` : why, Boolean(shown));
}

let asked = 0;

async function refresh() {
  const turn = ++asked;
  const slow = setTimeout(() => turn === asked && warn("The hub has yet to answer."), SLOW_MS);
  try {
    // A chart of files would scatter an owner who reads many.
    const series = await askWan("series", chosen().get("by") === EVERY_KEY ? { by: OWNERS } : {});
    if (turn !== asked) return;
    // The link that it opens on stays chosen, whatever the range.
    if (series.link && !chosen().has("circuit"))
      history.replaceState(null, "", addressWith(onLink(series.link)));
    const [top, coverage, budget, peers] = await Promise.all(
      ["top", "coverage", "budget", ...(chosen().get("program") ? ["peers"] : [])].map((question) =>
        askWan(question, between(series.since, series.until)),
      ),
    );
    if (turn !== asked) return;
    showSignIn(false);
    showWarning("", false);
    draw({ series, top, coverage, budget, peers });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (turn !== asked) return;
    showSignIn(error.wantsToken);
    if (error.wantsToken) {
      byId("main").hidden = true;
      showWarning("", false);
    } else {
      warn(printable(error.message.replace(/^./, (it) => it.toUpperCase()).replace(/\.?$/, ".")));
    }
  } finally {
    clearTimeout(slow);
  }
}

for (const end of ["since", "until"]) {
  byId(end).addEventListener("change", () => {
    const [since = NaN, until = NaN] = ["since", "until"].map(
      (id) => Date.parse(inputById(id).value) / 1000,
    );
    if (since > 0 && since < until) location.hash = addressWith(between(since, until));
  });
}
addEventListener("hashchange", refresh);
setInterval(() => document.hidden || !byId("sign-in").hidden || refresh(), REFRESH_MS);
watchSignIn(refresh);
watchTheme();
watchPointer();
watchDrags(byId("wan-chart"));
watchWidth(byId("main"), drawChart);
refresh();
