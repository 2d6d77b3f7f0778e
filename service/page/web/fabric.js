// Draws a scene: rows of switches over a row of NICs, and an arrow along each suspect link.

import { findingHref, linkHref, scopeHref } from "./address.js";
import { h, svg } from "./dom.js";
import { count, countOf, harmOf } from "./format.js";
import { STATE_WORDS, emptyState } from "./icons.js";
import { captionOf, courseOf, placeBoxes, tenths, widthOf } from "./placing.js";

const DENSE_BUNDLES = 100; // above one row; more are drawn fainter

/** @param {Box} box */
const titleOf = (box) => (box.last ? `${box.name} … ${box.last}` : box.name);

/**
 * @param {Bundle} bundle
 * @param {Placed} lower
 * @param {Placed} upper
 * @param {LinkQuery | undefined} shown  The link whose history is on the page.
 */
function bundleShape([, , cables, unobserved], lower, upper, shown) {
  const { path } = courseOf(lower, upper);
  const single = lower.box.count === 1 && upper.box.count === 1;
  const link = { from: lower.box.name, to: upper.box.name };
  const chosen =
    single && [link.from, link.to].every((end) => end === shown?.from || end === shown?.to);
  const tip = [
    `${titleOf(lower.box)} ↔ ${titleOf(upper.box)}`,
    countOf(cables, "cable"),
    unobserved > 0 && `${count(unobserved)} of ${count(2 * cables)} links unobserved`,
  ];
  const classes = [
    "bundle",
    unobserved >= cables && "unobserved",
    cables > 1 && "several",
    chosen && "chosen",
  ];
  return svg(
    "a",
    {
      class: classes.filter(Boolean).join(" "),
      href: single && linkHref(link),
      tabindex: single && -1,
      "data-tip": true,
      "aria-label": tip.filter(Boolean).join("\n"),
    },
    svg("path", { class: "reach", d: path }),
    svg("path", { d: path }),
  );
}

/**
 * The arrows, and their labels where no earlier label is in the way.
 * @param {Mark[]} marks
 * @param {Placed[]} placed
 * @param {number} width
 */
function markShapes(marks, placed, width) {
  /** @type {{x: number, y: number, half: number}[]} */
  const taken = [];
  const shapes = marks.flatMap(
    /** @returns {{arrow: Element, label: Content}[]} */ (mark) => {
      const [from, to] = [placed[mark.from], placed[mark.to]];
      if (!from || !to) return [];
      const opposed = marks.some((other) => other.from === mark.to && other.to === mark.from);
      const { path, along } = courseOf(from, to, opposed ? Math.sign(mark.from - mark.to) * 7 : 0);
      const { link } = mark;
      const shared = {
        class: `mark ${mark.certain ? "faulty" : "possible"}`,
        href: findingHref(mark.finding, link),
        tabindex: -1,
        "data-tip": true,
        "aria-label":
          `${link.from} ${mark.either_way ? "↔" : "→"} ${link.to}\n` +
          `Finding ${mark.number}: ${harmOf(mark)}${mark.certain ? "" : ", one of several suspects"}`,
      };
      /** @type {(t: number, turn: number) => Element} */
      const head = (t, turn) => {
        const { x, y, angle } = along(t);
        const transform = `translate(${tenths(x)} ${tenths(y)}) rotate(${tenths(angle + turn)})`;
        return svg("path", { class: "head", d: "M2 0-15 8l3-8-3-8z", transform });
      };
      const arrow = svg(
        "a",
        shared,
        svg("path", { class: "halo", d: path }),
        svg("path", { class: "line", d: path }),
        head(1, 0),
        mark.either_way && head(0, 180),
      );

      const text = harmOf(mark) + (mark.certain ? "" : "?");
      const half = (widthOf(`${text}${mark.number}`) + 28) / 2;
      const spot = [0.5, 0.38, 0.62, 0.26]
        .map((t) => along(t))
        .map(({ x, y }) => ({ x: Math.min(x, width - half - 1), y, half }))
        .find(({ x, y }) =>
          taken.every(
            (other) => Math.abs(other.x - x) > other.half + half || Math.abs(other.y - y) > 22,
          ),
        );
      if (!spot || !mark.likeliest) return [{ arrow, label: null }];
      taken.push(spot);
      const at = `translate(${tenths(spot.x - half)} ${tenths(spot.y)})`;
      const label = svg(
        "a",
        { ...shared, class: `tag ${mark.certain ? "faulty" : "possible"}` },
        svg(
          "g",
          { transform: at },
          svg("rect", { y: -11, width: 2 * half, height: 22, rx: 11 }),
          svg("text", { x: half }, svg("tspan", {}, `${mark.number} · `), text),
        ),
      );
      return [{ arrow, label }];
    },
  );
  return [shapes.map(({ arrow }) => arrow).reverse(), shapes.map(({ label }) => label)];
}

/**
 * @param {Placed} placed
 * @param {string} tier  Its row's title.
 * @param {boolean} marked
 */
function boxShape({ box, row, x, y, width, height, upright }, tier, marked) {
  const group = box.count > 1;
  const frame = { x: -width / 2, y: -height / 2, width, height, rx: box.tier === 0 ? 4 : 7 };
  const tip = [
    titleOf(box),
    group && `${tier}: ${count(box.count)}`,
    box.state !== "healthy" && STATE_WORDS[box.state],
  ];
  const classes = [
    "box",
    box.state,
    box.tier === 0 && "nic",
    marked && "marked",
    box.focus && "focus",
  ];
  return svg(
    "a",
    {
      class: classes.filter(Boolean).join(" "),
      href: scopeHref(box.scope),
      tabindex: -1,
      "data-row": row,
      "data-tip": true,
      "aria-label": tip.filter(Boolean).join("\n"),
    },
    svg(
      "g",
      { transform: `translate(${tenths(x)} ${tenths(y)})` },
      group &&
        svg("rect", {
          ...frame,
          class: "behind",
          y: frame.y + 4,
          x: frame.x + 3,
          width: width - 6,
        }),
      svg("rect", frame),
      svg("text", { transform: upright && "rotate(-90)" }, captionOf(box)),
    ),
  );
}

/**
 * @param {Scene} scene
 * @param {number} room
 * @param {LinkQuery | undefined} shown
 */
function sceneDrawing(scene, room, shown) {
  const { placed, marked, width, height } = placeBoxes(scene, room);
  /** @param {Placed} each */
  const tierOf = (each) => scene.tiers[each.box.tier] ?? "";
  return svg(
    "svg",
    {
      class: "scene",
      width,
      height,
      tabindex: 0,
      role: "group",
      "data-arrows": true,
      "aria-label": "The fabric. The arrow keys move among switches and NICs, and Enter opens one.",
    },
    svg(
      "g",
      { class: "titles" },
      placed
        .filter((each, i) => each.row !== placed[i - 1]?.row)
        .map((each) => svg("text", { y: each.y }, tierOf(each))),
    ),
    svg(
      "g",
      { "aria-hidden": "true" },
      scene.tiers.map((_, tier) => {
        const bundles = scene.bundles.filter(([lower]) => scene.boxes[lower]?.tier === tier);
        return svg(
          "g",
          { class: bundles.length > DENSE_BUNDLES && "dense" },
          bundles.map((bundle) => {
            const [lower, upper] = [placed[bundle[0]], placed[bundle[1]]];
            return lower && upper && bundleShape(bundle, lower, upper, shown);
          }),
        );
      }),
    ),
    svg(
      "g",
      {},
      placed.map((each) => boxShape(each, tierOf(each), marked.has(each.box))),
    ),
    svg("g", {}, markShapes(scene.marks, placed, width)),
  );
}

/** @type {(kind: string, text: string) => Element} */
const keyLine = (kind, text) =>
  h(
    "li",
    {},
    svg(
      "svg",
      { class: `key ${kind}`, viewBox: "0 0 26 10", "aria-hidden": "true" },
      svg("path", { d: "M1 5h20" }),
      kind !== "healthy" &&
        kind !== "unobserved" &&
        svg("path", { class: "head", d: "M26 5l-9 5V0z" }),
    ),
    text,
  );

/** @param {Scene | undefined} scene */
export function fabricHeader(scene) {
  const whole = scene?.kind === "fabric";
  const host = scene?.host?.scope;
  return h(
    "header",
    {},
    h(
      "h2",
      { class: "trail" },
      whole ? "Fabric" : h("a", { href: scopeHref({}) }, "Fabric"),
      host && h("a", { class: "name", href: scopeHref(host) }, host.host),
      scene && !whole && h("span", { class: "name" }, scene.title),
    ),
    h(
      "ul",
      { class: "legend" },
      keyLine("healthy", "Healthy"),
      keyLine("unobserved", "Unobserved"),
      keyLine("possible", "Suspect"),
      keyLine("faulty", "At fault"),
    ),
  );
}

/**
 * @param {Scene} scene
 * @param {number} room
 * @param {LinkQuery | undefined} shown  The link whose history is on the page.
 */
export function fabricView(scene, room, shown) {
  return [
    fabricHeader(scene),
    scene.boxes.length > 0
      ? h("div", { class: "canvas" }, sceneDrawing(scene, room, shown))
      : emptyState("No switch or NIC is known yet."),
    scene.boxes.some((box) => box.count > 1) &&
      h(
        "p",
        { class: "caption" },
        "A stack is a group, and × gives its size. Open one to look inside.",
      ),
  ];
}
