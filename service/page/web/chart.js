// A link's added delay and loss over time, in both directions.

import { LINK, hrefTo } from "./address.js";
import { h, svg } from "./dom.js";
import {
  addedDelay,
  bareClock,
  clock,
  count,
  isDated,
  microseconds,
  percent,
  zoneName,
} from "./format.js";
import { badge, emptyState } from "./icons.js";

const SPANS = { "5 min": "300", "1 h": "3600", "24 h": "86400", "7 d": "604800" };
const PLOT = { left: 54, top: 8, height: 104, bottom: 22 };
const TICK_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800,
  604800, 2419200,
];

/**
 * The shortest span on offer that holds this many seconds.
 * @param {number} seconds
 */
export const spanFor = (seconds) =>
  Object.values(SPANS).find((it) => Number(it) >= seconds) ?? SPANS["7 d"];

/** @typedef {{title: string, of: (sample: Sample) => number | null,
 *             words: (value: number | null) => string, axis: (value: number) => string}} Measure */

/** @type {Measure} */
const DELAY = {
  title: "Added delay",
  of: (sample) => sample[4],
  words: addedDelay,
  axis: microseconds,
};

/** @type {Measure} */
const LOSS = {
  title: "Loss",
  of: ([, , packets, lost]) => (packets > 0 ? lost / packets : null),
  words: percent,
  axis: percent,
};

/**
 * The next value up that halves into a round one.
 * @param {number} value
 */
export function roundCeiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * Steps, since a sample stands for an interval. The line breaks where nothing was measured.
 * @param {Sample[]} samples
 * @param {Measure} measure
 * @param {(time: number) => number} x
 * @param {(value: number) => number} y
 */
function seriesPaths(samples, measure, x, y) {
  /** @type {{from: number, to: number, steps: string}[]} */
  const runs = [];
  /** @type {number | undefined} */
  let reach;
  for (const sample of samples) {
    const [begin, end] = sample;
    const value = measure.of(sample);
    if (value === null) continue;
    const level = y(value).toFixed(1);
    const run = runs.at(-1);
    const to = Math.max(x(end), x(begin) + 1);
    if (run && reach !== undefined && begin <= reach) {
      run.to = to;
      run.steps += `V${level}H${to.toFixed(1)}`;
    } else {
      runs.push({ from: x(begin), to, steps: `M${x(begin).toFixed(1)} ${level}H${to.toFixed(1)}` });
    }
    reach = end + Math.max(end - begin, 1) / 2;
  }
  return {
    line: runs.map(({ steps }) => steps).join(""),
    area: runs.map(({ steps, from }) => `${steps}V${y(0)}H${from.toFixed(1)}z`).join(""),
  };
}

/**
 * @param {number} begin
 * @param {number} end
 * @param {number} most
 */
export function timeTicks(begin, end, most) {
  const step = TICK_SECONDS.find((each) => (end - begin) / each <= most) ?? end - begin;
  const detail = step >= 21600 ? "day" : step >= 60 ? "minute" : "second";
  const ticks = [];
  const zone = isDated(begin) ? new Date(begin * 1000).getTimezoneOffset() * 60 : 0;
  for (let time = Math.ceil((begin - zone) / step) * step + zone; time <= end; time += step) {
    ticks.push({ time, label: bareClock(time, detail) });
  }
  return ticks;
}

/**
 * @param {LinkHistory} history
 * @param {Measure} measure
 * @param {number} least  The least top of the scale, so that noise does not look like a fault.
 * @param {number} width
 */
function plot(history, measure, least, width) {
  const {
    out,
    back,
    cable: { link },
  } = history;
  const all = [...out, ...back];
  const values = all.map(measure.of).filter((value) => value !== null);
  if (values.length === 0) return emptyState("Not measured on this link in this time.");
  const begin = Math.min(...all.map((sample) => sample[0]));
  const end = Math.max(begin + 1, ...all.map((sample) => sample[1]));
  const top = roundCeiling(Math.max(least, ...values));
  const right = width - 4;
  /** @param {number} time */
  const x = (time) =>
    PLOT.left + (right - PLOT.left) * Math.min(1, Math.max(0, (time - begin) / (end - begin)));
  /** @param {number} value */
  const y = (value) => PLOT.top + PLOT.height * (1 - Math.max(value, 0) / top);
  /** @type {(from: number, to: number) => Attributes} */
  const column = (from, to) => ({
    x: x(from),
    width: Math.max(x(to) - x(from), 1),
    y: PLOT.top,
    height: PLOT.height,
  });
  /** @type {(samples: Sample[], time: number) => string} */
  const reading = (samples, time) => {
    const sample = samples.find(([from, to]) => from <= time && time <= to);
    return sample
      ? `${measure.words(measure.of(sample))} (${count(sample[2])} packets)`
      : "nothing";
  };
  const forth = seriesPaths(out, measure, x, y);
  return svg(
    "svg",
    {
      class: `plot ${values.some(Boolean) ? history.cable.out.state : "quiet"}`,
      width,
      height: PLOT.top + PLOT.height + PLOT.bottom,
      tabindex: 0,
      role: "group",
      "data-arrows": true,
      "aria-label":
        `${measure.title} over time, at most ${measure.words(Math.max(...values))}. ` +
        "The arrow keys read each value.",
    },
    svg(
      "g",
      {},
      history.episodes
        .filter(([, ended]) => (ended ?? end) > begin)
        .map(([began, ended]) =>
          svg("rect", { class: "episode", ...column(began ?? begin, ended ?? end) }),
        ),
    ),
    svg(
      "g",
      { class: "grid" },
      [0, top / 2, top].map((value) => [
        svg("path", { d: `M${PLOT.left} ${y(value) + 0.5}H${right}` }),
        svg(
          "text",
          { class: "level", x: PLOT.left - 8, y: y(value) },
          value ? measure.axis(value) : "0",
        ),
      ]),
      timeTicks(begin, end, (width - PLOT.left) / 80)
        .filter(({ time }) => x(time) < width - 24)
        .map(({ time, label }) => svg("text", { x: x(time), y: y(0) + 14 }, label)),
    ),
    svg("path", { class: "area", d: forth.area }),
    svg("path", { class: "back", d: seriesPaths(back, measure, x, y).line }),
    svg("path", { class: "out", d: forth.line }),
    svg(
      "g",
      {},
      (out.length > 0 ? out : back).map(([from, to]) =>
        svg("rect", {
          class: "moment",
          ...column(from, to),
          tabindex: -1,
          role: "img",
          "data-row": 0,
          "data-tip": true,
          "aria-label":
            `${clock(from, end - begin > 43200 ? "day" : "second")}\n` +
            `${link.from} → ${link.to}: ${reading(out, (from + to) / 2)}\n` +
            `${link.to} → ${link.from}: ${reading(back, (from + to) / 2)}`,
        }),
      ),
    ),
  );
}

/**
 * A row of links of which one is current.
 * @param {string} label
 * @param {Record<string, string>} choices  Values by their titles.
 * @param {string} name  The parameter that they set.
 * @param {string} current
 */
export function choiceRow(label, choices, name, current) {
  return h(
    "nav",
    { class: "choices", "aria-label": label },
    Object.entries(choices).map(([title, value]) =>
      h(
        "a",
        { href: hrefTo({ [name]: value }), "aria-current": value === current && "true" },
        title,
      ),
    ),
  );
}

/**
 * @param {LinkHistory} history
 * @param {number} room
 * @param {string | undefined} seconds  The span, which a saved page has no choice of.
 */
export function historyView(history, room, seconds) {
  const { link, out, back } = history.cable;
  const width = room >= 720 ? Math.floor((room - 24) / 2) : room;
  /** @type {(node: string, way: Direction) => Content} */
  const end = (node, { port }) => [
    h("span", { class: "name" }, node),
    port && port !== node && h("small", { class: "name" }, port),
  ];
  /** @type {(measure: Measure, least: number) => Element} */
  const figure = (measure, least) =>
    h("figure", {}, h("figcaption", {}, measure.title), plot(history, measure, least, width));
  /** @param {string} kind */
  const stroke = (kind) =>
    svg(
      "svg",
      { class: `key plot ${out.state}`, viewBox: "0 0 26 10", "aria-hidden": "true" },
      svg("path", { class: kind, d: "M1 5h24" }),
    );
  return [
    h(
      "header",
      {},
      h(
        "h2",
        { class: "ends" },
        end(link.from, out),
        h("span", {}, "→"),
        end(link.to, back),
        badge(out.state),
        history.rate_gbps !== null && h("small", {}, `${history.rate_gbps} Gb/s`),
      ),
      seconds && choiceRow("Time span", SPANS, "seconds", seconds),
    ),
    h(
      "div",
      { class: "plots" },
      figure(DELAY, 2 * (history.least_delay_us ?? 1) || 2),
      figure(LOSS, 0.01),
    ),
    h(
      "ul",
      { class: "legend caption" },
      h("li", {}, stroke("out"), "This direction"),
      h(
        "li",
        {},
        stroke("back"),
        h(
          "a",
          { href: hrefTo({ ...link, from: link.to, to: link.from }, LINK) },
          "The other direction",
        ),
      ),
      history.episodes.length > 0 && h("li", {}, h("span", { class: "swatch" }), "While at fault"),
      isDated(history.out[0]?.[0] ?? 0) && h("li", {}, `Times are ${zoneName()}`),
    ),
  ];
}
