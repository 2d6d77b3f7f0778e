// Wires the panels to the hub, the address and the reader.

import { HEAT, LINK, SCOPE, selected, selectedQuery } from "./address.js";
import { chosenSeconds, historyView } from "./chart.js";
import { byId, h, inputById, render } from "./dom.js";
import { fabricHeader, fabricView } from "./fabric.js";
import { currentFinding, findingsView } from "./findings.js";
import { clock, duration, titled } from "./format.js";
import { heatHeader, heatView } from "./heat.js";
import { emptyState, icon } from "./icons.js";
import { Panel } from "./panel.js";
import { refreshTip, watchPointer } from "./pointer.js";
import { watchSearch } from "./search.js";
import { keyOf, recorded, token } from "./source.js";
import { summaryView } from "./summary.js";
import { agentsView, cablesView, unobservedView } from "./tables.js";
import { watchTheme } from "./theme.js";

const STALE_SECONDS = 5;
const TICK_MS = 200;
const CARD_PADDING = 37; // both sides, and a pixel since clientWidth may round up
const live = !recorded;

/** @param {string} id */
const roomIn = (id) => byId(id).clientWidth - CARD_PADDING;

/** @param {string} list */
const filterOf = (list) => inputById(`${list}-filter`).value.trim();

/** @param {string} list */
const listQuery = (list) => ({ offset: selected(list), q: filterOf(list) });

/**
 * With no finding, the link that was worst at first stays in view, so that it does not flicker.
 * @type {LinkQuery | undefined}
 */
let restingLink;

/** @returns {LinkQuery | undefined} */
function shownLink() {
  const { from, to, cable } = selectedQuery(LINK);
  if (from && to) return { from, to, cable };
  const found = panels.overview.answer && currentFinding(panels.overview.answer)?.suspect.link;
  restingLink = found ?? restingLink ?? panels.fabric.answer?.cables[0]?.link;
  return restingLink;
}

/** @returns {Query | undefined} */
function historyQuery() {
  const link = shownLink();
  return link && { ...link, seconds: live ? chosenSeconds() : undefined };
}

/**
 * @template {keyof Answers} Route
 * @param {string} id
 * @param {Panel<Route>} panel
 * @param {(answer: Answers[Route]) => Content} view
 * @param {Content} [header]  For when there is no answer.
 */
function draw(id, { answer, refusal }, view, header) {
  render(
    byId(id),
    answer ? view(answer) : [header, emptyState(refusal?.message ?? "Nothing to show yet.")],
  );
  refreshTip();
}

function drawOverview() {
  const { answer, refusal } = panels.overview;
  const locked = Boolean(refusal?.wantsToken);
  const wasLocked = !byId("sign-in").hidden;
  byId("sign-in").hidden = !locked;
  byId("main").hidden = locked || !answer;
  document.body.classList.toggle("locked", locked);
  byId("token-problem").textContent =
    locked && token.get() ? "The hub did not accept that token." : "";
  if (locked && !wasLocked) byId("token").focus();
  if (!answer || locked) return;
  render(byId("summary"), summaryView(answer, live));
  render(byId("findings"), findingsView(answer));
  render(byId("footer"), `graylink ${answer.version}${recorded ? ` · ${recorded.source}` : ""}`);
}

function drawFabric() {
  draw(
    "fabric",
    panels.fabric,
    (scene) => fabricView(scene, roomIn("fabric"), shownLink()),
    fabricHeader(undefined),
  );
  draw("cables", panels.fabric, cablesView, h("header", {}, h("h2", {}, "Cables")));
}

function drawHistory() {
  draw(
    "history",
    panels.link,
    (history) => historyView(history, roomIn("history"), live),
    h("header", {}, h("h2", {}, "History of a link")),
  );
}

function drawHeat() {
  const finding = panels.overview.answer && currentFinding(panels.overview.answer);
  draw("heat", panels.heat, (map) => heatView(map, roomIn("heat"), finding), heatHeader(undefined));
}

function drawLists() {
  draw("unobserved", panels.unobserved, (page) =>
    unobservedView(page, filterOf("unobserved") !== ""),
  );
  draw("agents", panels.agents, (page) => agentsView(page, filterOf("agents") !== ""));
}

function drawAll() {
  for (const each of [drawOverview, drawFabric, drawHistory, drawHeat, drawLists]) each();
}

/** @type {{[Route in Exclude<keyof Answers, "search">]: Panel<Route>}} */
const panels = {
  overview: new Panel(
    "overview",
    () => ({}),
    () => (document.hidden ? 4 : 1),
    () => {
      drawOverview();
      tick();
    },
  ),
  fabric: new Panel(
    "fabric",
    () => selectedQuery(SCOPE),
    () => 1,
    drawFabric,
  ),
  link: new Panel(
    "link",
    historyQuery,
    () => Math.min(60, Number(chosenSeconds()) / 150) || 2,
    drawHistory,
  ),
  heat: new Panel(
    "heat",
    () => selectedQuery(HEAT),
    () => 3,
    drawHeat,
  ),
  unobserved: new Panel(
    "unobserved",
    () => listQuery("unobserved"),
    () => 3,
    drawLists,
  ),
  agents: new Panel(
    "agents",
    () => (live ? listQuery("agents") : undefined),
    () => 3,
    drawLists,
  ),
};

/** Says whether what is on the page is still true. */
function drawFreshness() {
  const { answer, refusal, freshAt } = panels.overview;
  const age = (performance.now() - freshAt) / 1000;
  const stale = live && !refusal?.wantsToken && (answer ? age > STALE_SECONDS : Boolean(refusal));
  const why = refusal?.message ?? "The hub has stopped updating its verdict.";
  let warning = stale
    ? `${why}${answer ? ` This is how things stood at ${clock(answer.now)}.` : ""}`
    : "";
  if (!stale && answer && !answer.store_up) warning = "The hub cannot write to its database.";
  let pulse = stale ? "Stale" : "Live";
  if (stale && answer) pulse += ` for ${duration(age)}`;
  if (recorded && answer) pulse = `Written ${clock(answer.now, "full")}`;
  document.body.classList.toggle("stale", stale);
  document.title = `${stale ? "Stale · " : answer ? `${titled(answer.status)} · ` : ""}graylink`;
  render(byId("warning"), warning && h("p", {}, icon("faulty"), warning));
  render(byId("pulse"), (answer || stale) && h("span", { class: live && "live" }, pulse));
}

function tick() {
  const resting = document.hidden && live;
  for (const panel of Object.values(panels)) {
    if (panel === panels.overview || !(byId("main").hidden || resting)) panel.poll();
  }
  // Timers in a hidden tab are slowed, which must not look like a hub outage.
  if (!resting || panels.overview.refusal || performance.now() - panels.overview.freshAt < 2000) {
    drawFreshness();
  }
}

function watchAddress() {
  const keys = () => ({
    fabric: keyOf("", selectedQuery(SCOPE)),
    link: keyOf("", selectedQuery(LINK)),
    finding: selected("finding"),
  });
  let before = keys();
  window.addEventListener("hashchange", () => {
    const after = keys();
    drawAll();
    tick();
    if (after.fabric !== before.fabric) {
      byId("fabric").scrollIntoView({ block: "nearest" });
    } else if (after.link !== before.link && after.finding === before.finding) {
      byId("history").scrollIntoView({ block: "nearest" });
    }
    before = after;
  });
}

function watchSignIn() {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    // A header cannot carry other characters, and the hub then refuses the token in its own way.
    token.set(
      inputById("token")
        .value.trim()
        .replace(/[^ -~]/g, "?"),
    );
    inputById("token").value = "";
    for (const panel of Object.values(panels)) panel.expire();
    tick();
  });
}

document.body.classList.toggle("recorded", !live);
watchTheme();
watchAddress();
watchPointer();
watchSearch();
watchSignIn();
let drawnWidth = 0;
new ResizeObserver(() => {
  if (drawnWidth === byId("main").clientWidth) return;
  drawnWidth = byId("main").clientWidth;
  requestAnimationFrame(drawAll);
}).observe(byId("main"));
setInterval(tick, TICK_MS);
tick();
