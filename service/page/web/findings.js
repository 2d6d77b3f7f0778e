// The findings, of which one is open with its evidence and next steps.

import { LINK, SCOPE, findingHref, hrefTo, linkHref, scopeHref, selected } from "./address.js";
import { h } from "./dom.js";
import { clock, confidence, count, duration, harmOf, percent, titled } from "./format.js";
import { badge, icon } from "./icons.js";

/**
 * The one that was chosen, which may be too old to be among these, or else the first.
 * @param {Overview} overview
 * @returns {Finding | undefined}
 */
export function currentFinding({ findings, closed }) {
  const chosen = selected("finding");
  return chosen ? [...findings, ...closed].find(({ id }) => id === chosen) : findings[0];
}

/** @param {Finding} finding */
function subjectOf({ suspect: { link, label }, either_way }) {
  return link && either_way ? `${link.from} ↔ ${link.to}` : label;
}

/** @param {Finding} finding */
const hasRivals = (finding) => finding.alternative_count > (finding.either_way ? 1 : 0);

/** @type {(title: string, tag: string, sentences: string[]) => Content} */
export const sentenceList = (title, tag, sentences) =>
  sentences.length > 0 && [
    h("h4", {}, title),
    h(
      tag,
      {},
      sentences.map((sentence) => h("li", {}, sentence)),
    ),
  ];

/** @param {Finding} finding */
function suspectList(finding) {
  const hidden = finding.alternative_count - finding.alternatives.length;
  return [
    h("h4", {}, "Suspects that the evidence cannot tell apart"),
    h(
      "ul",
      { class: "suspects" },
      [finding.suspect, ...finding.alternatives].map(({ link, scope, label, probability }) =>
        h(
          "li",
          {},
          h(
            "a",
            { class: "name", href: link ? hrefTo(link, LINK) : scope && scopeHref(scope) },
            label,
          ),
          h("span", {}, percent(probability)),
        ),
      ),
      hidden > 0 && h("li", {}, `and ${count(hidden)} more`),
    ),
  ];
}

/** @param {number} time */
const timeOf = (time) => clock(time, Date.now() / 1000 - time > 43200 ? "day" : "second");

/**
 * A button for those who may, and for the rest a command to copy.
 * @param {Finding} finding
 * @param {boolean} mayWrite
 */
function silencing({ id }, mayWrite) {
  const hub = location.href.replace(/\/?(#.*)?$/, "");
  return mayWrite
    ? h("button", { class: "button", type: "button", "data-silence": id }, "Silence it for 1 h")
    : [
        h("h4", {}, "To silence it"),
        h("code", { class: "command" }, `graylink silence ${id} --duration 1h --hub ${hub}`),
      ];
}

/**
 * @param {Finding} finding
 * @param {boolean | undefined} mayWrite  Unknown in a saved page.
 */
function findingDetail(finding, mayWrite) {
  const isOpen = finding.outcome === "open";
  const { scope } = finding.suspect;
  /** @type {(label: string, value: string) => Element} */
  const fact = (label, value) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h(
    "div",
    { class: "detail" },
    h(
      "dl",
      { class: "facts" },
      fact("Cause", titled(finding.cause)),
      fact("Confidence", confidence(finding.confidence)),
      finding.began !== null && fact("Since", timeOf(finding.began)),
      finding.ended !== null && fact("Until", timeOf(finding.ended)),
    ),
    finding.silenced_until !== null &&
      h(
        "p",
        { class: "aside" },
        icon("muted"),
        `Silenced until ${clock(finding.silenced_until, "day")}`,
      ),
    finding.either_way && h("p", { class: "aside" }, "The evidence does not tell the direction."),
    hasRivals(finding) && suspectList(finding),
    sentenceList("Evidence", "ul", finding.evidence),
    isOpen && sentenceList("What to do", "ol", finding.next_steps),
    scope &&
      h(
        "a",
        { class: "button", href: hrefTo({ ...scope, finding: finding.id }, [...SCOPE, ...LINK]) },
        "Show it in the fabric",
      ),
    isOpen &&
      mayWrite !== undefined &&
      finding.silenced_until === null &&
      silencing(finding, mayWrite),
  );
}

/**
 * @param {Finding} finding
 * @param {Content} emblem
 * @param {string} remark
 * @param {Content} detail  Only the open card has it.
 */
function findingCard(finding, emblem, remark, detail) {
  const open = Boolean(detail);
  return h(
    "article",
    { class: `card finding${open ? " open" : ""}${finding.silenced_until ? " silenced" : ""}` },
    h(
      "h3",
      {},
      h(
        "a",
        { href: findingHref(finding.id, finding.suspect.link), "aria-expanded": `${open}` },
        emblem,
        h(
          "span",
          { class: "subject" },
          h("span", { class: "name" }, subjectOf(finding)),
          h("small", {}, remark),
        ),
        h("span", { class: "harm" }, harmOf(finding)),
      ),
    ),
    detail,
  );
}

/** @param {Finding} finding */
function remarkOn(finding) {
  return [
    titled(finding.cause === "undetermined" ? finding.symptom : finding.cause),
    hasRivals(finding) && `1 of ${count(finding.alternative_count + 1)} suspects`,
    finding.silenced_until !== null && "silenced",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @type {(title: string, items: Content[]) => Content} */
const sideList = (title, items) =>
  items.length > 0 && [
    h("h2", {}, title),
    h(
      "ul",
      { class: "card plain" },
      items.map((item) => h("li", {}, item)),
    ),
  ];

const ENDINGS = {
  open: "",
  recovered: "Cleared",
  repaired: "Repaired",
  unmeasured: "Unmeasured, last seen",
};

/**
 * @param {Overview} overview
 * @param {boolean | undefined} mayWrite
 */
export function findingsView(overview, mayWrite) {
  const { findings, suspects, closed, doubts, silences, notes, status, now, summary } = overview;
  const current = currentFinding(overview);
  const detailOf = (/** @type {Finding} */ it) => it === current && findingDetail(it, mayWrite);
  const unlisted = summary.findings - findings.length;
  return [
    h("h2", {}, "Findings"),
    findings.length === 0 &&
      h(
        "p",
        { class: "card calm" },
        status === "healthy"
          ? badge("healthy", "Nothing is at fault")
          : badge("unobserved", "None yet"),
      ),
    findings.map((finding) =>
      findingCard(
        finding,
        h("span", { class: "number" }, `${finding.number}`),
        remarkOn(finding),
        detailOf(finding),
      ),
    ),
    unlisted > 0 &&
      h("p", { class: "aside" }, `graylink status lists the other ${count(unlisted)}.`),
    sideList(
      "Suspect between bursts",
      suspects.map(({ link, reason }) => h("a", { href: link && linkHref(link) }, reason)),
    ),
    sideList(
      "Too weak to blame",
      doubts.map((doubt) => doubt.headline),
    ),
    closed.length > 0 &&
      h(
        "div",
        { class: "cleared" },
        h("h2", {}, "Recently closed"),
        closed.map((finding) => {
          const isUnmeasured = finding.outcome === "unmeasured";
          const ago = finding.ended === null ? "" : ` ${duration(now - finding.ended)} ago`;
          return findingCard(
            finding,
            icon(isUnmeasured ? "unobserved" : "healthy"),
            `#${finding.id} · ${ENDINGS[finding.outcome]}${ago}`,
            detailOf(finding),
          );
        }),
      ),
    sideList(
      "Silences",
      silences.map(({ target, reason, until }) => [
        h("span", { class: "name" }, target),
        ` until ${clock(until, "day")}`,
        reason && `: ${reason}`,
      ]),
    ),
    sideList("Notes", notes),
  ];
}
