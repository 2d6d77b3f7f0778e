// The fleet's failed RDMA calls, and the versions that each one hits.

import { h } from "./dom.js";
import { count, countOf, printable } from "./format.js";
import { badge } from "./icons.js";
import { table } from "./tables.js";

const FAILURES_SHOWN = 8;

/** @param {Drivers["failures"][number]["versions"][number]} it */
const versionLine = (it) =>
  h(
    "small",
    {},
    printable(
      `${it.component} ${it.version}: ${count(it.hosts_hit)} of ${countOf(it.hosts, "host")}`,
    ),
    it.jobs > 0 && `, ${count(it.jobs_hit)} of ${countOf(it.jobs, "job")}`,
  );

/** @param {Drivers} drivers */
export const driversView = ({ failures }) => [
  h("header", {}, h("h2", {}, "Failed RDMA calls")),
  table(
    ["Failure", "Versions hit"],
    2,
    failures
      .slice(0, FAILURES_SHOWN)
      .map((it) => [
        [
          printable(
            `${it.headline}: ${countOf(it.count, "time")} on ${countOf(it.hosts, "host")} `,
          ),
          it.stands_out && badge("faulty", "One version stands out"),
          h("small", {}, printable(it.stands_out ?? it.cause)),
        ],
        it.versions.map(versionLine),
      ]),
  ),
  failures.length > FAILURES_SHOWN &&
    h("p", { class: "caption" }, `graylink status --drivers lists all ${count(failures.length)}.`),
];
