// The ledger's tables, and the sentence about the chosen link.

import { h } from "./dom.js";
import { clock, count, percent, printable, scaled, titled } from "./format.js";
import { emptyState, icon } from "./icons.js";
import { table } from "./tables.js";
import {
  ALL_CIRCUITS,
  EVERY_KEY,
  OWNERS,
  addressWith,
  chosen,
  narrowedTo,
  sameCommand,
} from "./wan_address.js";
import { nameOf, rate } from "./wan_chart.js";

const SOME_COVERAGE = 0.2;
const GOOD_COVERAGE = 0.05;

/** @param {WanLink} link */
export const linkName = (link) => printable(`${link.from_site} → ${link.to_site}`);

/** @param {WanSeries} series */
export function sentenceView({ link, links, first, seconds, step_s }) {
  const others = links.filter(
    (it) => it.full_since && linkName(it) + it.circuit !== (link && linkName(link) + link.circuit),
  );
  const also = others.length > 0 ? `Full: ${others.map(linkName).join(", ")}.` : "";
  let sentence = "Every link together.";
  let state = "unobserved";
  if (link) {
    const name = `${linkName(link)} (${printable(link.circuit)})`;
    const { utilisation, full_since: since, riser } = link;
    const rise = riser
      ? `, when ${nameOf({ user: riser.user, workflow: riser.workflow })} rose by ${rate(riser.bits_per_second)}`
      : "";
    const isFromStart = (since ?? 0) <= first + step_s - (seconds[0] ?? 0);
    if (since)
      sentence = `${name} has been full since ${clock(since, "day")}${isFromStart ? " or earlier" : rise}.`;
    else if (utilisation === undefined) sentence = `It is not known how full ${name} is.`;
    else sentence = `${name} is ${percent(utilisation)} full.`;
    if (utilisation !== undefined) state = since ? "faulty" : "healthy";
  }
  return h(
    "div",
    { class: `verdict ${state}` },
    h(
      "div",
      { class: "statement" },
      h("div", { class: "emblem" }, icon(/** @type {State} */ (state))),
      h("div", {}, h("h1", {}, sentence), also && h("p", { class: "remark" }, also)),
    ),
  );
}

/** @type {(row: WanRow, column: string) => string} */
function cellText(row, column) {
  const value = row[column];
  if (typeof value !== "number") return printable(value || "–");
  if (column === "t") return clock(value, "day");
  if (column === "share") return percent(value);
  if (!column.endsWith("bytes")) return String(value);
  const error =
    column === "bytes" && row.error_bytes ? ` ± ${scaled(Number(row.error_bytes), "B")}` : "";
  return (column === "change_bytes" && value > 0 ? "+" : "") + scaled(value, "B") + error;
}

/**
 * @param {WanRow[]} rows
 * @param {string[]} columns
 * @param {(row: WanRow, column: string) => string | false} [hrefOf]
 */
export const rowsView = (rows, columns, hrefOf) =>
  table(
    columns.map((it) => (it === "t" ? "Time" : titled(it.replace("_bytes", "")))),
    columns.length,
    rows.map((row) =>
      columns.map((it) =>
        h(
          "a",
          {
            href: hrefOf?.(row, it),
            class: /bytes|share/.test(it) && "figure",
            "data-bytes": it === "bytes" && row.bytes,
          },
          cellText(row, it),
        ),
      ),
    ),
  );

/** @type {(row: WanRow, column: string) => string | false} */
function narrowing(row, column) {
  const value = row[column];
  if (typeof value !== "string" || !value || row.is_unowned) return false;
  if (column === "program") return addressWith({ program: value });
  // Within a workflow, the next question is which files.
  const goesDeeper = column === "workflow" && chosen().get("by") === OWNERS;
  return narrowedTo({ [column]: value }, goesDeeper ? { by: EVERY_KEY } : {});
}

const filterChips = () =>
  chosen()
    .getAll("where")
    .map((filter, _, all) =>
      h(
        "a",
        {
          class: "button",
          href: addressWith({ where: all.filter((it) => it !== filter) }),
          "aria-label": `Remove the filter ${printable(filter)}`,
        },
        `${printable(filter)} ×`,
      ),
    );

/** @param {WanAnswers} answers */
export function topView({ top, series }) {
  const total = top.total_bytes;
  const keys = Object.keys(top.rows[0] ?? { user: "" }).filter((it) => !it.endsWith("bytes"));
  const [name = "user", ...labels] = keys;
  /** @type {WanRow[]} */
  const rows = top.rows.map((row) => ({ ...row, share: Number(row.bytes) / total }));
  for (const link of top.unowned ?? []) {
    const row = { [name]: `nobody, on ${linkName(link)}`, bytes: link.bytes, is_unowned: 1 };
    const smaller = rows.findIndex((it) => Number(it.bytes) < link.bytes);
    rows.splice(smaller < 0 ? rows.length : smaller, 0, row);
  }
  const filters = filterChips();
  const nothing =
    filters.length > 0
      ? "No bytes match these filters in this range."
      : [
          "No host has reported bytes in this range. On each, run ",
          h("code", {}, "graylink agent --sites sites.yaml --hub URL"),
          ".",
        ];
  const change = top.rows[0]?.change_bytes === undefined ? [] : ["change_bytes"];
  return [
    h(
      "p",
      { class: "caption lead spread" },
      h(
        "span",
        { id: "wan-total", "data-bytes": total },
        `${scaled(total, "B")} in all${top.unowned ? ", besides what nobody owns" : ""}`,
      ),
      h("span", { class: "filters" }, filters),
    ),
    rows.length > 0
      ? rowsView(rows, [name, "bytes", "share", ...labels, ...change], narrowing)
      : emptyState(nothing),
    top.groups > top.rows.length &&
      h(
        "p",
        { class: "caption" },
        `These are the first ${top.rows.length} of ${count(top.groups)} rows. Narrow them, or run:`,
      ),
    h("code", { class: "command caption" }, printable(sameCommand(series))),
  ];
}

/** @param {WanCoverage["rows"][number]} row */
function coverageCell({
  from_site,
  to_site,
  bytes,
  coverage,
  switch_bytes,
  unowned_bytes,
  pending_bytes,
}) {
  const off = Math.abs((coverage ?? 1) - 1);
  let tone = off <= GOOD_COVERAGE ? "healthy" : off <= SOME_COVERAGE ? "possible" : "faulty";
  let text = `${Math.round(100 * (coverage ?? 0))}%`;
  if (coverage === undefined) {
    tone = switch_bytes === 0 && bytes > 0 ? "possible" : "unobserved";
    text = switch_bytes === undefined ? "no switch" : "the switch counted 0";
  }
  /** @type {(amount: number | undefined, words: string) => Content} */
  const part = (amount, words) =>
    off > GOOD_COVERAGE &&
    Boolean(amount) &&
    h("small", {}, `${scaled(amount ?? 0, "B")} ${words}`);
  return h(
    "a",
    {
      class: tone,
      href: narrowedTo({ from_site, to_site }, { circuit: ALL_CIRCUITS, from: undefined }),
    },
    text,
    h("small", {}, `${scaled(bytes, "B")} recorded`),
    part(pending_bytes, "owner pending"),
    part(unowned_bytes, "nobody's"),
  );
}

/** @param {WanCoverage} coverage */
export function coverageView({ sites, rows }) {
  return [
    table(
      ["From \\ to", ...sites.map(printable)],
      sites.length + 1,
      sites.map((from) => [
        printable(from),
        ...sites.map((to) =>
          rows.filter((it) => it.from_site === from && it.to_site === to).map(coverageCell),
        ),
      ]),
    ),
    h(
      "p",
      { class: "caption" },
      "The share of the switch's count that has an owner, on the worst circuit between two sites.",
    ),
  ];
}

/** @param {WanRow[]} actions */
export function budgetView(actions) {
  if (actions.length === 0) return emptyState("It has done nothing in this range.");
  const text = (/** @type {WanRow[string][]} */ ...parts) =>
    printable(parts.filter(Boolean).join(" · "));
  return table(
    ["Action and outcome", "Of"],
    2,
    [...actions].reverse().map((it) => [
      [h("strong", {}, text(it.action, it.outcome)), h("small", {}, clock(Number(it.t), "day"))],
      [
        text(it.user, it.workflow),
        h("small", {}, text(`${it.from_site} → ${it.to_site}`, it.reason)),
      ],
    ]),
  );
}
