// Draws the ledger's answers.

import { h, svg } from "./dom.js";
import { clock, printable, titled } from "./format.js";

const HEIGHT = 280;
const LEFT = 78;
const BOTTOM = 22;

/** @type {(value: number, unit: string) => string} */
function scaled(value, unit) {
  const power = Math.min(5, Math.max(0, Math.floor(Math.log10(Math.abs(value) || 1) / 3)));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${" kMGTP".charAt(power).trim()}${unit}`;
}

/** @param {Record<string, string> | null} labels */
const nameOf = (labels) =>
  labels ? printable(Object.values(labels).filter(Boolean).join(" · ")) || "unnamed" : "the rest";

/**
 * The groups, stacked under the line of the switch's own count. What lies between is unattributed.
 * @param {WanSeries} series
 * @param {number} width
 */
export function stackedView(series, width) {
  const { first, step_s: step, steps, layers } = series;
  const rate = (/** @type {number} */ bytes) => scaled((8 * bytes) / step, "bit/s");
  let floor = series.switch.map(() => 0);
  const bands = layers.map(({ bytes }) => {
    const below = floor;
    floor = below.map((held, i) => held + (bytes[i] ?? 0));
    return { below, above: floor };
  });
  const capacity = ((series.bits_per_second ?? 0) * step) / 8;
  const peak = Math.max(1, ...floor, ...series.switch.map((bytes) => bytes ?? 0));
  const top = 1.08 * (capacity < 2 * peak ? Math.max(peak, capacity) : peak);
  const x = (/** @type {number} */ i) => LEFT + (i * (width - LEFT)) / steps;
  const y = (/** @type {number} */ bytes) => (HEIGHT - BOTTOM) * (1 - bytes / top);
  const stairs = (/** @type {number[]} */ values) =>
    values.flatMap((bytes, i) => [`${x(i)},${y(bytes)}`, `${x(i + 1)},${y(bytes)}`]);
  /** @type {(bytes: number, kind: string) => Element} */
  const level = (bytes, kind) =>
    svg("line", { class: kind, x1: LEFT, x2: width, y1: y(bytes), y2: y(bytes) });
  const counted = series.switch.map((bytes, i) =>
    bytes === null
      ? ""
      : `${(series.switch[i - 1] ?? null) === null ? "M" : "L"}${x(i)},${y(bytes)}H${x(i + 1)}`,
  );
  const tip = (/** @type {number} */ i) =>
    [
      clock(first + i * step, "day"),
      `switch: ${series.switch[i] === null ? "not read" : rate(series.switch[i] ?? 0)}`,
      ...layers
        .filter(({ bytes }) => bytes[i])
        .map((it) => `${nameOf(it.labels)}: ${rate(it.bytes[i] ?? 0)}`),
    ].join("\n");

  return [
    svg(
      "svg",
      {
        class: "stacked",
        viewBox: `0 0 ${width} ${HEIGHT}`,
        role: "group",
        tabindex: 0,
        "data-arrows": true,
        "aria-label": "Bytes over time",
      },
      [0, 0.3, 0.6, 0.9].flatMap((share) => [
        level(share * top, "rule"),
        svg("text", { x: LEFT - 8, y: y(share * top) + 4, class: "rate" }, rate(share * top)),
      ]),
      [0, 0.4, 0.8].map((share) =>
        svg(
          "text",
          { x: x(share * steps), y: HEIGHT - 5 },
          clock(first + share * steps * step, steps * step > 86400 ? "day" : "minute"),
        ),
      ),
      bands.map(({ below, above }, i) =>
        svg("polygon", {
          class: `area layer${i}`,
          points: [...stairs(above), ...stairs(below).reverse()].join(" "),
        }),
      ),
      capacity > 0 && capacity < top && level(capacity, "capacity"),
      svg("path", { class: "counted", d: counted.join("") }),
      floor.map((_, i) =>
        svg("rect", {
          x: x(i),
          width: x(1) - LEFT,
          height: HEIGHT - BOTTOM,
          role: "img",
          tabindex: -1,
          "data-tip": true,
          "data-row": 0,
          "aria-label": tip(i),
        }),
      ),
    ),
    h(
      "p",
      { class: "caption layers" },
      layers.map(({ labels }, i) => h("span", { class: `layer${i}` }, nameOf(labels))),
    ),
    h(
      "p",
      { class: "caption" },
      "The solid line is the switch's count, and the dashed one the capacity. The areas include framing.",
    ),
  ];
}

/** @type {(row: WanRow, column: string) => string} */
function cellText(row, column) {
  const value = row[column];
  if (typeof value !== "number") return printable(value || "–");
  if (column === "t") return clock(value, "day");
  if (!column.endsWith("bytes")) return String(value);
  const error =
    column === "bytes" && row.error_bytes ? ` ± ${scaled(Number(row.error_bytes), "B")}` : "";
  return (column === "change_bytes" && value > 0 ? "+" : "") + scaled(value, "B") + error;
}

/**
 * @param {WanRow[]} rows
 * @param {string} empty
 * @param {(program: string) => string} [peersOf]  Gives the address of a program's peers.
 */
export function rowsView(rows, empty, peersOf) {
  if (!rows[0]) return h("p", { class: "empty" }, empty);
  const columns = Object.keys(rows[0]).filter((column) => column !== "error_bytes");
  const style = (/** @type {string} */ column) => ({ class: column.endsWith("bytes") && "figure" });
  /** @type {(row: WanRow, column: string) => Content} */
  const cell = (row, column) =>
    peersOf && column === "program" && row.program
      ? h("a", { href: peersOf(String(row.program)) }, cellText(row, column))
      : cellText(row, column);
  return h(
    "div",
    { class: "rows", tabindex: 0 },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          columns.map((it) =>
            h("th", style(it), it === "t" ? "Time" : titled(it.replace("_bytes", ""))),
          ),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) =>
          h(
            "tr",
            {},
            columns.map((it) => h("td", style(it), cell(row, it))),
          ),
        ),
      ),
    ),
  );
}

/** @param {WanCoverage} coverage */
export function coverageView({ sites, rows }) {
  /** @type {(from: string, to: string) => Element} */
  const cell = (from, to) => {
    const row = rows.find((it) => it.from_site === from && it.to_site === to);
    if (!row) return h("td");
    const bytes = h("small", {}, scaled(row.bytes, "B"));
    if (row.coverage === undefined) return h("td", { class: "unobserved" }, "no switch", bytes);
    const off = Math.abs(row.coverage - 1);
    const tone = off <= 0.05 ? "healthy" : off <= 0.2 ? "possible" : "faulty";
    return h("td", { class: tone }, `${Math.round(100 * row.coverage)}%`, bytes);
  };
  return [
    h(
      "div",
      { class: "rows", tabindex: 0 },
      h(
        "table",
        {},
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            ["From \\ to", ...sites].map((site) => h("th", {}, printable(site))),
          ),
        ),
        h(
          "tbody",
          {},
          sites.map((from) =>
            h(
              "tr",
              {},
              h("th", {}, printable(from)),
              sites.map((to) => cell(from, to)),
            ),
          ),
        ),
      ),
    ),
    h(
      "p",
      { class: "caption" },
      "The share of the switch's count that has an owner, on the worst circuit between two sites.",
    ),
  ];
}
