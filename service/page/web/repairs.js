// The hub's memory: incidents, the cables at risk, and one cable's record or one finding's ticket.

import { findingHref, hrefTo, linkHref, selected, LINK } from "./address.js";
import { choiceRow } from "./chart.js";
import { h, svg } from "./dom.js";
import { sentenceList } from "./findings.js";
import { clock, count, countOf, duration, printable, titled } from "./format.js";
import { badge, emptyState } from "./icons.js";
import { pager, table } from "./tables.js";

const PERIODS = { "1 d": "86400", "7 d": "604800", "30 d": "2592000", "1 y": "31536000" };
const INCIDENTS_A_PAGE = 8;
const TREND = { width: 160, height: 40 };

/** @type {Record<string, [title: string, unit: string] | undefined>} */
const TREND_NAMES = {
  error_ratio: ["Error ratio before FEC", ""],
  wrong_symbols: ["Most wrong symbols in a codeword", ""],
  rx_dbm: ["Received light, dimmest lane", " dBm"],
  tx_dbm: ["Sent light, dimmest lane", " dBm"],
  bias_ma: ["Laser bias, highest lane", " mA"],
  celsius: ["Temperature", " °C"],
};

export const chosenPeriod = () => selected("period") ?? PERIODS["7 d"];

/** @type {(node: string, port?: string) => string} */
const endName = (node, port) => printable(port ? `${node}:${port}` : node);

/** @param {CableName} cable */
const cableName = ({ a, a_port, b, b_port }) =>
  endName(a, a_port) + (b ? ` ↔ ${endName(b, b_port)}` : "");

/** @param {Incident} incident */
export const linkOfIncident = ({ from, to }) =>
  from && to ? { from: printable(from), to: printable(to) } : undefined;

/** @param {Incident} incident */
function outcomeBadge({ outcome }) {
  const state = outcome === "open" ? "faulty" : outcome === "unmeasured" ? "unobserved" : "healthy";
  return badge(state, titled(outcome));
}

/** @type {(incidents: Incident[], now: number) => Element} */
const incidentTable = (incidents, now) =>
  table(
    ["Finding", "Outcome", "Began", "Lasted"],
    2,
    incidents.map((it) => [
      [
        h(
          "a",
          { href: findingHref(`${it.id}`, linkOfIncident(it)) },
          `#${it.id} ${printable(it.headline)}`,
        ),
        it.proof && h("small", {}, printable(it.proof.text)),
      ],
      outcomeBadge(it),
      clock(it.began, "day"),
      duration((it.ended ?? now) - it.began),
    ]),
  );

/** @param {Trend} trend */
function trendFigure({ measure, limit, points }) {
  const [title, unit] = TREND_NAMES[measure] ?? [measure, ""];
  const isRatio = measure === "error_ratio";
  const level = isRatio ? Math.log10 : Number;
  const words = (/** @type {number} */ value) => (isRatio ? value.toExponential(1) : value) + unit;
  const levels = [limit, ...points.map(([, value]) => value)].map(level);
  const [low, high] = [Math.min(...levels), Math.max(...levels)];
  const [first = 0] = points[0] ?? [];
  const [last = 0, now = 0] = points.at(-1) ?? [];
  const x = (/** @type {number} */ t) =>
    2 + ((TREND.width - 4) * (t - first)) / (last - first || 1);
  const y = (/** @type {number} */ value) =>
    2 + ((TREND.height - 4) * (high - level(value))) / (high - low || 1);
  return h(
    "figure",
    { class: "trend" },
    svg(
      "svg",
      { ...TREND, role: "img", "aria-label": `${title} over ${duration(last - first)}` },
      svg("path", { class: "limit", d: `M0 ${y(limit)}H${TREND.width}` }),
      svg("path", { d: `M${points.map(([t, value]) => `${x(t)} ${y(value)}`).join("L")}h.1` }),
    ),
    h("figcaption", {}, title, h("br"), `${words(now)}, limit ${words(limit)}`),
  );
}

/** @param {Past | undefined} past */
export function incidentsView(past) {
  const header = h(
    "header",
    {},
    h("h2", {}, "Incidents"),
    choiceRow("Period", PERIODS, "period", chosenPeriod()),
  );
  if (!past) return header;
  const { incidents, summary } = past;
  if (incidents.length === 0) return [header, emptyState("There was none in this time.")];
  const lastPage = Math.floor((incidents.length - 1) / INCIDENTS_A_PAGE) * INCIDENTS_A_PAGE;
  const offset = Math.max(0, Math.min(Number(selected("incidents")) || 0, lastPage));
  const rows = incidents.slice(offset, offset + INCIDENTS_A_PAGE);
  return [
    header,
    incidentTable(rows, past.t),
    pager({ total: incidents.length, offset, size: INCIDENTS_A_PAGE, rows }, "incidents"),
    summary.incidents > incidents.length &&
      h(
        "p",
        { class: "caption" },
        `These are the latest of ${count(summary.incidents)}. Pick an earlier time for the rest.`,
      ),
  ];
}

/** @param {Risks} risks */
export function risksView({ at_risk, summary }) {
  const calm =
    summary.ports > 0
      ? `None, by the readings of ${countOf(summary.ports, "port")}.`
      : "Unknown: no port has reported FEC counters or a module's readings.";
  return [
    h("header", {}, h("h2", {}, "Cables at risk")),
    at_risk.length === 0
      ? emptyState(calm)
      : table(
          ["Cable", "Trend"],
          2,
          at_risk.map((it) => [
            [
              h(
                "a",
                {
                  class: "name",
                  href: it.b && linkHref({ from: printable(it.a), to: printable(it.b) }),
                },
                cableName(it),
              ),
              it.reasons.map((reason) => h("small", {}, printable(reason))),
            ],
            trendFigure(it.chart),
          ]),
        ),
  ];
}

/** @param {CableEnd} end */
function endView({ node, port, module, serial, link_downs, swaps, charts }) {
  const lastDown = link_downs.at(-1);
  const facts = [
    printable(
      `${module ?? "Its module"}: ${serial ? `serial number ${serial}` : "no serial number is known"}`,
    ),
    ...(lastDown
      ? [`${countOf(link_downs.length, "link-down")}, the last at ${clock(lastDown, "day")}`]
      : []),
    ...swaps.map((it) => `${printable(it.serial)} was replaced at ${clock(it.t, "day")}`),
  ];
  return h(
    "div",
    {},
    sentenceList(`At ${endName(node, port)}`, "ul", facts),
    h("div", { class: "trends" }, charts.map(trendFigure)),
  );
}

/** @param {Past} past */
export function recordView({ t, finding, work, cables, incidents, actions }) {
  const title = finding
    ? `Ticket for finding #${finding.id}`
    : `The record of ${cables.map(cableName).join(", ")}`;
  return [
    h(
      "header",
      {},
      h(
        "h2",
        { class: "ends" },
        title,
        finding && outcomeBadge(finding),
        cables.some((it) => it.suspect) && badge("possible", "Keeps coming back"),
      ),
      h("a", { class: "button", href: hrefTo({}, [...LINK, "finding"]) }, "Close"),
    ),
    h(
      "div",
      { class: "detail" },
      finding && h("p", {}, printable(finding.headline)),
      h("div", { class: "pair" }, cables.flatMap((it) => it.ends ?? []).map(endView)),
      sentenceList("Evidence, at its worst", "ul", (finding?.evidence ?? []).map(printable)),
      sentenceList("Order of work", "ol", (work ?? []).map(printable)),
      sentenceList(
        "Actions",
        "ul",
        actions.map((it) =>
          printable(
            `${clock(it.t, "day")}: ${it.action} ${it.subject}: ${it.outcome.replace("_", " ")}: ${it.detail}`,
          ),
        ),
      ),
    ),
    incidents.length > 0
      ? incidentTable(incidents, t)
      : h("p", { class: "caption" }, "It has had no incident."),
  ];
}
