// What needs an operator: reports that the frontend or a callback has not taken, and failed jobs.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { number, plural } from "../format.js";
import { href } from "../route.js";
import { act, ask, tallied } from "../ui/dialog.js";
import { cursorOf, emptyPage, pager, table } from "../ui/table.js";
import {
  badge,
  button,
  card,
  chips,
  heading,
  jobLink,
  messageNote,
  muted,
  note,
  when,
  workerLink,
} from "../ui/widgets.js";
import { retryAll } from "./job-actions.js";
import { actionColumn } from "./jobs.js";

/** @import { Job, Report } from "../bodies.js" */
/** @import { Page } from "../route.js" */
/** @import { Column } from "../ui/table.js" */

const limit = 20;

/** @type {Column<Report>[]} */
const reportColumns = [
  {
    label: "Job",
    cell: (report) => [report.job ? jobLink(report.job) : muted("an error report"), messageNote(report.message)],
  },
  { label: "It says", kind: "xs", cell: (report) => h("span.mono", {}, report.status) },
  { label: "To", kind: "s", cell: (report) => report.callback ?? muted("frontend") },
  { label: "Delivery", cell: delivery },
  { label: "Created", kind: "number s", cell: (report) => when(report.created_at) },
  { label: "Actions", kind: "action two", cell: (report) => isHeld(report) && reportActions(report) },
];

/** @type {Column<Job>[]} */
const jobColumns = [
  { label: "Job", cell: (job) => jobLink(job.id) },
  { label: "Message", kind: "share", cell: (job) => messageNote(job.message) },
  { label: "Worker", cell: (job) => workerLink(job.worker) },
  { label: "Attempts", kind: "number xs", cell: (job) => number(job.attempts?.at(-1)?.number ?? 0) },
  { label: "Failed", kind: "number s", cell: (job) => when(job.finished_at) },
  actionColumn,
];

/** @type {Page} */
export async function failuresPage(params, overview) {
  const all = (params.get("reports") ?? (overview.report_error ? "all" : "parked")) === "all";
  const [undelivered, failed] = await Promise.all([
    get("reports", { parked: all ? null : "true", limit, cursor: cursorOf(params, "report") }),
    get("jobs", { state: "failed", order: "outcome", limit, cursor: cursorOf(params) }),
  ]);
  const toggle = h(
    "a",
    { href: href("failures", { reports: all ? "parked" : "all" }) },
    all ? "Only the parked" : "All undelivered",
  );
  return () => [
    heading("Failures", `${plural(overview.parked, "report")} parked · ${number(overview.reports)} undelivered`),
    card(
      all ? "Undelivered reports" : "Parked reports",
      h(
        "div.actions",
        {},
        toggle,
        overview.parked > 0 && button("Replay all", replayAll, { kind: "small", icon: "retry" }),
      ),
      table(
        reportColumns,
        undelivered.reports,
        (report) => report.id,
        emptyPage(all ? "No report waits." : "No report is parked.", undelivered.next, "report"),
      ),
      pager(undelivered.next, "report"),
    ),
    card(
      "Failed jobs",
      failed.jobs?.length > 0 &&
        button("Retry all", () => retryAll({ state: "failed" }), { kind: "small", icon: "retry" }),
      table(jobColumns, failed.jobs, (job) => job.id, emptyPage("The history has no failed job.", failed.next)),
      pager(failed.next),
    ),
  ];
}

/**
 * Whether the report is not being sent, and so can be discarded.
 * @param {Report} report
 */
function isHeld(report) {
  return report.parked || Boolean(report.reason);
}

/** @param {Report} report */
function delivery({ parked, reason, error, tries = 0 }) {
  if (parked || reason) return [badge(parked ? "parked" : "waiting"), note(reason)];
  return error ? [badge("failing"), note(`Tried ${plural(tries, "time")}: ${error}`)] : muted("No answer yet");
}

/** @param {Report} report */
function reportActions({ id, job, parked, callback }) {
  const path = `reports/${encodeURIComponent(id)}`;
  const of = job ?? "the error report";
  const discard = () =>
    ask({
      title: "Discard this report?",
      text: [job && chips([job]), `The ${callback ? `callback ${callback}` : "frontend"} will never get it.`],
      confirm: "Discard",
      danger: true,
      run: () => post(`${path}/discard`).then(() => "The report was discarded."),
    });
  const replay = () => act(post(`${path}/replay`), "The report is being sent again.");
  return [
    parked && button("Replay", replay, { kind: "small", of }),
    button("Discard", discard, { kind: "small danger", of }),
  ];
}

function replayAll() {
  ask({
    title: "Replay all parked reports?",
    text: "Each is sent again. Those that are still refused are parked again.",
    confirm: "Replay",
    async preview() {
      const { count } = await post("reports/replay", { dry_run: true });
      return { text: null, confirm: count ? `Replay ${plural(count, "report")}` : undefined };
    },
    run: () => post("reports/replay").then(tallied("Replayed", "report")),
  });
}
