// Tooltips and arrow keys for the drawings. A drawing is one stop for the Tab key, marked
// data-arrows; inside it, the arrow keys move among the elements that have a data-row.

import { byId, h, render } from "./dom.js";

const TIP_GAP = 12;

/** @type {{element: Element, x: number, y: number} | null} */
let pointed = null;

/** Shows the current text of what is pointed at: its first line is a title. */
export function refreshTip() {
  const tip = byId("tip");
  const text = pointed?.element.isConnected && pointed.element.getAttribute("aria-label");
  tip.hidden = !text;
  if (!pointed || !text) return;
  render(
    tip,
    text.split("\n").map((line, i) => h(i === 0 ? "strong" : "div", {}, line)),
  );
  const { x, y } = pointed;
  const room = document.documentElement.clientWidth - tip.offsetWidth - TIP_GAP;
  const above = y - tip.offsetHeight - TIP_GAP;
  tip.style.left = `${Math.max(TIP_GAP, Math.min(x - tip.offsetWidth / 2, room))}px`;
  tip.style.top = `${above > 0 ? above : y + 2 * TIP_GAP}px`;
}

/** @param {Element} element */
function middleOf(element) {
  const { left, width } = element.getBoundingClientRect();
  return left + width / 2;
}

/** @param {Event} event */
function point(event) {
  const element = event.target instanceof Element && event.target.closest("[data-tip]");
  if (!element) pointed = null;
  else if (event instanceof PointerEvent) pointed = { element, x: event.clientX, y: event.clientY };
  else pointed = { element, x: middleOf(element), y: element.getBoundingClientRect().top };
  refreshTip();
}

/**
 * @param {Element} drawing
 * @param {Element} from
 * @param {string} key
 * @returns {Element | undefined}
 */
function neighbour(drawing, from, key) {
  const row = from.getAttribute("data-row");
  if (row === null) return drawing.querySelector("[data-row]") ?? undefined;
  /** @param {number} step */
  const inRow = (step) => [...drawing.querySelectorAll(`[data-row="${Number(row) + step}"]`)];
  if (key === "ArrowUp" || key === "ArrowDown") {
    /** @param {Element} other */
    const distance = (other) => Math.abs(middleOf(other) - middleOf(from));
    return inRow(key === "ArrowUp" ? -1 : 1).sort((a, b) => distance(a) - distance(b))[0];
  }
  const peers = inRow(0);
  const at = peers.indexOf(from);
  return peers[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0 }[key] ?? peers.length - 1];
}

export function watchPointer() {
  document.addEventListener("pointermove", point);
  document.addEventListener("focusin", point);
  document.documentElement.addEventListener("pointerleave", point);
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (key === "Escape") {
      pointed = null;
      refreshTip();
    }
    if (!(target instanceof Element) || event.altKey || !/^(Arrow|Home$|End$)/.test(key)) return;
    const drawing = target.closest("[data-arrows]");
    if (!drawing) return;
    event.preventDefault();
    /** @type {HTMLElement | undefined} */ (neighbour(drawing, target, key))?.focus();
  });
}
