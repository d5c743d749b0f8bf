// A job's life as bars on one time scale: its attempts, and the waits before and between them.

import { h } from "../dom.js";
import { between, bytes, duration, gist, plural, timeOfDay } from "../format.js";
import { badge, chips, muted, toneOf, workerLink } from "./widgets.js";

/** @import { Attempt, Job } from "../bodies.js" */
/** @import { Child } from "../dom.js" */

/** @typedef {{from: string, to?: string, attempt?: Attempt}} Span a wait has no attempt; one that goes on has no end */

/** @param {Job} job */
function spansOf(job) {
  /** @type {Span[]} */
  const spans = [];
  /** @type {string | undefined} */
  let from = job.submitted_at;
  for (const attempt of job.attempts ?? []) {
    if (from) spans.push({ from, to: attempt.started_at });
    spans.push({ from: attempt.started_at, to: attempt.ended_at, attempt });
    from = attempt.ended_at;
  }
  const endedWaiting = from && job.finished_at && between(from, job.finished_at) > 0;
  if (from && (job.state === "queued" || endedWaiting || spans.length === 0)) spans.push({ from, to: job.finished_at });
  return spans;
}

/** @param {Job} job */
export function timeline(job) {
  const whole = Math.max(0.001, between(job.submitted_at, job.finished_at));
  const items = spansOf(job).map(({ from, to, attempt }) => {
    const seconds = between(from, to);
    const width = Math.min(100, Math.max(1, (100 * seconds) / whole));
    const x = Math.min(100 - width, (100 * between(job.submitted_at, from)) / whole);
    const bar = h("rect", { x: `${x}%`, width: `${width}%`, height: "100%", rx: 3 });
    return h(
      "li",
      {},
      h("time", { datetime: from }, timeOfDay(from)),
      h("div.what", {}, attempt ? [badge(attempt.status), workerLink(attempt.worker)] : muted("in the queue")),
      h("svg.meter", { class: attempt ? toneOf(attempt.status) : "plain", "aria-hidden": "true" }, bar),
      h("span.took", {}, duration(seconds)),
      attempt && remarks(attempt),
    );
  });
  const omitted = (job.attempts?.[0]?.number ?? 1) - 1;
  const hint = `The broker has dropped the record of ${plural(omitted, "attempt")}, whose time shows as time in the queue.`;
  return [omitted > 0 && h("p.hint", {}, hint), h("ol.timeline", {}, items)];
}

/** @param {Attempt} attempt */
function figures({ limit, signal, exit_code: code, cpu_seconds: cpu = 0, peak_memory: memory, address }) {
  const exit = signal ? `signal ${signal}` : code !== undefined && `exit code ${code}`;
  const parts = [
    limit && (limit === "timeout" ? "ended by its timeout" : `ended by its ${limit} limit`),
    exit,
    exit && `CPU time ${duration(cpu)}`,
    memory && `peak memory ${bytes(memory)}`,
    address && `worker at ${address}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Attempt} attempt */
function remarks(attempt) {
  const { status, counted, message, units = {} } = attempt;
  const excused = !counted && ["internal_error", "lost", "returned"].includes(status);
  const parts = [
    figures(attempt) && h("p", {}, figures(attempt)),
    message && h("p", { title: message }, gist(message)),
    excused && h("p", {}, "This attempt does not count against the job."),
    chips(Object.entries(units).map(([name, given]) => `${name}=${given.join(",")}`)),
  ];
  return parts.some(Boolean) && h("div.remarks", {}, parts);
}
