// Every state has a shape and a word as well as a colour.

import { h, svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";

const ICON_PATHS = {
  healthy: `${RING}M5.25 8.25l1.9 1.9 3.6-4`,
  faulty: "M8 2 1.6 13.4h12.8zM8 6.4v3.2M8 11.5v.1",
  possible: "M8 1.4 14.6 8 8 14.6 1.4 8zM6.5 6.7a1.5 1.5 0 1 1 1.5 1.6v.5M8 10.8v.1",
  unobserved: `${RING}M5.5 8h5`,
  affected: `${RING}M8 5v3.4M8 10.8v.1`,
  muted: "M3 6v4h2.5L9 13V3L5.5 6zM11.5 6.25l3 3.5M14.5 6.25l-3 3.5",
};

/** @param {keyof typeof ICON_PATHS} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: ICON_PATHS[name] }),
  );

export const STATE_WORDS = {
  healthy: "Healthy",
  unobserved: "Unobserved",
  affected: "Its end is at fault",
  possible: "Suspect",
  faulty: "At fault",
};

/** @type {(state: State, word?: string) => Element} */
export const badge = (state, word = STATE_WORDS[state]) =>
  h("span", { class: `badge ${state}` }, icon(state), word);

/** @param {Content} content */
export const emptyState = (content) => h("p", { class: "empty" }, content);
