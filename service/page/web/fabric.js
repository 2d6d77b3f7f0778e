// Draws a scene: rows of switches over a row of NICs, and an arrow along each suspect link.

import { findingHref, linkHref, scopeHref } from "./address.js";
import { h, svg } from "./dom.js";
import { count, countOf, harmOf, shortened } from "./format.js";
import { STATE_WORDS, emptyState } from "./icons.js";

const LETTER = 6.7; // the width of one, in the names' monospaced font
const GUTTER = 58; // for the rows' titles
const BOX_HEIGHT = 28;
const LEAST_PITCH = 13;

/** @typedef {{box: Box, row: number, x: number, y: number, width: number, height: number,
 *             upright: boolean}} Placed  `x` and `y` are its middle. */

/** @param {Box} box */
function captionOf(box) {
  const sign = box.state === "healthy" ? "" : box.state === "faulty" ? "! " : "? ";
  return sign + (box.count > 1 ? `×${count(box.count)}` : shortened(box.name, 20));
}

/** @param {string} text */
const widthOf = (text) => [...text].length * LETTER;

/** @param {number[]} values */
const total = (values) => values.reduce((sum, value) => sum + value, 0);

/**
 * Names lie flat where there is room. Otherwise they stand upright, but for those that matter.
 * @param {Box[]} boxes
 * @param {(box: Box) => boolean} matters
 * @param {number} room
 */
function sizeRow(boxes, matters, room) {
  const flat = boxes.map((box) => widthOf(captionOf(box)) + (box.count > 1 ? 10 : 18));
  const fits = total(flat) + 4 * boxes.length <= room;
  const kept = total(boxes.map((box, i) => (matters(box) ? flat[i] ?? 0 : LEAST_PITCH))) <= room;
  const upright = boxes.map((box) => !fits && !(kept && matters(box)));
  const standing = flat.filter((_, i) => upright[i]);
  const spare = room - total(flat.filter((_, i) => !upright[i]).map((width) => width + 4));
  const pitch = Math.min(26, Math.max(LEAST_PITCH, spare / Math.max(standing.length, 1)));
  return boxes.map((box, i) => ({
    box,
    upright: upright[i] ?? false,
    width: upright[i] ? pitch - 2 : flat[i] ?? 0,
    height: upright[i] ? Math.max(...standing) : BOX_HEIGHT,
  }));
}

/**
 * @param {Scene} scene
 * @param {number} width
 */
function placeBoxes(scene, width) {
  const marked = new Set(scene.marks.flatMap(({ from, to }) => [scene.boxes[from], scene.boxes[to]]));
  /** @param {Box} box */
  const matters = (box) => marked.has(box) || box.state !== "healthy" || Boolean(box.focus);
  const tiers = [...new Set(scene.boxes.map((box) => box.tier))];
  const rows = tiers.map((tier) =>
    sizeRow(scene.boxes.filter((box) => box.tier === tier), matters, width - GUTTER));
  const room = Math.max(width - GUTTER, ...rows.map((row) => total(row.map((b) => b.width + 2))));
  /** @type {Placed[]} */
  const placed = [];
  const sideways = scene.bundles.some(([lower]) => scene.boxes[lower]?.tier === tiers[0]);
  let top = sideways ? 64 : 10;
  rows.forEach((row, index) => {
    const height = Math.max(...row.map((each) => each.height));
    const gap = (room - total(row.map((each) => each.width))) / row.length;
    let left = GUTTER + gap / 2;
    for (const each of row) {
      placed.push({ ...each, row: index, x: left + each.width / 2, y: top + height / 2 });
      left += each.width + gap;
    }
    top += height;
    if (index + 1 < rows.length) top += tiers[index + 1] === 0 ? 66 : rows.length > 3 ? 88 : 124;
  });
  return { placed, marked, width: GUTTER + room, height: top + 10 };
}

/**
 * The curve of a cable, as a path and as a function that gives a point and a heading along it.
 * @param {Placed} from
 * @param {Placed} to
 * @param {number} [aside]  Keeps the two directions of one cable apart.
 */
function curveOf(from, to, aside = 0) {
  const level = from.row === to.row;
  const down = to.row > from.row ? 1 : -1;
  const [x0, x1] = [from.x + aside, to.x + aside];
  const y0 = from.y + (level ? -1 : down) * from.height / 2;
  const y1 = to.y - (level ? 1 : down) * to.height / 2;
  const bend = level ? -48 - aside * 2 : (y1 - y0) * 0.3;
  const [c0, c1] = [y0 + bend, level ? y1 + bend : y1 - bend];
  /** @param {number} t */
  const pointAt = (t) => {
    const u = 1 - t;
    return {
      x: u * u * (u + 3 * t) * x0 + t * t * (3 * u + t) * x1,
      y: u ** 3 * y0 + 3 * u * u * t * c0 + 3 * u * t * t * c1 + t ** 3 * y1,
    };
  };
  /** @param {number} t */
  const along = (t) => {
    const [here, next] = [pointAt(t), pointAt(t + 0.01)];
    return { ...here, angle: Math.atan2(next.y - here.y, next.x - here.x) * 180 / Math.PI };
  };
  const [a, b, c, d, e, f] = [x0, y0, c0, x1, c1, y1].map((value) => value.toFixed(1));
  return { path: `M${a} ${b}C${a} ${c} ${d} ${e} ${d} ${f}`, along };
}

/** @param {Box} box */
const titleOf = (box) => (box.last ? `${box.name} … ${box.last}` : box.name);

/**
 * @param {Bundle} bundle
 * @param {Placed} lower
 * @param {Placed} upper
 * @param {LinkQuery | undefined} shown  The link whose history is on the page.
 */
function bundleShape([, , cables, unobserved], lower, upper, shown) {
  const { path } = curveOf(lower, upper);
  const single = lower.box.count === 1 && upper.box.count === 1;
  const link = { from: lower.box.name, to: upper.box.name };
  const chosen = single && [link.from, link.to].every((end) => end === shown?.from || end === shown?.to);
  const tip = [
    `${titleOf(lower.box)} ↔ ${titleOf(upper.box)}`,
    countOf(cables, "cable"),
    unobserved > 0 && `${count(unobserved)} of ${count(2 * cables)} links unobserved`,
  ];
  const classes = ["bundle", unobserved >= cables && "unobserved", cables > 1 && "several",
    chosen && "chosen"];
  return svg("a", {
    class: classes.filter(Boolean).join(" "),
    href: single && linkHref(link),
    tabindex: single && -1,
    "data-tip": true,
    "aria-label": tip.filter(Boolean).join("\n"),
  }, svg("path", { class: "reach", d: path }), svg("path", { d: path }));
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
  const shapes = marks.flatMap(/** @returns {{arrow: Element, label: Content}[]} */ (mark) => {
    const [from, to] = [placed[mark.from], placed[mark.to]];
    if (!from || !to) return [];
    const opposed = marks.some((other) => other.from === mark.to && other.to === mark.from);
    const { path, along } = curveOf(from, to, opposed ? Math.sign(mark.from - mark.to) * 7 : 0);
    const { link } = mark;
    const shared = {
      class: `mark ${mark.certain ? "faulty" : "possible"}${mark.either_way ? "" : " directed"}`,
      href: findingHref(mark.finding, link),
      tabindex: -1,
      "data-tip": true,
      "aria-label": `${link.from} ${mark.either_way ? "↔" : "→"} ${link.to}\n` +
        `Finding ${mark.number}: ${harmOf(mark)}${mark.certain ? "" : ", one of several suspects"}`,
    };
    /** @type {(t: number, turn: number) => Element} */
    const head = (t, turn) => {
      const { x, y, angle } = along(t);
      const transform = `translate(${x.toFixed(1)} ${y.toFixed(1)}) rotate(${(angle + turn).toFixed(1)})`;
      return svg("path", { class: "head", d: "M8 0-6 7l3-7-3-7z", transform });
    };
    const arrow = svg("a", shared, svg("path", { class: "halo", d: path }),
      svg("path", { class: "line", d: path }), head(0.86, 0), mark.either_way && head(0.14, 180));

    const text = harmOf(mark) + (mark.certain ? "" : "?");
    const half = (widthOf(`${text}${mark.number}`) + 28) / 2;
    const spot = [0.5, 0.38, 0.62, 0.26].map((t) => along(t))
      .map(({ x, y }) => ({ x: Math.min(x, width - half - 1), y, half }))
      .find(({ x, y }) => taken.every((other) =>
        Math.abs(other.x - x) > other.half + half || Math.abs(other.y - y) > 22));
    if (!spot || !mark.likeliest) return [{ arrow, label: null }];
    taken.push(spot);
    const at = `translate(${(spot.x - half).toFixed(1)} ${spot.y.toFixed(1)})`;
    const label = svg("a", { ...shared, class: `tag ${mark.certain ? "faulty" : "possible"}` },
      svg("g", { transform: at },
        svg("rect", { y: -11, width: 2 * half, height: 22, rx: 11 }),
        svg("text", { x: half }, svg("tspan", {}, `${mark.number} · `), text)));
    return [{ arrow, label }];
  });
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
  const tip = [titleOf(box), group && `${tier}: ${count(box.count)}`,
    box.state !== "healthy" && STATE_WORDS[box.state]];
  const classes = ["box", box.state, box.tier === 0 && "nic", marked && "marked", box.focus && "focus"];
  return svg("a", {
    class: classes.filter(Boolean).join(" "),
    href: scopeHref(box.scope),
    tabindex: -1,
    "data-row": row,
    "data-tip": true,
    "aria-label": tip.filter(Boolean).join("\n"),
  }, svg("g", { transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` },
    group && svg("rect", { ...frame, class: "behind", y: frame.y + 4, x: frame.x + 3, width: width - 6 }),
    svg("rect", frame),
    svg("text", { transform: upright && "rotate(-90)" }, captionOf(box))));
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
  return svg("svg", {
    class: scene.bundles.length > 150 ? "scene dense" : "scene",
    width,
    height,
    tabindex: 0,
    role: "group",
    "data-arrows": true,
    "aria-label": "The fabric. The arrow keys move among switches and NICs, and Enter opens one.",
  },
  svg("g", { class: "titles" }, placed.filter((each, i) => each.row !== placed[i - 1]?.row)
    .map((each) => svg("text", { y: each.y }, tierOf(each)))),
  svg("g", { "aria-hidden": "true" }, scene.bundles.map((bundle) => {
    const [lower, upper] = [placed[bundle[0]], placed[bundle[1]]];
    return lower && upper && bundleShape(bundle, lower, upper, shown);
  })),
  svg("g", {}, placed.map((each) => boxShape(each, tierOf(each), marked.has(each.box)))),
  svg("g", {}, markShapes(scene.marks, placed, width)));
}

/** @type {(kind: string, text: string) => Element} */
const keyLine = (kind, text) =>
  h("li", {}, svg("svg", { class: `key ${kind}`, viewBox: "0 0 26 10", "aria-hidden": "true" },
    svg("path", { d: "M1 5h20" }), kind !== "healthy" && kind !== "unobserved" &&
    svg("path", { class: "head", d: "M26 5l-9 5V0z" })), text);

/** @param {Scene | undefined} scene */
export function fabricHeader(scene) {
  const whole = scene?.kind === "fabric";
  const host = scene?.host?.scope;
  return h("header", {},
    h("h2", { class: "trail" },
      whole ? "Fabric" : h("a", { href: scopeHref({}) }, "Fabric"),
      host && h("a", { class: "name", href: scopeHref(host) }, host.host),
      scene && !whole && h("span", { class: "name" }, scene.title)),
    h("ul", { class: "legend" },
      keyLine("healthy", "Healthy"), keyLine("unobserved", "Unobserved"),
      keyLine("possible", "Suspect"), keyLine("faulty", "At fault")));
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
      h("p", { class: "caption" }, "A stack is a group, and × gives its size. Open one to look inside."),
  ];
}
