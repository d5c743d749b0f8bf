// One batch: its progress, failures, running times, pipeline and jobs.

import { get, getAtLength, messageOf, queryString } from "../api.js";
import { h } from "../dom.js";
import { between, duration, number, plural } from "../format.js";
import { redraw } from "../route.js";
import { icon } from "../ui/icons.js";
import { cursorOf, pager, pageSize, table } from "../ui/table.js";
import {
  badge,
  button,
  card,
  empty,
  heading,
  jobLink,
  messageNote,
  muted,
  note,
  stateTabs,
  when,
} from "../ui/widgets.js";
import { pipeline } from "./batch-graph.js";
import { finishedJobs, progress, timing } from "./batches.js";
import { cancelAll, retryAll } from "./job-actions.js";

/** @import { Job } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../route.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { Batch, State } from "./batches.js" */

/** @typedef {{state: string, message: string, jobs: number, examples: string[]}} FailureGroup */
/** @typedef {Record<"jobs" | "min" | "median" | "p95" | "max", number> & {bins: number[]}} Spread */
/** @typedef {{failures: FailureGroup[], other_failures: number, running_times: Spread}} Summary */

/** @type {State[]} */
const states = ["queued", "running", "succeeded", "failed", "cancelled"];

/**
 * @typedef {object} Answer
 * @property {string} name of its batch
 * @property {AbortController} stop
 * @property {string} [counts] the batch's, when it was asked for
 * @property {number} notBefore the time from which it may be asked for again
 * @property {any} [body]
 * @property {string} [error]
 */

/** @type {Map<string, Answer>} by route */
const answers = new Map();

/**
 * Keeps an answer for which the broker reads a whole batch. It is asked for again only when the
 * counts have changed, and so seldom that the broker spends a tenth of its time on it at most.
 * @type {(route: string, batch: Batch, limit?: number) => Answer}
 */
function latest(route, batch, limit) {
  const { name } = batch;
  const known = answers.get(route);
  if (known?.name !== name) known?.stop.abort();
  const answer = known?.name === name ? known : { name, stop: new AbortController(), notBefore: 0 };
  answers.set(route, answer);
  const counts = JSON.stringify([states.map((state) => batch[state]), batch.forgotten, batch.finished_at]);
  const start = performance.now();
  if ((answer.counts === counts && !answer.error) || start < answer.notBefore) return answer;
  Object.assign(answer, { counts, notBefore: Infinity });
  getAtLength(`batches/-/${route}`, { name, limit }, answer.stop.signal)
    .then((body) => Object.assign(answer, { body, error: undefined }))
    .catch((error) => (answer.error = messageOf(error)))
    .finally(() => {
      answer.notBefore = start + 10 * (performance.now() - start);
      redraw();
    });
  return answer;
}

/** @type {Page} */
export async function batchPage(params) {
  const name = params.get("name") ?? "";
  const state = params.get("state") ?? undefined;
  const batch = /** @type {Batch} */ (await get("batches/-", { name }));
  const summary = latest("summary", batch);
  const graph = latest("graph", batch, 1000);
  const { jobs, next } = await get("jobs", { batch: name, state, limit: pageSize, cursor: cursorOf(params) });
  const counts = Object.fromEntries(states.map((each) => [each, batch[each]]));
  return () => [
    heading(name, ["Submitted ", when(batch.submitted_at)], actions(batch)),
    card(
      "Progress",
      muted(
        [`${number(finishedJobs(batch))} of ${number(batch.total)} finished`, timing(batch)].filter(Boolean).join(", "),
      ),
      progress(batch),
      batch.forgotten > 0 &&
        h(
          "p.hint",
          {},
          `The history has forgotten ${plural(batch.forgotten, "job")}, which only these counts include.`,
        ),
    ),
    h("div.halves", {}, summarized("Failures", summary, failures), summarized("Running times", summary, runningTimes)),
    graph.error ? card("Pipeline", null, empty(graph.error)) : graph.body && pipeline(graph.body),
    stateTabs("batch", { name, state }, states, counts),
    h(
      "section.card",
      { "aria-label": "Jobs" },
      table(jobColumns, jobs, (job) => job.id, "No job is listed here."),
      pager(next),
    ),
  ];
}

/** @param {Batch} batch */
function actions({ name, queued, running, failed, cancelled }) {
  /** @type {(label: string, format: string) => Child} */
  const download = (label, format) =>
    h(
      "a.button",
      { href: `api/v1/results${queryString({ batch: name, format })}`, download: true },
      icon("download"),
      label,
    );
  return [
    queued + running > 0 &&
      button("Cancel the rest", () => cancelAll({ batch: name }), { kind: "danger", icon: "cancel" }),
    failed + cancelled > 0 && button("Retry the unsuccessful", () => retryAll({ batch: name }), { icon: "retry" }),
    download("Results as CSV", "csv"),
    download("JSON Lines", "jsonl"),
  ];
}

/** @type {(title: string, answer: Answer, view: (summary: Summary) => Child) => Child} */
const summarized = (title, { body, error }, view) =>
  card(title, null, body && !error ? view(body) : empty(error ?? "Reading the history…"));

/** @param {Summary} summary */
function failures({ failures, other_failures }) {
  if (failures.length === 0) return empty("The history has no failed or cancelled job of this batch.");
  const groups = failures.map(({ state, message, jobs, examples }) =>
    h(
      "li",
      { key: `${state} ${message}` },
      h("div", {}, h("strong", {}, plural(jobs, "job")), badge(state)),
      h("p.mono", {}, message || muted("No message")),
      h(
        "div",
        {},
        examples.map(jobLink),
        jobs > examples.length && muted(`and ${number(jobs - examples.length)} more`),
      ),
    ),
  );
  const others = other_failures > 0 && h("li", {}, muted(`${plural(other_failures, "job")} with other messages`));
  return h("ul.groups.scroll", {}, groups, others);
}

/** @param {Summary} summary */
function runningTimes({ running_times: { jobs, min, median, p95, max, bins } }) {
  if (jobs === 0) return empty("The history has no job of this batch that ran to its end.");
  const figures = Object.entries({ Shortest: min, Median: median, "95th percentile": p95, Longest: max });
  const [top, step] = [Math.max(...bins), (max - min) / bins.length];
  const bars = bins.map((count, i) =>
    h(
      "div",
      { title: `${plural(count, "job")} from ${duration(min + i * step)} to ${duration(min + (i + 1) * step)}` },
      h(
        "svg",
        {},
        count > 0 && h("rect", { y: `${100 - Math.max(2, (100 * count) / top)}%`, width: "100%", height: "100%" }),
      ),
    ),
  );
  return h(
    "figure.spread.active",
    {},
    h(
      "dl.legend",
      {},
      figures.map(([label, seconds]) => h("div", {}, h("dt", {}, label), h("dd", {}, duration(seconds)))),
    ),
    h("div.bins", { "aria-hidden": "true" }, bars),
    h("div.axis", { "aria-hidden": "true" }, h("span", {}, duration(min)), h("span", {}, duration(max))),
    h("figcaption.hint", {}, `The last attempts of ${plural(jobs, "job")}. The tallest bar is ${plural(top, "job")}.`),
  );
}

/** @type {Column<Job>[]} */
const jobColumns = [
  { label: "Job", cell: (job) => [jobLink(job.id), note(job.waiting?.reason), messageNote(job.message)] },
  { label: "State", kind: "s", cell: (job) => badge(job.state) },
  { label: "Ran for", kind: "number xs", cell: runningTime },
];

/** @param {Job} job */
function runningTime({ attempts }) {
  const last = attempts?.at(-1);
  return last && duration(between(last.started_at, last.ended_at));
}
