// What a job's attempts printed. A log is fetched in pieces, each from where the last one ended.

import { getLog, messageOf, pathOf, statusOf } from "../api.js";
import { h } from "../dom.js";
import { between } from "../format.js";
import { href, redraw } from "../route.js";
import { card, empty } from "../ui/widgets.js";

/** @import { Attempt, Job } from "../bodies.js" */
/** @import { Child } from "../dom.js" */

/**
 * What has been fetched of one stream of one attempt.
 * @typedef {object} Log
 * @property {string[]} pieces each is a text node of its own, so that a selection outlasts new output
 * @property {number} offset where the next piece starts
 * @property {TextDecoder} decoder holds a character that is split between two pieces
 * @property {boolean} shortened the page has dropped its oldest pieces
 * @property {boolean} [answered] a request has ended, well or badly
 * @property {boolean} [complete] there is no need to ask again
 * @property {string} [problem]
 * @property {Promise<void>} [fetching]
 */

const streams = { stdout: "Standard output", stderr: "Standard error" };

/** A browser lays out more text than this too slowly to follow it. */
const mostShown = 500_000;

/** For how many seconds after an attempt's end its last lines may still arrive. */
const lastLines = 60;

/** @returns {Log} */
const newLog = () => ({ pieces: [], offset: 0, decoder: new TextDecoder(), shortened: false });

/** The attempt on the page. */
let shown = { key: "", stdout: newLog(), stderr: newLog() };

/**
 * Fetches what is new in the logs of the chosen attempt, or of the latest, and returns their card.
 * @param {Job} job
 * @param {string | null} chosen
 * @returns {Promise<() => Child>}
 */
export async function logsCard(job, chosen) {
  const attempts = job.attempts ?? [];
  const attempt = attempts.find(({ number }) => String(number) === chosen) ?? attempts.at(-1);
  if (!attempt) return () => null;

  const key = JSON.stringify([job.id, attempt.number, attempt.started_at]);
  if (shown.key !== key) shown = { key, stdout: newLog(), stderr: newLog() };
  const logs = shown;
  /** @param {string} stream */
  const path = (stream) => `${pathOf("jobs", job.id, "logs")}&attempt=${attempt.number}&stream=${stream}`;
  const settled = Boolean(attempt.ended_at && between(attempt.ended_at) > lastLines);
  const fetched = Promise.all([
    extend(logs.stdout, path("stdout"), settled),
    extend(logs.stderr, path("stderr"), settled),
  ]);
  // A long log on a slow link does not hold up the rest of the page.
  const inTime = await Promise.race([fetched, new Promise((resolve) => setTimeout(resolve, 500))]);
  if (!inTime) fetched.then(redraw);

  return () => {
    const parts = [
      streamView(streams.stdout, logs.stdout, path("stdout")),
      streamView(streams.stderr, logs.stderr, path("stderr")),
    ];
    const problem = logs.stdout.problem ?? logs.stderr.problem;
    return card(
      "Logs",
      attempts.length > 1 && attemptTabs(job, attempt),
      problem && h("p.hint", { role: "status" }, problem),
      parts.some(Boolean)
        ? parts
        : !problem && empty(logs.stdout.answered && logs.stderr.answered ? silence(attempt) : "Loading…"),
    );
  };
}

/** @param {Attempt} attempt */
function silence({ ended_at: ended, exit_code: code, signal }) {
  if (signal || code !== undefined) return "It printed nothing.";
  return ended ? "Its worker sent no log." : "Nothing has arrived yet.";
}

/**
 * Two refreshes that overlap share one request, so that no piece is added twice.
 * @type {(log: Log, path: string, settled: boolean) => Promise<void> | undefined}
 */
function extend(log, path, settled) {
  if (!log.complete) log.fetching ??= fetchPiece(log, path, settled).finally(() => (log.fetching = undefined));
  return log.fetching;
}

/** @type {(log: Log, path: string, settled: boolean) => Promise<void>} */
async function fetchPiece(log, path, settled) {
  const gone = 410;
  try {
    const { data, next } = await getLog(path, log.offset);
    log.offset = next;
    log.problem = undefined;
    log.complete = settled;
    append(log, log.decoder.decode(data, { stream: !settled }));
  } catch (error) {
    log.problem = messageOf(error);
    log.complete = statusOf(error) === gone;
  }
  log.answered = true;
}

/** @type {(log: Log, text: string) => void} */
function append(log, text) {
  if (!text) return;
  log.pieces.push(text.replace(/\r(?!\n|$)/g, "\n"));
  if (log.pieces.reduce((sum, piece) => sum + piece.length, 0) > mostShown) {
    log.pieces = [log.pieces.join("").slice(-mostShown * 0.8)];
    log.shortened = true;
  }
}

/** @type {(title: string, log: Log, path: string) => Child} */
function streamView(title, { pieces, shortened }, path) {
  if (pieces.length === 0) return null;
  const download = h("a", { href: `api/v1/${path}`, download: `${title}.txt` }, "Download");
  return h(
    "div.log",
    {},
    h("header", {}, h("h3", {}, title), shortened && h("span.muted", {}, "Only its end is shown here."), download),
    h("div.scroll.follow", { tabindex: 0, role: "log", "aria-label": title }, h("pre", {}, pieces)),
  );
}

/** @type {(job: Job, current: Attempt) => Child} */
function attemptTabs({ id, attempts }, current) {
  const tabs = attempts?.map((attempt) => {
    // The latest has no number in its address, so that the page moves on to the next attempt.
    const address = href("job", { id, attempt: attempt === attempts.at(-1) ? null : attempt.number });
    const props = { href: address, "aria-current": attempt === current && "true" };
    return h("a", props, `Attempt ${attempt.number}`);
  });
  return h("nav.tabs", { "aria-label": "Attempt" }, tabs);
}
