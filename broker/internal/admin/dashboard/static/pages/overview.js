// The broker at a glance: its numbers now, and over a period.

import { get } from "../api.js";
import { h } from "../dom.js";
import { between, bytes, compact, duration, number, plural } from "../format.js";
import { href } from "../route.js";
import { followTrend, periods } from "../trend.js";
import { switches } from "../ui/banners.js";
import { chart } from "../ui/chart.js";
import { connectedWorkers } from "../ui/shell.js";
import { card, heading } from "../ui/widgets.js";
import { submitButton } from "./job-actions.js";
import { classTable } from "./queues.js";
import { fleetTable } from "./workers.js";

/** @import { Flow, Overview, Trend, TrendPoint } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../route.js" */
/** @import { Series } from "../ui/chart.js" */

const rows = 6;
const periodKey = "evalbroker.period";

/** @type {Page} */
export async function overviewPage(params, overview) {
  const asked = params.get("period") ?? localStorage.getItem(periodKey) ?? "";
  const period = periods.has(asked) ? asked : "1h";
  localStorage.setItem(periodKey, period);
  const [past, { classes }, { workers }] = await Promise.all([
    followTrend(period),
    get("classes", { limit: rows }),
    get("workers", { order: "attention", limit: rows }),
  ]);
  const uptime = duration(Math.round(between(overview.started_at)));
  const summary = `Serving for ${uptime} · ${plural(overview.totals.rejected, "submission")} rejected in that time`;
  const known = Object.values(overview.workers ?? {}).reduce((sum, count) => sum + count, 0);
  const everyone = known > rows ? `All ${number(known)} workers` : "All workers";
  return () => [
    heading("Overview", summary, switches(overview), submitButton()),
    tiles(overview, period, past.trend),
    periodTabs(period),
    past.problem && h("p.error", { role: "alert" }, `The totals and charts cannot be read. ${past.problem}`),
    past.trend?.forgotten &&
      h("p.muted", {}, `Some jobs of this period may be missing: the history has reached ${past.trend.forgotten}.`),
    past.trend && h("div.charts", {}, charts(past.trend)),
    h(
      "div.halves",
      {},
      card("Longest queues", h("a", { href: href("queues") }, "All queues"), classTable(classes, true)),
      card("Workers", h("a", { href: href("workers") }, everyone), fleetTable(workers)),
    ),
  ];
}

/** @param {string} current */
function periodTabs(current) {
  const tabs = [...periods].map(([period, name]) =>
    h("a", { href: href("overview", { period }), "aria-current": period === current && "true" }, `Last ${name}`),
  );
  return h("nav.tabs", { "aria-label": "Period" }, tabs);
}

/** @type {(label: string, tone: string, value: number | undefined, details: Child[], target: string) => Child} */
const tile = (label, tone, value, details, target) =>
  h(
    "a.card.tile",
    { href: target, class: tone },
    h("span", {}, label),
    h("strong", {}, value === undefined ? "–" : number(value)),
    details.filter(Boolean).map((detail) => h("small", {}, detail)),
  );

/** @type {(overview: Overview, period: string, trend?: Trend) => Child} */
function tiles(overview, period, trend) {
  const { queued, running, oldest_seconds: oldest, workers, reports, parked } = overview;
  const wait = oldest ? `longest wait ${duration(oldest)}` : "none is due yet";
  const backlog = queued ? [wait, bytes(overview.queued_bytes)] : ["nothing waits"];
  const others = ["dead", "quarantined", "away", "draining"].filter((state) => workers?.[state]);
  const fleet = ["busy", ...(others.length ? others : ["idle"])].map(
    (state) => `${number(workers?.[state] ?? 0)} ${state}`,
  );

  const { succeeded = 0, failed = 0, cancelled = 0 } = trend?.total ?? {};
  const ended = succeeded + failed + cancelled;
  const during = `last ${periods.get(period)}`;
  const share = ended && `${Math.floor((1000 * succeeded) / ended) / 10}% of outcomes`;
  const alsoCancelled = cancelled && `and ${number(cancelled)} cancelled`;
  /** @param {string} state */
  const past = (state) => href("jobs", { state, since: trend?.since });
  const stopped = parked ? `and ${number(parked)} parked` : "none is parked";
  const delivery = overview.report_error ? "bad" : "plain";
  return h(
    "div.tiles",
    {},
    tile("Queued", "warn", queued, backlog, href("jobs", { state: "queued" })),
    tile("Running", "active", running, ["now"], href("jobs", { state: "running" })),
    tile("Succeeded", "good", trend && succeeded, [during, share], past("succeeded")),
    tile("Failed", "bad", trend && failed, [during, alsoCancelled], past("failed")),
    tile("Workers", "plain", connectedWorkers(overview), fleet, href("workers")),
    tile("Reports due", delivery, reports, [stopped], href("failures", { reports: "all" })),
  );
}

/** @param {Trend} trend */
function charts({ period: length, since, points, total }) {
  const times = points.map(({ time }) => Date.parse(time));
  const step = between(since, points[0]?.time);
  /** @type {(label: string, tone: string, value: (point: TrendPoint, index: number) => number) => Series} */
  const series = (label, tone, value) => ({ label, tone, values: points.map(value) });
  /**
   * The last step has only just begun, so it is taken together with the one before.
   * @type {(name: keyof Flow, index: number) => number}
   */
  const flow = (name, index) =>
    points.slice(index === points.length - 1 ? -2 : index, index + 1).reduce((sum, point) => sum + point.flow[name], 0);
  const lastTwo = between(points.at(-3)?.time ?? since, points.at(-1)?.time);
  /** @type {(name: keyof Flow) => (point: TrendPoint, index: number) => number} */
  const rate = (name) => (_, index) => (60 * flow(name, index)) / (index === points.length - 1 ? lastTwo : step);

  const depth = [
    series("Queued", "warn", (point) => point.queued),
    series("Running", "active", (point) => point.running),
  ];
  const throughput = [
    series("Accepted", "active", rate("accepted")),
    series("Succeeded", "good", rate("succeeded")),
    series("Failed", "bad", rate("failed")),
  ];
  const waiting = [
    series("Longest wait", "warn", (point) => point.oldest_seconds),
    series("Mean until start", "active", (_, index) => flow("waited_seconds", index) / flow("started", index)),
  ];
  const sampled = `jobs, every ${duration(step)}`;
  const mean = total.started ? `${duration(total.waited_seconds / total.started)} on average` : "";
  return [
    chart({ length, title: "Queue depth", unit: sampled, times, series: depth, format: compact, least: 4 }),
    chart({ length, title: "Throughput", unit: "jobs a minute", times, series: throughput, format: compact, least: 2 }),
    chart({ length, title: "Waiting time", unit: mean, times, series: waiting, format: duration, least: 1 }),
  ];
}
