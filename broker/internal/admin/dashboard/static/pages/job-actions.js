// What an operator can do to jobs.

import { get, pathOf, post, statusOf } from "../api.js";
import { h } from "../dom.js";
import { dateAndTime, lines, plural } from "../format.js";
import { go } from "../route.js";
import { ask, fallout, tallied } from "../ui/dialog.js";
import { button, chips } from "../ui/widgets.js";

/** @import { Filter, Job, Tally } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Field, Question } from "../ui/dialog.js" */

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
      { name: "id", label: "ID", hint: "Leave it empty for a new one." },
      { name: "headers", label: "Headers", type: "lines", placeholder: "env=c", hint: options },
      { name: "payload", label: "Payload", type: "lines", hint: "The worker gets it as one frame, such as a script." },
      { name: "split", label: "Make each line a frame of its own", type: "checkbox" },
    ],
    warn: ({ id = "" }) => warnOfReuse(id.trim()),
    async run({ id = "", headers, payload = "", split }) {
      const text = payload.replaceAll("\r\n", "\n").replace(/\n+$/, "");
      const frames = split ? text.split("\n") : [text];
      const job = await post("jobs", {
        id: id.trim() || undefined,
        headers: lines(headers),
        payload: text ? frames : [],
      });
      go("job", { id: job.id });
      return "The job was accepted.";
    },
  });
}

/** @param {string} id */
async function warnOfReuse(id) {
  const unknown = (/** @type {unknown} */ error) => (statusOf(error) === 404 ? null : Promise.reject(error));
  const job = /** @type {Job | null} */ (id ? await get(pathOf("jobs", id)).catch(unknown) : null);
  if (!job) return undefined;
  if (!job.finished_at) return `The job "${id}" is ${job.state}. The same request adds no run, and another is refused.`;
  const ended = `${job.state === "cancelled" ? "was cancelled" : job.state} on ${dateAndTime(job.finished_at)}`;
  return `The job "${id}" ${ended}. A new run takes its place, and replaces its result.`;
}

/** @param {Job} job */
export function cancel({ id }) {
  ask({
    title: "Cancel this job?",
    text: chips([id]),
    fields: [reasonField],
    confirm: "Cancel the job",
    danger: true,
    async preview() {
      const tally = /** @type {Tally} */ (await post("jobs/cancel", { ids: [id], dry_run: true }));
      if (tally.count === 0) return { text: h("strong", {}, "It has finished meanwhile.") };
      const others = fallout(tally);
      const text = others ? h("strong", {}, `That also ends ${others}.`) : "No other job ends with it.";
      return { text, confirm: "Cancel the job" };
    },
    run: ({ reason }) => post("jobs/cancel", { ids: [id], reason }).then(tallied("Cancelled", "job")),
  });
}

/** @param {Job} job */
export function retry({ id }) {
  ask({
    title: "Run this job again?",
    text: [chips([id]), "The new run takes the place of this one, and replaces its result."],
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
  if (Object.entries(filter).some(([name, value]) => name !== "state" && value !== undefined)) return chips(terms);
  return h("p", {}, `No filter is set, so this covers every ${filter.state ?? jobs} job.`);
}

/**
 * The parts of a question about all jobs that match a filter. The jobs are counted first, and
 * any that come to match after that moment are left alone.
 * @param {"cancel" | "retry"} action
 * @param {[string, string]} verbs for the button, and for what was done
 * @param {Filter} filter
 * @returns {Pick<Question, "preview" | "run">}
 */
function counted(action, [verb, done], filter) {
  // The broker refuses an empty filter, which may be a mistake. Here the operator confirms it.
  const bounded = { ...filter, id: filter.id ?? "*" };
  return {
    async preview() {
      bounded.until ??= (await get("session")).time;
      const tally = /** @type {Tally} */ (await post(`jobs/${action}`, { filter: bounded, dry_run: true }));
      const jobs = plural(tally.count, "job");
      const also = fallout(tally) && ` That also ends ${fallout(tally)}.`;
      if (tally.count === 0) return { text: h("strong", {}, `There is no job to ${action}.`) };
      return { text: h("p", {}, h("strong", {}, `This will ${action} ${jobs}.`), also), confirm: `${verb} ${jobs}` };
    },
    run: ({ reason }) => post(`jobs/${action}`, { filter: bounded, reason }).then(tallied(done, "job")),
  };
}

/** @param {Filter} filter */
export function cancelAll(filter) {
  ask({
    title: "Cancel all jobs that match?",
    text: scope(filter, "queued or running"),
    fields: [reasonField],
    confirm: "Cancel the jobs",
    danger: true,
    ...counted("cancel", ["Cancel", "Cancelled"], filter),
  });
}

/** @param {Filter} filter */
export function retryAll(filter) {
  ask({
    title: "Retry all jobs that match?",
    text: [scope(filter, "failed or cancelled"), h("p", {}, "Each new run replaces the result of the last.")],
    confirm: "Retry the jobs",
    ...counted("retry", ["Retry", "Retried"], filter),
  });
}
