// The verdict in one sentence, and the fabric in a few figures.

import { h } from "./dom.js";
import { UNKNOWN, count, countOf, microseconds, titled } from "./format.js";
import { icon } from "./icons.js";

/**
 * @param {Overview} overview
 * @returns {[string, string]}  The sentence, and one that qualifies it.
 */
function verdictSentences({ status, reason, groups, summary, findings }) {
  const [group] = groups;
  if (group && !findings[0]?.silenced_until)
    return [group, `There are ${countOf(summary.findings, "finding")} in all.`];
  const [first] = findings;
  if (first?.silenced_until) {
    return [`${summary.findings > 1 ? "Every" : "The one"} finding is silenced.`, first.headline];
  }
  if (first) {
    const others = summary.findings - 1;
    return [first.headline, others > 0 ? `And ${countOf(others, "other finding")}.` : ""];
  }
  if (status === "unknown") {
    return [
      `${reason.charAt(0).toUpperCase()}${reason.slice(1)}.`,
      summary.flows > 0 ? "Measure for longer, or from more hosts." : "No flow has been measured.",
    ];
  }
  const least = summary.least_delay_us;
  const delay = least === null ? "" : ` or a delay of ${microseconds(least)} or more`;
  const unjudged =
    summary.unobserved > 0 ? `${countOf(summary.unobserved, "link")} cannot be judged. ` : "";
  const capacity =
    summary.least_rate_loss === null
      ? "Capacity was not measured."
      : `A cable that lost ${Math.ceil(100 * summary.least_rate_loss)}% of its rate would show.`;
  return [
    `None of the ${countOf(summary.links - summary.unobserved, "observed link")} shows loss${delay}.`,
    unjudged + capacity,
  ];
}

/** @type {(label: string, value: string, remark?: Content) => Element} */
const statistic = (label, value, remark) =>
  h("div", {}, h("dt", {}, label), h("dd", {}, value, remark && h("small", {}, remark)));

/**
 * @param {Overview} overview
 * @param {boolean} live
 */
export function summaryView(overview, live) {
  const { status, summary } = overview;
  const state = /** @type {const} */ ({
    healthy: "healthy",
    degraded: overview.findings[0]?.silenced_until ? "possible" : "faulty",
    unknown: "unobserved",
  })[status];
  const [sentence, remark] = verdictSentences(overview);
  const reporting = summary.agents - summary.silent_agents;
  return h(
    "div",
    { class: `verdict ${state}` },
    h(
      "div",
      { class: "statement" },
      h("div", { class: "emblem" }, icon(state)),
      h(
        "div",
        {},
        h(
          "p",
          { class: "status", role: "status" },
          titled(status),
          summary.findings > 0 && ` · ${countOf(summary.findings, "finding")}`,
        ),
        h("h1", {}, sentence),
        remark && h("p", { class: "remark" }, remark),
      ),
    ),
    h(
      "dl",
      { class: "statistics" },
      statistic("NICs", count(summary.nics)),
      statistic("Switches", count(summary.switches)),
      statistic(
        "Links observed",
        count(summary.links - summary.unobserved),
        `of ${count(summary.links)}`,
      ),
      statistic("Flows", count(summary.flows)),
      statistic("Normal round trip", microseconds(summary.typical_rtt_us)),
      live
        ? statistic(
            "Agents reporting",
            summary.agents > 0 ? count(reporting) : UNKNOWN,
            summary.agents > 0 && `of ${count(summary.agents)}`,
          )
        : statistic("Packets", count(summary.packets)),
    ),
  );
}
