// The groups' traffic over time, stacked under the line of the switch's own count.

import { roundCeiling, timeTicks } from "./chart.js";
import { h, svg } from "./dom.js";
import { clock, printable, scaled, zoneName } from "./format.js";
import { between, addressWith, narrowedTo } from "./wan_address.js";

const HEIGHT = 280;
const TOP = 8;
const LEFT = 78;
const BOTTOM = 22;
const LEAST_DRAG = 6;

/** @param {Record<string, string> | null} labels */
export const nameOf = (labels) =>
  labels ? printable(Object.values(labels).filter(Boolean).join(" · ")) || "unnamed" : "the rest";

/** @param {number} bitsPerSecond */
export const rate = (bitsPerSecond) => scaled(bitsPerSecond, "bit/s");

/**
 * Each band's rate at every step, from the bottom up.
 * @param {WanSeries} series
 */
function bandsOf({ layers, unowned, seconds }) {
  const rates = (/** @type {(number | null)[]} */ bytes) =>
    bytes.map((it, i) => (8 * (it ?? 0)) / (seconds[i] ?? 1));
  const bands = layers.map(({ labels, bytes }, i) => ({
    name: nameOf(labels),
    style: `layer${i}`,
    href: labels && narrowedTo(labels),
    rates: rates(bytes),
  }));
  if (unowned.some(Boolean))
    bands.push({ name: "nobody's", style: "unowned", href: null, rates: rates(unowned) });
  return bands;
}

/**
 * @param {WanSeries} series
 * @param {number} width
 */
export function stackedView(series, width) {
  const { first, step_s: step, steps, seconds } = series;
  const bands = bandsOf(series);
  const counted = series.switch.map((bytes, i) => bytes && (8 * bytes) / (seconds[i] ?? 1));
  let floor = seconds.map(() => 0);
  const areas = bands.map(({ rates }) => {
    const below = floor;
    floor = below.map((held, i) => held + (rates[i] ?? 0));
    return { below, above: floor };
  });
  const capacity = series.bits_per_second ?? 0;
  const peak = Math.max(1, ...floor, ...counted.map(Number));
  const top = roundCeiling(capacity < 20 * peak ? Math.max(peak, capacity) : peak);
  const x = (/** @type {number} */ i) => LEFT + (i * (width - LEFT)) / steps;
  const y = (/** @type {number} */ it) => TOP + (HEIGHT - BOTTOM - TOP) * (1 - it / top);
  const stairs = (/** @type {number[]} */ values) =>
    values.flatMap((it, i) => [`${x(i)},${y(it)}`, `${x(i + 1)},${y(it)}`]);
  /** @type {(it: number, kind: string) => Element} */
  const level = (it, kind) =>
    svg("line", { class: kind, x1: LEFT, x2: width, y1: y(it), y2: y(it) });
  const line = counted.map((it, i) =>
    it === null
      ? ""
      : `${(counted[i - 1] ?? null) === null ? "M" : "L"}${x(i)},${y(it)}H${x(i + 1)}`,
  );
  const tip = (/** @type {number} */ i) =>
    [
      clock(first + i * step, "day"),
      `switch: ${counted[i] === null ? "not read" : rate(counted[i] ?? 0)}`,
      ...bands.filter((it) => it.rates[i]).map((it) => `${it.name}: ${rate(it.rates[i] ?? 0)}`),
    ].join("\n");
  const notes = [
    counted.some((it) => it !== null) && "The solid line is the switch's count.",
    capacity > 0 &&
      `The capacity is ${rate(capacity)}${capacity <= top ? ", dashed" : ", far above"}.`,
    series.link && "The areas include framing.",
    `Times are ${zoneName(first)}. Drag to look closer.`,
  ];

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
      [0, top / 2, top].flatMap((it) => [
        level(it, "rule"),
        svg("text", { x: LEFT - 8, y: y(it) + 4, class: "rate" }, rate(it)),
      ]),
      timeTicks(first, first + steps * step, (width - LEFT) / 110)
        .map(({ time, label }) => ({ at: x((time - first) / step), label }))
        .filter(({ at }) => at < width - 36)
        .map(({ at, label }) => svg("text", { class: "time", x: at, y: HEIGHT - 5 }, label)),
      areas.map(({ below, above }, i) =>
        svg("polygon", {
          class: `area ${bands[i]?.style}`,
          points: [...stairs(above), ...stairs(below).reverse()].join(" "),
        }),
      ),
      capacity > 0 && capacity <= top && level(capacity, "capacity"),
      svg("path", { class: "counted", d: line.join("") }),
      seconds.map((_, i) =>
        svg("rect", {
          x: x(i),
          width: x(1) - LEFT,
          height: HEIGHT - BOTTOM,
          role: "img",
          tabindex: -1,
          "data-tip": true,
          "data-row": 0,
          "data-since": first + i * step,
          "data-until": first + (i + 1) * step,
          "aria-label": tip(i),
        }),
      ),
    ),
    h(
      "p",
      { class: "caption layers" },
      bands.map(({ name, style, href }) => h("span", { class: style }, h("a", { href }, name))),
    ),
    h("p", { class: "caption" }, notes.filter(Boolean).join(" ")),
  ];
}

/**
 * A drag across the chart chooses a range.
 * @param {HTMLElement} card
 */
export function watchDrags(card) {
  /** @type {number | undefined} */
  let start;
  const covered = (/** @type {number} */ end) =>
    [...card.querySelectorAll("[data-since]")].filter((step) => {
      const { left, right } = step.getBoundingClientRect();
      const isIn =
        start !== undefined && right > Math.min(start, end) && left < Math.max(start, end);
      return step.classList.toggle("dragged", isIn);
    });
  card.addEventListener("pointerdown", ({ target, clientX }) => {
    if (target instanceof Element && target.closest(".stacked")) start = clientX;
  });
  addEventListener("pointermove", ({ clientX }) => start === undefined || covered(clientX));
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    addEventListener(type, ({ clientX }) => {
      if (start === undefined) return;
      const steps =
        type === "pointerup" && Math.abs(clientX - start) >= LEAST_DRAG ? covered(clientX) : [];
      start = undefined;
      covered(clientX);
      const [since, until] = [
        steps[0]?.getAttribute("data-since"),
        steps.at(-1)?.getAttribute("data-until"),
      ];
      if (since && until) location.hash = addressWith(between(Number(since), Number(until)));
    });
  }
}
