// What the flows from each leaf to each other leaf saw. A worse cell is larger as well as darker.

import { HEAT, hrefTo, selected } from "./address.js";
import { choiceRow } from "./chart.js";
import { h, svg } from "./dom.js";
import { addedDelay, countOf, microseconds, percent, shortener } from "./format.js";
import { emptyState } from "./icons.js";

const HEAT_CHOICES = { "Added delay": "delay", Loss: "loss", "Round trip": "rtt" };
const HEAT_LEVELS = 5;
const ROOM_FOR_FIGURE = 56;

/** @type {Record<string, {index: 1 | 2 | 3, words: (value: number | null) => string, about: string}>} */
const HEAT_MEASURES = {
  delay: { index: 1, words: addedDelay, about: "The slowest flow, against its peers" },
  loss: { index: 2, words: percent, about: "The share of packets lost" },
  rtt: { index: 3, words: microseconds, about: "The mean round trip" },
};

/** @param {Band} band */
const bandTitle = ({ first, last }) => (first === last ? first : `${first} … ${last}`);

/**
 * @param {number} level
 * @param {number} size  Of the whole cell.
 * @param {boolean} [full]  For a cell that has its figure written on it.
 */
function heatSquare(level, size, full = false) {
  const side =
    full || level === 0 ? size - 2 : (size - 2) * (0.4 + (0.6 * level) / (HEAT_LEVELS - 1));
  const inset = (size - side) / 2;
  return svg("rect", {
    class: `level${level}`,
    x: inset,
    y: inset,
    width: side,
    height: side,
    rx: Math.min(5, side / 5),
  });
}

/**
 * @param {HeatMap} map
 * @param {(cell: HeatCell) => number | null} valueOf
 * @param {(value: number | null) => string} words
 * @param {number} top  Of the scale.
 * @param {number} room
 */
function heatDrawing({ rows, columns, cells, grouped }, valueOf, words, top, room) {
  const shorten = shortener(
    [...rows, ...columns].map((band) => band.first),
    14,
  );
  /** @param {Band} band */
  const caption = (band) => shorten(band.first) + (band.count > 1 ? "…" : "");
  const letters = Math.max(...[...rows, ...columns].map((band) => [...caption(band)].length));
  const margin = Math.ceil(letters * 6.4) + 10;
  const size = Math.max(
    9,
    Math.floor(
      Math.min(92, (room - margin) / columns.length, Math.max(288, 13 * rows.length) / rows.length),
    ),
  );
  const flat = margin - 6 < size;
  const head = flat ? 22 : margin;
  const every = size < 12 ? 2 : 1;
  return svg(
    "svg",
    {
      class: "heat",
      width: margin + size * columns.length,
      height: head + size * rows.length,
      tabindex: 0,
      role: "group",
      "data-arrows": true,
      "aria-label": "Sources in rows and destinations in columns. The arrow keys read each cell.",
    },
    svg(
      "g",
      { class: "bands" },
      rows.map(
        (band, i) =>
          i % every === 0 &&
          svg("text", { class: "row", x: margin - 8, y: head + (i + 0.5) * size }, caption(band)),
      ),
      columns.map(
        (band, i) =>
          i % every === 0 &&
          svg(
            "text",
            {
              class: flat && "flat",
              transform: `translate(${margin + (i + 0.5) * size} ${head - 9})${flat ? "" : " rotate(-90)"}`,
            },
            caption(band),
          ),
      ),
    ),
    svg(
      "g",
      {},
      rows.map((from, row) =>
        columns.map((to, column) => {
          const cell = cells[row * columns.length + column];
          const value = cell ? valueOf(cell) : null;
          const level = Math.min(
            HEAT_LEVELS - 1,
            Math.floor((Math.max(value ?? 0, 0) / top) * HEAT_LEVELS),
          );
          const inside = {
            src_first: from.first,
            src_last: from.last,
            dst_first: to.first,
            dst_last: to.last,
          };
          return svg(
            grouped ? "a" : "g",
            {
              class: "cell",
              href: grouped && hrefTo(inside),
              role: !grouped && "img",
              tabindex: -1,
              "data-row": row,
              "data-tip": true,
              "aria-label":
                `${bandTitle(from)} → ${bandTitle(to)}\n` +
                (cell ? `${words(value)}, of ${countOf(cell[0], "flow")}` : "No flow"),
              transform: `translate(${margin + column * size} ${head + row * size})`,
            },
            svg("rect", {
              class: value === null ? "blank" : "level0",
              x: 1,
              y: 1,
              width: size - 2,
              height: size - 2,
              rx: Math.min(5, size / 5),
            }),
            level > 0 && heatSquare(level, size, size >= ROOM_FOR_FIGURE),
            value !== null &&
              size >= ROOM_FOR_FIGURE &&
              svg("text", { class: `on${level}`, x: size / 2, y: size / 2 }, words(value)),
          );
        }),
      ),
    ),
  );
}

/** @param {string | undefined} measure */
export function heatHeader(measure) {
  const inside = selected("src_first") !== undefined;
  return h(
    "header",
    {},
    h(
      "h2",
      { class: "trail" },
      inside
        ? [h("a", { href: hrefTo({}, HEAT) }, "Leaf to leaf"), h("span", {}, "One block")]
        : "Leaf to leaf",
    ),
    measure && choiceRow("Measure", HEAT_CHOICES, "measure", measure),
  );
}

/**
 * @param {HeatMap} map
 * @param {number} room
 * @param {Finding | undefined} finding  It decides the measure until the reader does.
 */
export function heatView(map, room, finding) {
  const cells = map.cells.filter((cell) => cell !== null);
  const lossy = (finding && finding.loss_rate !== null) || cells.every((cell) => cell[1] === null);
  const name = selected("measure") ?? (lossy ? "loss" : "delay");
  const measure = Object.hasOwn(HEAT_MEASURES, name) ? HEAT_MEASURES[name] : undefined;
  /** @param {HeatCell} cell */
  const valueOf = (cell) => (measure ? cell[measure.index] : null);
  const values = cells.map(valueOf).filter((value) => value !== null);
  if (!measure || values.length === 0)
    return [heatHeader(name), emptyState("No flow has measured this.")];
  // A scale that followed the values alone would make a healthy fabric's noise look like a fault.
  const least =
    { delay: HEAT_LEVELS * (map.least_delay_us ?? 2), loss: 0.001 }[name] ??
    HEAT_LEVELS * Math.min(...values);
  const top = Math.max(least, ...values) || 1;
  return [
    heatHeader(name),
    h("div", { class: "canvas centred" }, heatDrawing(map, valueOf, measure.words, top, room)),
    h(
      "div",
      { class: "caption spread" },
      h(
        "span",
        {},
        `${measure.about}, from row to column.${map.grouped ? " Open a cell to look inside." : ""}`,
      ),
      h(
        "span",
        { class: "ramp" },
        "0",
        Array.from({ length: HEAT_LEVELS }, (_, level) =>
          svg(
            "svg",
            { class: "heat", width: 16, height: 16, "aria-hidden": "true" },
            heatSquare(level, 16),
          ),
        ),
        measure.words(top),
      ),
    ),
  ];
}
