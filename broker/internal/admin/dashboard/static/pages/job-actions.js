// What an operator can do to jobs.

import { pathOf, post } from "../api.js";
import { h } from "../dom.js";
import { lines } from "../format.js";
import { go } from "../route.js";
import { ask, tallied } from "../ui/dialog.js";
import { button, chips } from "../ui/widgets.js";

/** @import { Filter, Job } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Field } from "../ui/dialog.js" */

/** @type {Field} */
const reasonField = { name: "reason", label: "Reason", hint: "Optional. It goes to the frontend with the failure." };

/** @param {string} state */
export const isLive = (state) => state === "queued" || state === "running";

export const submitButton = () => button("Submit a job", submit, { kind: "primary", icon: "add" });

function submit() {
  const options = "One key=value a line. Options are headers too, such as meta.priority=5 or meta.after=ID.";
  ask({
    title: "Submit a job",
    confirm: "Submit",
    fields: [
      { name: "id", label: "ID", required: true },
      { name: "headers", label: "Headers", type: "lines", placeholder: "env=c", hint: options },
      { name: "payload", label: "Payload", type: "lines", hint: "One frame a line, exactly as typed." },
    ],
    async run({ id = "", headers, payload = "" }) {
      const frames = payload.replace(/\n+$/, "");
      await post("jobs", { id: id.trim(), headers: lines(headers), payload: frames ? frames.split("\n") : [] });
      go("job", { id: id.trim() });
      return "The job was accepted.";
    },
  });
}

/** @param {Job} job */
export function cancel({ id }) {
  ask({
    title: "Cancel this job?",
    text: [chips([id]), "It ends at once, and the jobs that wait for it fail."],
    fields: [reasonField],
    confirm: "Cancel the job",
    danger: true,
    run: ({ reason }) => post(pathOf("jobs", id, "cancel"), { reason }).then(() => "The job was cancelled."),
  });
}

/** @param {Job} job */
export function retry({ id }) {
  ask({
    title: "Run this job again?",
    text: [chips([id]), "The new run takes the place of this one, and the frontend gets a new report."],
    confirm: "Retry",
    run: () => post(pathOf("jobs", id, "retry")).then(() => "The job is queued again."),
  });
}

/** @param {Job} job */
export function changePriority({ id, priority }) {
  const hint = "Higher goes first. The default is 0.";
  ask({
    title: "Change the priority",
    fields: [{ name: "priority", label: "Priority", type: "number", value: String(priority), required: true, hint }],
    confirm: "Save",
    run: (values) =>
      post(pathOf("jobs", id, "priority"), { priority: Number(values.priority) }).then(
        () => "The priority was changed.",
      ),
  });
}

/** @type {(filter: Filter, jobs: string) => Child} */
function scope(filter, jobs) {
  const terms = Object.entries(filter).flatMap(([name, value]) => (value === undefined ? [] : [`${name}: ${value}`]));
  return terms.length
    ? [`This covers every ${jobs} that matches, on all pages.`, chips(terms)]
    : h("strong", {}, `No filter is set, so this covers every ${jobs}.`);
}

/**
 * The broker refuses an empty filter, which may be a mistake. Here the operator has confirmed it.
 * @param {Filter} filter
 */
const explicit = (filter) => ({ ...filter, id: filter.id ?? "*" });

/** @param {Filter} filter */
export function cancelAll(filter) {
  ask({
    title: "Cancel all jobs that match?",
    text: scope(filter, filter.state ? "job" : "queued or running job"),
    fields: [reasonField],
    confirm: "Cancel the jobs",
    danger: true,
    run: ({ reason }) => post("jobs/cancel", { filter: explicit(filter), reason }).then(tallied("Cancelled", "job")),
  });
}

/** @param {Filter} filter */
export function retryAll(filter) {
  ask({
    title: "Retry all jobs that match?",
    text: scope(filter, filter.state ? "job" : "failed or cancelled job"),
    confirm: "Retry the jobs",
    run: () => post("jobs/retry", { filter: explicit(filter) }).then(tallied("Retried", "job")),
  });
}
