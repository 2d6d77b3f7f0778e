// What both pages say of their hub: that it wants a token, or that what they show is stale.

import { byId, h, inputById, render } from "./dom.js";
import { icon } from "./icons.js";
import { token } from "./source.js";

/** @param {boolean} locked */
export function showSignIn(locked) {
  const wasLocked = !byId("sign-in").hidden;
  byId("sign-in").hidden = !locked;
  document.body.classList.toggle("locked", locked);
  byId("token-problem").textContent =
    locked && token.get() ? "The hub did not accept that token." : "";
  if (locked && !wasLocked) byId("token").focus();
}

/** @param {() => void} retry */
export function watchSignIn(retry) {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    // A header cannot carry other characters, and the hub then refuses the token in its own way.
    token.set(
      inputById("token")
        .value.trim()
        .replace(/^["'‘“„]|["'’”]$/g, "")
        .replace(/[^ -~]/g, "?"),
    );
    inputById("token").value = "";
    retry();
  });
}

/**
 * @param {string} warning  Empty if there is none.
 * @param {boolean} stale
 */
export function showWarning(warning, stale) {
  document.body.classList.toggle("stale", stale);
  render(byId("warning"), warning && h("p", {}, icon("faulty"), warning));
}

/**
 * @param {HTMLElement} element
 * @param {() => void} redraw  For when its width has changed.
 */
export function watchWidth(element, redraw) {
  let drawnWidth = 0;
  new ResizeObserver(() => {
    if (drawnWidth === element.clientWidth) return;
    drawnWidth = element.clientWidth;
    requestAnimationFrame(redraw);
  }).observe(element);
}

/**
 * Scrolls so that an element's top is in view, and as much of it as fits.
 * @param {Element | null} element
 */
export function reveal(element) {
  const isTall = (element?.clientHeight ?? 0) > innerHeight - 80;
  element?.scrollIntoView({ block: isTall ? "start" : "nearest" });
}
