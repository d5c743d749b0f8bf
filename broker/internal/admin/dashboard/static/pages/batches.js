// The list of batches, with their progress.

import { get } from "../api.js";
import { h } from "../dom.js";
import { between, duration, number } from "../format.js";
import { cursorOf, pager, pageSize, table } from "../ui/table.js";
import { heading, link, toneOf, when } from "../ui/widgets.js";

/** @import { Page } from "../route.js" */
/** @import { Column } from "../ui/table.js" */

/** @typedef {"succeeded" | "failed" | "cancelled" | "running" | "queued"} State */

/**
 * @typedef {Record<State | "total" | "forgotten", number> &
 *   {name: string, submitted_at: string, finished_at?: string, seconds_left?: number}} Batch
 */

/** @type {State[]} */
const barOrder = ["succeeded", "failed", "cancelled", "running", "queued"];

/** @param {Batch} batch */
export const finishedJobs = (batch) => batch.succeeded + batch.failed + batch.cancelled;

/**
 * A bar with a part for each state, of which queued is the empty rest. The same counts follow in words.
 * @param {Batch} batch
 */
export function progress(batch) {
  const states = barOrder.filter((state) => batch[state] > 0);
  // One failure among a million jobs still gets a part that can be seen.
  const sizes = states.map((state) => Math.max(batch[state], batch.total / 100));
  /** @param {number[]} some */
  const share = (some) => `${(100 * some.reduce((a, b) => a + b, 0)) / sizes.reduce((a, b) => a + b, 0)}%`;
  const parts = states.map(
    (state, i) =>
      state !== "queued" &&
      h("rect", { class: toneOf(state), x: share(sizes.slice(0, i)), width: share([sizes[i] ?? 0]), height: "100%" }),
  );
  const words = states.map((state) => `${number(batch[state])} ${state}`).join(" · ");
  return h("div.progress", {}, h("svg.meter", { "aria-hidden": "true" }, parts), h("small", {}, words));
}

/** @param {Batch} batch */
export function timing({ submitted_at, finished_at, seconds_left }) {
  if (finished_at) return `took ${duration(between(submitted_at, finished_at))}`;
  return seconds_left ? `about ${duration(Math.ceil(seconds_left))} left` : "";
}

/** @type {Column<Batch>[]} */
const columns = [
  { label: "Batch", cell: ({ name }) => link(name, "batch", { name }) },
  { label: "Progress", kind: "share", cell: progress },
  { label: "Finished", kind: "number m", cell: (batch) => `${number(finishedJobs(batch))} of ${number(batch.total)}` },
  { label: "Time", kind: "number m", cell: timing },
  { label: "Submitted", kind: "number s", cell: (batch) => when(batch.submitted_at) },
];

/** @type {Page} */
export async function batchesPage(params) {
  const { batches, next } = await get("batches", { limit: pageSize, cursor: cursorOf(params) });
  const nothing = params.has("cursor")
    ? "There are no more batches."
    : "There are no batches. Submit jobs with --batch NAME to make one.";
  return () => [
    heading("Batches", "Those with queued or running jobs first, and then the newest"),
    h(
      "section.card",
      { "aria-label": "Batches" },
      table(columns, batches, (batch) => batch.name, nothing),
      pager(next),
    ),
  ];
}
