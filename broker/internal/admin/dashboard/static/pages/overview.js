// The broker at a glance: its numbers now, and over the last ten minutes.

import { get } from "../api.js";
import { h } from "../dom.js";
import { between, bytes, compact, duration, number, plural } from "../format.js";
import { record } from "../history.js";
import { href } from "../route.js";
import { switches } from "../ui/banners.js";
import { chart } from "../ui/chart.js";
import { connectedWorkers } from "../ui/shell.js";
import { card, heading } from "../ui/widgets.js";
import { submitButton } from "./job-actions.js";
import { classTable } from "./queues.js";
import { fleetTable } from "./workers.js";

/** @import { Overview, Totals } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Point } from "../history.js" */
/** @import { Page } from "../route.js" */
/** @import { Series } from "../ui/chart.js" */

const rows = 6;

/** @type {Page} */
export async function overviewPage(_, overview) {
  const [points, { classes }, { workers }] = await Promise.all([
    record(overview),
    get("classes", { limit: rows }),
    get("workers", { limit: rows }),
  ]);
  const { accepted, rejected } = overview.totals;
  const uptime = duration(Math.round(between(overview.started_at)));
  const summary = `Up for ${uptime} · ${plural(accepted, "job")} accepted · ${number(rejected)} rejected`;
  return () => [
    heading("Overview", summary, switches(overview), submitButton()),
    tiles(overview),
    h("div.charts", {}, charts(points)),
    h(
      "div.halves",
      {},
      card("Longest queues", h("a", { href: href("queues") }, "All queues"), classTable(classes, true)),
      card("Workers", h("a", { href: href("workers") }, "All workers"), fleetTable(workers)),
    ),
  ];
}

/** @type {(label: string, tone: string, value: number, detail: string, target: string) => Child} */
const tile = (label, tone, value, detail, target) =>
  h(
    "a.card.tile",
    { href: target, class: tone },
    h("span", {}, label),
    h("strong", {}, number(value)),
    h("small", {}, detail),
  );

/** @param {Overview} overview */
function tiles(overview) {
  const { queued, running, totals, workers } = overview;
  /** @param {string} state */
  const jobs = (state) => href("jobs", { state });
  const backlog = queued
    ? `oldest ${duration(overview.oldest_seconds)} · ${bytes(overview.queued_bytes)}`
    : "nothing waits";
  const ended = totals.succeeded + totals.failed + totals.cancelled;
  const share = ended ? `${Math.floor((1000 * totals.succeeded) / ended) / 10}% of outcomes` : "no outcomes yet";
  const troubled = ["dead", "quarantined", "draining"].find((state) => workers?.[state]) ?? "idle";
  const fleet = `${number(workers?.busy ?? 0)} busy · ${number(workers?.[troubled] ?? 0)} ${troubled}`;
  return h(
    "div.tiles",
    {},
    tile("Queued", "warn", queued, backlog, jobs("queued")),
    tile("Running", "active", running, `${number(totals.retries)} retried so far`, jobs("running")),
    tile("Succeeded", "good", totals.succeeded, share, jobs("succeeded")),
    tile("Failed", "bad", totals.failed, `${number(totals.cancelled)} cancelled`, jobs("failed")),
    tile("Workers", "plain", connectedWorkers(overview), fleet, href("workers")),
    tile("Reports due", "plain", overview.reports, `${number(overview.parked)} parked`, href("failures")),
  );
}

/** @param {Point[]} points */
function charts(points) {
  const times = points.map(({ sample }) => Date.parse(sample.time));
  /** @type {(label: string, tone: string, value: (point: Point) => number) => Series} */
  const series = (label, tone, value) => ({ label, tone, values: points.map(value) });
  /** @type {(total: keyof Totals) => (point: Point) => number} */
  const rate = (total) => (point) => point.grown(total) / point.seconds;

  const depth = [
    series("Queued", "warn", ({ sample }) => sample.queued),
    series("Running", "active", ({ sample }) => sample.running),
  ];
  const throughput = [
    series("Accepted", "active", rate("accepted")),
    series("Succeeded", "good", rate("succeeded")),
    series("Failed", "bad", rate("failed")),
  ];
  const waiting = [
    series("Oldest queued", "warn", ({ sample }) => sample.oldest_seconds),
    series("Mean until start", "active", ({ grown }) => grown("waited_seconds") / grown("started")),
  ];
  return [
    chart({ title: "Queue depth", unit: "jobs", times, series: depth, format: compact, least: 4 }),
    chart({ title: "Throughput", unit: "jobs a second", times, series: throughput, format: compact, least: 1 }),
    chart({ title: "Waiting time", unit: "", times, series: waiting, format: duration, least: 1 }),
  ];
}
