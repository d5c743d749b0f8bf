// The list of jobs, with its filters.

import { get, messageOf, statusOf } from "../api.js";
import { h } from "../dom.js";
import { between, dateAndTime, duration } from "../format.js";
import { mayOpen } from "../roles.js";
import { href, narrow } from "../route.js";
import { field, submitted, valuesOf } from "../ui/dialog.js";
import { cursorOf, emptyPage, pager, pageSize, table } from "../ui/table.js";
import {
  badge,
  button,
  classLink,
  heading,
  jobLink,
  messageNote,
  note,
  stateTabs,
  tenantLink,
  when,
  workerLink,
} from "../ui/widgets.js";
import { cancel, cancelAll, isLive, retry, retryAll, submitButton } from "./job-actions.js";

/** @import { Filter, Job } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../route.js" */
/** @import { Field } from "../ui/dialog.js" */
/** @import { Column } from "../ui/table.js" */

const states = ["queued", "running", "succeeded", "failed", "cancelled"];

/** @type {Field[]} */
const filters = [
  { name: "id", label: "ID", placeholder: "student_*" },
  { name: "batch", label: "Batch" },
  { name: "tenant", label: "Tenant" },
  { name: "class", label: "Class" },
  { name: "worker", label: "Worker" },
  { name: "header", label: "Header", placeholder: "env=c" },
  { name: "ended_by", label: "Ended by", choices: ["timeout", "memory", "cpu", "processes", "disk"] },
  { name: "exit_code", label: "Exit code", type: "number" },
  { name: "signal", label: "Signal", type: "number" },
];

/** @type {Column<Job>} */
export const actionColumn = {
  label: "Action",
  kind: "action",
  cell: (job) =>
    isLive(job.state)
      ? button("Cancel", () => cancel(job), { kind: "small", of: job.id })
      : button("Retry", () => retry(job), { kind: "small", of: job.id }),
};

/** @type {Column<Job>[]} */
const columns = [
  {
    label: "Job",
    kind: "quarter",
    cell: (job) => [jobLink(job.id), note(job.waiting?.reason), messageNote(job.message)],
  },
  { label: "State", kind: "s", cell: (job) => badge(job.state) },
  { label: "Class", kind: "sixth", cell: (job) => classLink(job.class) },
  { label: "Tenant", cell: (job) => job.tenant && tenantLink(job.tenant) },
  { label: "Worker", cell: (job) => workerLink(job.worker) },
  { label: "Submitted", kind: "number s", cell: (job) => when(job.submitted_at) },
  { label: "Ran for", kind: "number xs", cell: runningTime },
  actionColumn,
];

/** @param {Job} job */
function runningTime({ attempts }) {
  const last = attempts?.at(-1);
  return last && duration(between(last.started_at, last.ended_at));
}

/** @typedef {Record<string, string | undefined>} Terms the parts of a filter, as the address has them */

/** @type {Page} */
export async function jobsPage(params, overview) {
  const counts = mayOpen("overview") ? { queued: overview.queued, running: overview.running } : null;
  const names = ["state", "since", ...filters.map(({ name }) => name)];
  const query = Object.fromEntries(names.map((name) => [name, params.get(name) || undefined]));
  const live = isLive(query.state ?? "");
  const order = query.state && !live ? "outcome" : undefined;
  const { jobs, next, refusal } = await get("jobs", {
    ...query,
    order,
    limit: pageSize,
    cursor: cursorOf(params),
  }).catch((error) => (statusOf(error) === 400 ? { refusal: messageOf(error) } : Promise.reject(error)));

  /** @param {(filter: Filter) => void} action gets the filter as it is typed, though Enter was not pressed */
  const onMatches = (action) => () => {
    const form = /** @type {HTMLFormElement} */ (document.querySelector("form.filters"));
    action(asFilter(apply(query, valuesOf(form))));
  };
  const filtered = names.some((name) => name !== "state" && query[name]);
  return () => [
    heading(
      "Jobs",
      [
        live ? "The oldest first" : order ? "The latest to end first" : "The newest first",
        query.since && ` · since ${dateAndTime(query.since)}`,
      ],
      (live || !query.state) &&
        button("Cancel all that match", onMatches(cancelAll), { kind: "danger", icon: "cancel" }),
      !live && button("Retry all that match", onMatches(retryAll), { icon: "retry" }),
      submitButton(),
    ),
    stateTabs("jobs", query, states, filtered ? null : counts),
    h(
      "section.card",
      { "aria-label": "Jobs" },
      filterForm(query, filtered),
      refusal
        ? h("p.error", { role: "alert" }, `This filter cannot be used: ${refusal}`)
        : [table(columns, jobs, (job) => job.id, emptyPage(noMatch(query), next)), pager(next)],
    ),
  ];
}

/** @param {Terms} query */
const noMatch = ({ id }) =>
  id && !id.includes("*")
    ? `No job matches. An ID must match whole; to find a part of one, write *${id}*`
    : "No job matches.";

/**
 * Shows the list for what the form holds, and returns those terms.
 * @type {(query: Terms, values: Record<string, string>) => Terms}
 */
function apply(query, values) {
  const terms = {
    ...query,
    ...Object.fromEntries(filters.map(({ name }) => [name, values[name]?.trim() || undefined])),
  };
  narrow("jobs", terms);
  return terms;
}

/** @type {(terms: Terms) => Filter} */
const asFilter = ({ header, exit_code: code, signal, ...rest }) => ({
  ...rest,
  headers: header ? [header] : undefined,
  exit_code: code ? Number(code) : undefined,
  signal: signal ? Number(signal) : undefined,
});

/** @type {(query: Terms, filtered: boolean) => Child} */
function filterForm(query, filtered) {
  return h(
    "form.filters",
    { role: "search", onsubmit: submitted((values) => apply(query, values)) },
    filters.map((filter) => field({ ...filter, value: query[filter.name] })),
    h(
      "div.actions",
      {},
      h("button.button", {}, "Filter"),
      filtered && h("a.button", { href: href("jobs", { state: query.state }) }, "Clear"),
    ),
  );
}
