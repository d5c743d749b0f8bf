// The list of jobs, with its filters.

import { get } from "../api.js";
import { h } from "../dom.js";
import { between, duration } from "../format.js";
import { go, href } from "../route.js";
import { field, submitted } from "../ui/dialog.js";
import { cursorOf, pager, pageSize, table } from "../ui/table.js";
import {
  badge,
  button,
  classLink,
  heading,
  jobLink,
  note,
  stateTabs,
  tenantLink,
  when,
  workerLink,
} from "../ui/widgets.js";
import { cancel, cancelAll, isLive, retry, retryAll, submitButton } from "./job-actions.js";

/** @import { Job } from "../bodies.js" */
/** @import { Page } from "../route.js" */
/** @import { Field } from "../ui/dialog.js" */
/** @import { Column } from "../ui/table.js" */

const states = ["queued", "running", "succeeded", "failed", "cancelled"];

/** @type {Field[]} */
const filters = [
  { name: "id", label: "ID", placeholder: "student_*" },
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
  { label: "Job", kind: "quarter", cell: (job) => [jobLink(job.id), note(job.waiting?.reason ?? job.message)] },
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

/** @type {Page} */
export async function jobsPage(params, { queued, running }) {
  const names = ["state", ...filters.map(({ name }) => name)];
  const query = Object.fromEntries(names.map((name) => [name, params.get(name) || undefined]));
  const { jobs, next } = await get("jobs", { ...query, limit: pageSize, cursor: cursorOf(params) });

  const { header, exit_code: code, signal, ...rest } = query;
  const filter = {
    ...rest,
    headers: header ? [header] : undefined,
    exit_code: code ? Number(code) : undefined,
    signal: signal ? Number(signal) : undefined,
  };
  const live = isLive(query.state ?? "");
  const nothing = next ? "No job matches so far. The next page searches further." : "No job matches.";
  return () => [
    heading(
      "Jobs",
      live ? "The oldest first" : "The newest first",
      (live || !query.state) &&
        button("Cancel all that match", () => cancelAll(filter), { kind: "danger", icon: "cancel" }),
      !live && button("Retry all that match", () => retryAll(filter), { icon: "retry" }),
      submitButton(),
    ),
    stateTabs("jobs", query, states, { queued, running }),
    h(
      "section.card",
      { "aria-label": "Jobs" },
      filterForm(query),
      table(columns, jobs, (job) => job.id, nothing),
      pager(next),
    ),
  ];
}

/** @param {Record<string, string | undefined>} query */
function filterForm(query) {
  const { state } = query;
  const onsubmit = submitted((values) =>
    go("jobs", { state, ...Object.fromEntries(filters.map(({ name }) => [name, values[name]?.trim()])) }),
  );
  return h(
    "form.filters",
    { role: "search", onsubmit },
    filters.map((filter) => field({ ...filter, value: query[filter.name] })),
    h(
      "div.actions",
      {},
      h("button.button", {}, "Filter"),
      filters.some(({ name }) => query[name]) && h("a.button", { href: href("jobs", { state }) }, "Clear"),
    ),
  );
}
