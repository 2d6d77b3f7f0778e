// Light or dark: the system's choice, until the reader makes another.

import { byId } from "./dom.js";
import { keptValue } from "./source.js";

export function watchTheme() {
  const theme = keptValue("localStorage", "graylink-theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const natural = () => (system.matches ? "dark" : "light");
  const apply = () => root.setAttribute("data-theme", theme.get() || natural());
  apply();
  system.addEventListener("change", apply);
  byId("theme").addEventListener("click", () => {
    const next = root.getAttribute("data-theme") === "dark" ? "light" : "dark";
    theme.set(next === natural() ? "" : next);
    apply();
  });
}
