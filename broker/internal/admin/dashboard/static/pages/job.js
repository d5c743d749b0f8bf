// One job: where it stands, why it waits, what it did, and what it is tied to.

import { get, pathOf, queryString } from "../api.js";
import { h } from "../dom.js";
import { between, bytes, dateAndTime, duration, number, plural, relative, timeOfDay } from "../format.js";
import { timeline } from "../ui/timeline.js";
import {
  badge,
  button,
  card,
  chips,
  classLink,
  clipped,
  facts,
  heading,
  jobLink,
  link,
  messageNote,
  muted,
  note,
  tenantLink,
  toneOf,
  when,
  workerLink,
} from "../ui/widgets.js";
import { cancel, changePriority, isLive, retry } from "./job-actions.js";
import { logsCard } from "./job-logs.js";

/** @import { Change, Job, Link, Step, Waiting } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../route.js" */

/** @type {Page} */
export async function jobPage(params) {
  const job = /** @type {Job} */ (await get(pathOf("jobs", params.get("id") ?? "")));
  const logs = await logsCard(job, params.get("attempt"));
  return () => [
    heading(
      job.id,
      [
        badge(job.state),
        " ",
        job.finished_at ? ["finished ", when(job.finished_at)] : ["submitted ", when(job.submitted_at)],
      ],
      job.state === "queued" && button("Change priority", () => changePriority(job)),
      isLive(job.state)
        ? button("Cancel", () => cancel(job), { kind: "danger", icon: "cancel" })
        : button("Retry", () => retry(job), { icon: "retry" }),
    ),
    h(
      "div.split",
      {},
      h(
        "div.stack",
        {},
        job.waiting && whyItWaits(job.waiting),
        job.unclaimed && card("Not confirmed", null, h("p.reason", {}, unclaimed)),
        job.message && card("Message", null, message(job.message)),
        card("Timeline", muted(attemptCount(job)), timeline(job)),
        job.progress && card("Progress", muted(plural(job.progress.length, "step")), progress(job.progress)),
        (job.result || job.result_cut) && card("Result", null, job.result_cut && cutNotice(), text(job.result ?? "")),
        job.result_gone && card("Result", null, h("p.hint", {}, job.result_gone)),
        logs(),
      ),
      h(
        "div.stack",
        {},
        card("Details", null, details(job)),
        related(job.state === "queued" ? "Waits for" : "Comes after", job.after),
        related("Nested jobs that it awaits", job.awaits),
        related(isLive(job.state) ? "Jobs that wait for it" : "Jobs that come after it", job.dependants),
        changes(job),
        earlierRuns(job),
        files(job),
        output(job),
        job.payload && card("Payload", muted(plural(job.payload.length, "frame")), job.payload.map(text)),
      ),
    ),
  ];
}

/** @param {string} content */
const text = (content) => h("pre", {}, content);

const unclaimed = "Its worker has not reconnected. If it does not within workers.grace, the job is queued again.";

/**
 * A long message opens at its end, where the cause of a failure mostly is.
 * @param {string} content
 */
const message = (content) =>
  h("div.log", {}, h("div.scroll.follow", { tabindex: 0, role: "group", "aria-label": "Its text" }, text(content)));

/** @param {Job} job */
function attemptCount({ attempts }) {
  const all = attempts?.at(-1)?.number ?? 0;
  const shown = attempts?.length ?? 0;
  return shown < all ? `${number(shown)} of ${plural(all, "attempt")}` : plural(all, "attempt");
}

const deeds = new Map(Object.entries({ submit: "Submitted", retry: "Retried", cancel: "Cancelled" }));

/** @param {Change} change */
const deed = ({ action, priority, by }) => `${deeds.get(action) ?? `Priority set to ${priority}`} by ${by}`;

/** @param {Job} job */
function changes({ changes, changes_cut: cut }) {
  if (!changes) return null;
  const items = changes.map((change) => h("li", {}, clipped(deed(change)), when(change.time)));
  return card("Changes", cut && muted("the first and the latest"), h("ul.links.scroll", {}, items));
}

/** @param {Job} job */
function earlierRuns({ earlier, earlier_cut: cut, history_error: error }) {
  if (error)
    return card("Earlier runs", null, h("p.hint", {}, `These and its finished dependants cannot be read: ${error}`));
  if (!earlier) return null;
  const items = earlier.map((run) =>
    h(
      "li",
      { key: run.submitted_at },
      h("div", {}, when(run.finished_at), messageNote(run.message), note(run.changes?.map(deed).join(". "))),
      badge(run.state),
    ),
  );
  const count = `${cut ? "the latest " : ""}${plural(earlier.length, "run")}`;
  return card("Earlier runs", muted(count), h("ul.links.scroll", {}, items));
}

const cutNotice = () =>
  h(
    "p.hint",
    {},
    h("strong", {}, "This is only the start of the result"),
    ", which was longer than limits.result_bytes. The logs show more, and a job can leave large data in ",
    h("code", {}, "$EVALBROKER_OUTPUT"),
    ".",
  );

/** @param {Waiting} waiting */
function whyItWaits({ reason, position, estimated_start: start, no_estimate: cause, workers = {} }) {
  const estimate =
    start && (between(start) > -1 ? "any moment now" : `${relative(start)}, at about ${dateAndTime(start)}`);
  return card(
    "Why it waits",
    null,
    h("p.reason", {}, reason),
    facts({
      Position: position ? `${number(position)}${position === 1 ? " (next)" : ""}` : null,
      [position ? "Estimated start" : "Not before"]: estimate
        ? [estimate, position && h("small", {}, "An estimate from the recent running times of its class.")]
        : cause && muted(`None. ${cause}`),
      Workers: chips(Object.entries(workers).map(([obstacle, count]) => `${number(count)} × ${obstacle}`)),
    }),
  );
}

/** @param {Job} job */
const details = (job) =>
  facts({
    Class: classLink(job.class),
    Batch: job.batch && link(job.batch, "batch", { name: job.batch }),
    Tenant: tenantLink(job.tenant),
    Priority: number(job.priority),
    Worker: workerLink(job.worker),
    Parent: job.parent && jobLink(job.parent),
    Submitted: dateAndTime(job.submitted_at),
    Finished: job.finished_at && dateAndTime(job.finished_at),
    "Total time": duration(between(job.submitted_at, job.finished_at)),
    Headers: chips(job.headers),
  });

/** @param {Step[]} steps */
function progress(steps) {
  const items = steps.map(({ time, step }) =>
    h(
      "li",
      { class: toneOf(step?.at(-1) ?? "") },
      h("time", { datetime: time }, timeOfDay(time)),
      h("span", {}, step?.join(" ")),
    ),
  );
  return h("div.scroll.follow", { tabindex: 0, role: "log", "aria-label": "Steps" }, h("ol.steps", {}, items));
}

/** The broker lists no more dependants than this. */
const mostLinks = 1000;

/** @type {(title: string, links?: Link[]) => Child} */
function related(title, links) {
  if (!links) return null;
  const items = links.map(({ id, state }) => h("li", { key: id }, jobLink(id), badge(state)));
  const count = links.length !== mostLinks ? plural(links.length, "job") : `the first ${plural(links.length, "job")}`;
  return card(title, muted(count), h("ul.links.scroll", {}, items));
}

/** @param {Job} job */
function files({ id, files }) {
  if (!files) return null;
  const items = files.map(({ name, sha256 }) =>
    h(
      "li",
      { key: name },
      h(
        "a.clip.mono",
        { href: `api/v1/files/${encodeURIComponent(sha256)}${queryString({ job: id })}`, download: name, title: name },
        name,
      ),
      h("span.mono.muted", { title: `sha256:${sha256}` }, sha256.slice(0, 12)),
    ),
  );
  return card("Files", muted(plural(files.length, "file")), h("ul.links.scroll", {}, items));
}

/** @param {Job} job */
function output({ output, holders }) {
  if (!output) return null;
  return card(
    "Output",
    null,
    facts({
      Size: bytes(output.size),
      "SHA-256": h("span.mono", {}, output.sha256),
      "Held by": holders?.map(workerLink) ?? muted("no connected worker"),
    }),
    h("p.hint", {}, "Download the files with ", h("code", {}, "evalbroker fetch ID DIR"), "."),
  );
}
