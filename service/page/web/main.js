// Wires the panels to the hub, the address and the reader.

import { HEAT, LINK, SCOPE, hrefTo, selected, selectedQuery } from "./address.js";
import { historyView, spanFor } from "./chart.js";
import { byId, h, inputById, render } from "./dom.js";
import { driversView } from "./drivers.js";
import { fabricHeader, fabricView } from "./fabric.js";
import { currentFinding, findingsView } from "./findings.js";
import { clock, duration, fieldValue, isDated, titled, zoneName } from "./format.js";
import { heatHeader, heatView } from "./heat.js";
import { emptyState } from "./icons.js";
import { Panel } from "./panel.js";
import { refreshTip, watchPointer } from "./pointer.js";
import { chosenPeriod, incidentsView, linkOfIncident, recordView, risksView } from "./repairs.js";
import { watchSearch } from "./search.js";
import { reveal, showSignIn, showWarning, watchSignIn, watchWidth } from "./session.js";
import { askHub, keyOf, recorded } from "./source.js";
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

const shownFinding = () => panels.overview.answer && currentFinding(panels.overview.answer);

/** The chosen finding as the hub's history has it, however old it is. */
function chosenIncident() {
  const incident = panels.record.answer?.finding;
  return `${incident?.id}` === selected("finding") ? incident : undefined;
}

/** @returns {LinkQuery | undefined} */
function shownLink() {
  const { from, to, cable } = selectedQuery(LINK);
  if (from && to) return { from, to, cable };
  const suspect = shownFinding()?.suspect;
  const incident = chosenIncident();
  const found = suspect?.link ?? suspect?.charted?.link ?? (incident && linkOfIncident(incident));
  if (selected("finding")) return found;
  const scene = panels.fabric.answer;
  if (scene && scene.kind !== "fabric") {
    const links = scene.cables.map(({ link }) => link);
    const isFound = (/** @type {LinkQuery} */ it) =>
      [it.from, it.to].every((end) => end === found?.from || end === found?.to);
    return links.some(isFound) ? found : links[0];
  }
  restingLink = found ?? restingLink ?? scene?.cables[0]?.link;
  return restingLink;
}

/** The time that the reader picked, or else that of a finding that has closed. */
function shownTime() {
  const { began, ended } = shownFinding() ?? chosenIncident() ?? {};
  const length = began && ended ? ended - began : 0;
  const margin = Math.max(30, length / 5);
  return {
    until: selected("until") ?? (ended ? `${Math.ceil(ended + margin)}` : undefined),
    seconds: selected("seconds") ?? spanFor(length + 2 * margin),
  };
}

/** @returns {Query | undefined} */
function historyQuery() {
  const link = shownLink();
  return link && { ...link, ...(live ? shownTime() : {}) };
}

/** @returns {Query | undefined} */
function incidentsQuery() {
  const until = selected("until");
  return live
    ? { until, since: `${Number(until ?? 0) - Number(chosenPeriod())}`, limit: "400" }
    : undefined;
}

/** @returns {Query | undefined} */
function recordQuery() {
  const { from, to, finding } = selectedQuery([...LINK, "finding"]);
  if (live && finding) return { finding };
  return live && from && to ? { link: `${from},${to}`, limit: "50" } : undefined;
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
  showSignIn(locked);
  byId("main").hidden = locked || !answer;
  if (!answer || locked) return;
  render(byId("summary"), summaryView(answer, live));
  render(byId("findings"), findingsView(answer, panels.access.answer?.may_write));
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
  const until = selected("until");
  if (document.activeElement !== byId("until"))
    inputById("until").value = Number(until) > 0 ? fieldValue(Number(until)) : "";
  render(byId("zone"), [
    zoneName(),
    " ",
    until && h("a", { class: "button", href: hrefTo({}, ["until"]) }, "Now"),
  ]);
  draw(
    "history",
    panels.link,
    (history) => historyView(history, roomIn("history"), live ? shownTime().seconds : undefined),
    h("header", {}, h("h2", {}, "History of a link")),
  );
}

function drawRepairs() {
  byId("record").hidden = !recordQuery();
  draw("record", panels.record, recordView);
  draw("incidents", panels.incidents, incidentsView, incidentsView(undefined));
  draw("risks", panels.risks, risksView, h("header", {}, h("h2", {}, "Cables at risk")));
}

function drawDrivers() {
  byId("drivers").hidden = !panels.drivers.answer?.failures.length;
  draw("drivers", panels.drivers, driversView);
}

function drawHeat() {
  const finding = shownFinding();
  draw("heat", panels.heat, (map) => heatView(map, roomIn("heat"), finding), heatHeader(undefined));
}

function drawLists() {
  draw("unobserved", panels.unobserved, (page) =>
    unobservedView(page, filterOf("unobserved") !== ""),
  );
  draw("agents", panels.agents, (page) => agentsView(page, filterOf("agents") !== ""));
}

function drawAll() {
  for (const each of [drawOverview, drawFabric, drawHistory, drawRepairs, drawHeat, drawLists])
    each();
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
    () => Math.min(60, Number(shownTime().seconds) / 150) || 2,
    drawHistory,
  ),
  record: new Panel("record", recordQuery, () => 3, drawRepairs),
  incidents: new Panel("incidents", incidentsQuery, () => 5, drawRepairs),
  risks: new Panel(
    "risks",
    () => (live ? { limit: "20" } : undefined),
    () => 60,
    drawRepairs,
  ),
  drivers: new Panel(
    "drivers",
    () => (live ? {} : undefined),
    () => 15,
    drawDrivers,
  ),
  access: new Panel(
    "access",
    () => (live ? {} : undefined),
    () => 60,
    drawOverview,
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

let silenceProblem = "";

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
  if (recorded && answer) {
    const at = answer.recorded_at ?? 0;
    pulse = isDated(at) ? `Recorded ${clock(at, "full")}` : `Written ${clock(answer.now, "full")}`;
  }
  document.title = `${stale ? "Stale · " : answer ? `${titled(answer.status)} · ` : ""}graylink`;
  showWarning(warning || silenceProblem, stale);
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
    silenceProblem = "";
    if (after.fabric !== before.fabric) {
      reveal(byId("fabric"));
    } else if (after.finding && after.finding !== before.finding) {
      reveal(document.querySelector(".finding.open") ?? byId("record"));
    } else if (after.link !== before.link) {
      reveal(byId("history"));
    }
    before = after;
  });
  byId("until").addEventListener("change", () => {
    const time = Date.parse(inputById("until").value) / 1000;
    location.hash = hrefTo({ until: time > 0 ? `${time}` : undefined }, ["incidents"]);
  });
}

function askAgain() {
  for (const panel of Object.values(panels)) panel.expire();
  tick();
}

function watchSilencing() {
  byId("findings").addEventListener("click", async ({ target }) => {
    const id = target instanceof HTMLElement && target.dataset.silence;
    if (!id) return;
    const body = JSON.stringify({ target: id, duration_s: 3600, reason: "from the page" });
    silenceProblem = await askHub("silences", { method: "POST", body }).then(
      () => "",
      (error) => `It was not silenced: ${error.message}`,
    );
    askAgain();
  });
}

document.body.classList.toggle("recorded", !live);
watchTheme();
watchAddress();
watchPointer();
watchSearch();
watchSignIn(askAgain);
watchSilencing();
watchWidth(byId("main"), drawAll);
setInterval(tick, TICK_MS);
tick();
