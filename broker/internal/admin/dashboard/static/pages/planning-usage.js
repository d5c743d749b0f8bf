// The usage of a period: its totals, its demand over time, and a row for each group.

import { h } from "../dom.js";
import { compact, dateAndTime, duration, number, plural } from "../format.js";
import { chart } from "../ui/chart.js";
import { table } from "../ui/table.js";
import { clipped, empty, meter, muted } from "../ui/widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Column } from "../ui/table.js" */

/** @typedef {Record<"jobs" | "median_seconds" | "p95_seconds" | "max_seconds", number>} Waits */

/**
 * @typedef {Record<"jobs" | "succeeded" | "failed" | "cancelled" | "attempts" | "slot_seconds" | "cpu_seconds" |
 *   "cpu_attempts" | "peak_demand", number> & {name: string, waits: Waits, peak_at?: string}} UsageRow
 */

/**
 * @typedef {object} Usage
 * @property {UsageRow} total
 * @property {string} by
 * @property {UsageRow[]} groups
 * @property {{time: string, demand: number, running: number}[]} demand
 * @property {number} step_seconds
 * @property {string[]} notes
 */

const shownGroups = 100;

/** @type {(waits: Waits, figure: keyof Waits) => string} */
export const waited = (waits, figure) => (waits.jobs ? duration(waits[figure]) : "–");

/** @param {string[]} notes */
export const hints = (notes) => notes.map((text) => h("p.hint", {}, text));

/** @param {UsageRow} row */
const cpuTime = (row) => (row.cpu_attempts ? duration(row.cpu_seconds) : "–");

/** @type {(label: string, tone: string, value: string, detail: string) => Child} */
const figure = (label, tone, value, detail) =>
  h("div.card.tile", { class: tone }, h("span", {}, label), h("strong", {}, value), h("small", {}, detail));

/** @param {Usage} usage */
export function usageSummary(usage) {
  const { total } = usage;
  if (total.jobs === 0) return h("section.card", {}, empty("The history has no job that finished in this period."));
  const { waits } = total;
  return [
    h(
      "div.tiles",
      {},
      figure(
        "Jobs",
        "good",
        number(total.jobs),
        `${number(total.failed)} failed · ${number(total.cancelled)} cancelled`,
      ),
      figure("Median wait", "warn", waited(waits, "median_seconds"), `of ${plural(waits.jobs, "job")} that started`),
      figure("95th percentile", "warn", waited(waits, "p95_seconds"), `longest ${waited(waits, "max_seconds")}`),
      figure("Slot time", "active", duration(total.slot_seconds), `in ${plural(total.attempts, "attempt")}`),
      figure("CPU time", "active", cpuTime(total), `measured in ${number(total.cpu_attempts)} of them`),
      figure("Peak demand", "plain", number(total.peak_demand), total.peak_at ? dateAndTime(total.peak_at) : ""),
    ),
    usage.demand.length > 1 && demandChart(usage),
  ];
}

/** @param {Usage} usage */
function demandChart({ demand, step_seconds }) {
  const series = [
    { label: "Running or waiting", tone: "warn", values: demand.map((point) => point.demand) },
    { label: "Running", tone: "active", values: demand.map((point) => point.running) },
  ];
  const times = demand.map((point) => Date.parse(point.time));
  const unit = `the most jobs at once in each ${duration(step_seconds)}`;
  return chart({ title: "Demand", unit, times, series, format: compact, least: 4, past: true });
}

/** @param {Usage} usage */
export function usageGroups({ by, groups, total, notes }) {
  /** @type {Column<UsageRow>[]} */
  const columns = [
    {
      label: by.charAt(0).toUpperCase() + by.slice(1),
      cell: ({ name }) => (name ? clipped(name) : muted(by === "class" ? "any worker" : `no ${by}`)),
    },
    { label: "Jobs", kind: "number xs", cell: (row) => number(row.jobs) },
    { label: "Failed", kind: "number xs", cell: (row) => number(row.failed) },
    { label: "Median wait", kind: "number s", cell: (row) => waited(row.waits, "median_seconds") },
    { label: "95th percentile", kind: "number s", cell: (row) => waited(row.waits, "p95_seconds") },
    {
      label: "Slot time",
      kind: "number sixth",
      cell: (row) =>
        h(
          "div.gauge",
          {},
          meter(row.slot_seconds, total.slot_seconds, "active"),
          h("span", {}, duration(row.slot_seconds)),
        ),
    },
    { label: "CPU time", kind: "number xs", cell: cpuTime },
    { label: "Peak demand", kind: "number s", cell: (row) => number(row.peak_demand) },
  ];
  const more = groups.length - shownGroups;
  const rest = more > 0 ? [`${number(more)} more took less slot time. The command evalbroker usage lists them.`] : [];
  return h(
    "section.card.noted",
    { "aria-label": "Usage" },
    table(columns, groups.slice(0, shownGroups), (row) => row.name, "No jobs."),
    hints([...rest, ...notes]),
  );
}
