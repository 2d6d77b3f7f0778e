// Where the boxes and the cables of a scene go.

import { count, shortener } from "./format.js";

const LETTER = 6.7; // the width of one, in the names' monospaced font
const GUTTER = 58; // for the rows' titles
const BOX_HEIGHT = 28;
const LEAST_PITCH = 15;
const ARCH = 76;

/** @param {Box} box */
export function captionOf(box) {
  const sign = box.state === "healthy" ? "" : box.state === "faulty" ? "! " : "? ";
  return sign + (box.count > 1 ? `×${count(box.count)}` : (box.label ?? box.name));
}

/** @param {string} text */
export const widthOf = (text) => [...text].length * LETTER;

/** @param {number} value */
export const tenths = (value) => value.toFixed(1);

/** @param {number[]} values */
const total = (values) => values.reduce((sum, value) => sum + value, 0);

/**
 * Labels are horizontal where there is room. Otherwise all but the important ones are vertical.
 * @param {Box[]} boxes
 * @param {(box: Box) => boolean} matters
 * @param {number} room
 */
function sizeRow(boxes, matters, room) {
  const flat = boxes.map((box) => widthOf(captionOf(box)) + (box.count > 1 ? 10 : 18));
  const fits = total(flat) + 4 * boxes.length <= room;
  const kept = total(boxes.map((box, i) => (matters(box) ? (flat[i] ?? 0) : LEAST_PITCH))) <= room;
  const upright = boxes.map((box) => !fits && !(kept && matters(box)));
  const standing = flat.filter((_, i) => upright[i]);
  const spare = room - total(flat.filter((_, i) => !upright[i]).map((width) => width + 4));
  const pitch = Math.min(26, Math.max(LEAST_PITCH, spare / Math.max(standing.length, 1)));
  return boxes.map((box, i) => ({
    box,
    upright: Boolean(upright[i]) && widthOf(captionOf(box)) > pitch - 5,
    width: upright[i] ? pitch - 2 : (flat[i] ?? 0),
    height: Math.max(BOX_HEIGHT, ...standing),
  }));
}

/**
 * @param {Scene} scene
 * @param {number} width
 */
export function placeBoxes(scene, width) {
  const marked = new Set(
    scene.marks.flatMap(({ from, to }) => [scene.boxes[from], scene.boxes[to]]),
  );
  /** @param {Box} box */
  const matters = (box) => marked.has(box) || box.state !== "healthy" || Boolean(box.focus);
  const tiers = [...new Set(scene.boxes.map((box) => box.tier))];
  const rows = tiers.map((tier) => {
    const boxes = scene.boxes.filter((box) => box.tier === tier);
    const shorten = shortener(
      boxes.map((box) => box.name),
      20,
    );
    for (const box of boxes) box.label = shorten(box.name);
    return sizeRow(boxes, matters, width - GUTTER);
  });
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
    if (index + 1 < rows.length) top += tiers[index + 1] === 0 ? 78 : rows.length > 3 ? 96 : 124;
  });
  return { placed, marked, width: GUTTER + room, height: top + 10 };
}

/**
 * The course of a cable: straight between rows, and an arch within one. `along` gives the point
 * and the heading at a share of the way.
 * @param {Placed} from
 * @param {Placed} to
 * @param {number} [aside]  Keeps the two directions of one cable apart.
 */
export function courseOf(from, to, aside = 0) {
  const level = from.row === to.row;
  const down = to.row > from.row ? 1 : -1;
  const [x0, x1] = [from.x + aside, to.x + aside];
  const y0 = from.y + ((level ? -1 : down) * from.height) / 2;
  const y1 = to.y - ((level ? 1 : down) * to.height) / 2;
  const [xc, yc] = [(x0 + x1) / 2, (y0 + y1) / 2 - (level ? ARCH + 3 * aside : 0)];
  /** @param {number} t */
  const along = (t) => {
    const u = 1 - t;
    const heading = Math.atan2(u * (yc - y0) + t * (y1 - yc), u * (xc - x0) + t * (x1 - xc));
    return {
      x: u * u * x0 + 2 * u * t * xc + t * t * x1,
      y: u * u * y0 + 2 * u * t * yc + t * t * y1,
      angle: (heading * 180) / Math.PI,
    };
  };
  const [start, ...rest] = [
    [x0, y0],
    [xc, yc],
    [x1, y1],
  ].map((point) => point.map(tenths).join(" "));
  return { path: `M${start}Q${rest.join(" ")}`, along };
}
