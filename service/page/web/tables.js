// The cables of the part of the fabric on show, the unobserved links and the agents.

import { hrefTo, linkHref, scopeHref } from "./address.js";
import { h } from "./dom.js";
import { addedDelay, byteSize, count, duration, percent, titled } from "./format.js";
import { badge, emptyState } from "./icons.js";

/**
 * @param {string[]} titles
 * @param {number} figuresFrom  The first column that holds figures.
 * @param {Content[][]} rows
 */
export function table(titles, figuresFrom, rows) {
  /** @param {number} column */
  const classOf = (column) => column >= figuresFrom && "figure";
  return h(
    "div",
    { class: "rows" },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          titles.map((title, i) => h("th", { scope: "col", class: classOf(i) }, title)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) =>
          h(
            "tr",
            {},
            row.map((cell, i) => h("td", { class: classOf(i) }, cell)),
          ),
        ),
      ),
    ),
  );
}

/** @param {Cable} cable */
const linkName = ({ link }) =>
  h("a", { class: "name", href: linkHref(link) }, `${link.from} → ${link.to}`);

/** @param {Cable} cable */
function portNames({ out, back }) {
  if (out.port && back.port) return h("small", {}, `ports ${out.port} → ${back.port}`);
  return h("small", {}, out.port ? `from port ${out.port}` : back.port && `into port ${back.port}`);
}

/**
 * @param {Paged<unknown>} page
 * @param {string} name  The parameter that holds its offset.
 */
export function pager({ total, offset, size, rows }, name) {
  /** @type {(title: string, to: number) => Element} */
  const step = (title, to) =>
    h(
      "a",
      {
        class: "button",
        href: to >= 0 && to < total && hrefTo({ [name]: to > 0 ? `${to}` : undefined }),
      },
      title,
    );
  return (
    total > size &&
    h(
      "nav",
      { class: "caption spread", "aria-label": "Pages" },
      h("span", {}, `${count(offset + 1)} to ${count(offset + rows.length)} of ${count(total)}`),
      h("span", {}, step("Previous", offset - size), step("Next", offset + size)),
    )
  );
}

/** @param {Scene} scene */
export function cablesView({ kind, title, cables }) {
  const order = ["healthy", "unobserved", "affected", "possible", "faulty"];
  /** @type {(out: string, back: string) => Content} */
  const bothWays = (out, back) => [out, h("small", {}, back)];
  const rows = cables.map((cable) => {
    const { out, back } = cable;
    const inward = order.indexOf(back.state) > order.indexOf(out.state);
    const state = inward ? back.state : out.state;
    return [
      [linkName(cable), portNames(cable)],
      [badge(state), inward && h("small", {}, "on the way back")],
      bothWays(addedDelay(out.delay_us), `← ${addedDelay(back.delay_us)}`),
      bothWays(percent(out.loss_rate), `← ${percent(back.loss_rate)}`),
    ];
  });
  return [
    h(
      "header",
      {},
      h(
        "h2",
        {},
        kind === "fabric" || kind === "group" ? "Worst cables" : "Cables",
        title && [" of ", h("span", { class: "name" }, title)],
      ),
    ),
    rows.length > 0
      ? table(["Link", "State", "Added delay", "Loss"], 2, rows)
      : emptyState("No cable is known."),
  ];
}

/**
 * @param {Paged<Cable>} page
 * @param {boolean} filtered
 */
export function unobservedView(page, filtered) {
  if (page.total === 0) {
    return emptyState(filtered ? "No unobserved link matches." : "No known link is unobserved.");
  }
  return [
    h(
      "p",
      { class: "caption lead" },
      "These are not known to be healthy. Each carried under 170 packets, or flows whose loss or " +
        "delay no finding explains, or had a fault and has not been measured since.",
    ),
    table(
      ["Link", "The way back"],
      2,
      page.rows.map((cable) => [[linkName(cable), portNames(cable)], badge(cable.back.state)]),
    ),
    pager(page, "unobserved"),
  ];
}

/**
 * @param {Paged<Agent>} page
 * @param {boolean} filtered
 */
export function agentsView(page, filtered) {
  if (page.total === 0) {
    return emptyState(
      filtered
        ? "No agent matches."
        : [
            "No agent has reported. On each host, run ",
            h("code", {}, "graylink agent --hub URL"),
            ".",
          ],
    );
  }
  const states = /** @type {const} */ ({
    reporting: "healthy",
    troubled: "possible",
    silent: "faulty",
  });
  return [
    table(
      ["Host", "State", "NICs", "CPU", "Memory", "Version"],
      2,
      page.rows.map((agent) => [
        [
          h(
            "a",
            { class: "name", href: agent.nics > 0 && scopeHref({ host: agent.host }) },
            agent.host,
          ),
          agent.problems.map((problem) => h("small", {}, problem)),
        ],
        [
          badge(states[agent.state], titled(agent.state)),
          agent.state === "silent" && h("small", {}, `for ${duration(agent.quiet_s)}`),
          Boolean(agent.spooled_bytes) &&
            h("small", {}, `${byteSize(agent.spooled_bytes)} spooled`),
        ],
        count(agent.nics),
        percent(agent.cpu_ratio),
        byteSize(agent.resident_bytes),
        agent.version,
      ]),
    ),
    pager(page, "agents"),
  ];
}
