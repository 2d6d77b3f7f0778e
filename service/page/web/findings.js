// The findings, of which one is open with its evidence and next steps.

import { findingHref, linkHref, scopeHref, selected } from "./address.js";
import { h } from "./dom.js";
import { clock, confidence, count, duration, harmOf, percent, titled } from "./format.js";
import { badge, icon } from "./icons.js";

/**
 * The one that was chosen, or else the first.
 * @param {Overview} overview
 * @returns {Finding | undefined}
 */
export function currentFinding({ findings, closed }) {
  return [...findings, ...closed].find(({ id }) => id === selected("finding")) ?? findings[0];
}

/** @param {Finding} finding */
function subjectOf({ suspect: { link, label }, either_way }) {
  return link && either_way ? `${link.from} ↔ ${link.to}` : label;
}

/** @param {Finding} finding */
const hasRivals = (finding) => finding.alternative_count > (finding.either_way ? 1 : 0);

/** @type {(title: string, tag: string, sentences: string[]) => Content} */
const sentenceList = (title, tag, sentences) =>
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
          h("a", { class: "name", href: link ? linkHref(link) : scope && scopeHref(scope) }, label),
          h("span", {}, percent(probability)),
        ),
      ),
      hidden > 0 && h("li", {}, `and ${count(hidden)} more`),
    ),
  ];
}

/** @param {number} time */
const timeOf = (time) => clock(time, Date.now() / 1000 - time > 43200 ? "day" : "second");

/** @param {Finding} finding */
function findingDetail(finding) {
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
    sentenceList("What to do", "ol", finding.next_steps),
    scope && h("a", { class: "button", href: scopeHref(scope) }, "Show it in the fabric"),
  );
}

/**
 * @param {Finding} finding
 * @param {Content} emblem
 * @param {string} remark
 * @param {boolean} open
 */
function findingCard(finding, emblem, remark, open) {
  return h(
    "article",
    { class: `card finding${open ? " open" : ""}` },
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
    open && findingDetail(finding),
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

/** @param {Overview} overview */
export function findingsView(overview) {
  const { findings, closed, doubts, silences, notes, status, now, summary } = overview;
  const current = currentFinding(overview);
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
    findings.map((finding, i) =>
      findingCard(
        finding,
        h("span", { class: "number" }, `${i + 1}`),
        remarkOn(finding),
        finding === current,
      ),
    ),
    unlisted > 0 &&
      h("p", { class: "aside" }, `graylink status lists the other ${count(unlisted)}.`),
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
            (isUnmeasured ? "Unmeasured, last seen" : "Cleared") + ago,
            finding === current,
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
