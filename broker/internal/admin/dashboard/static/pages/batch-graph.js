// A batch's dependencies, drawn from left to right.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { href } from "../route.js";
import { card, muted, toneOf } from "../ui/widgets.js";

/** @import { Child } from "../dom.js" */

/** @typedef {{id: string, state: string, after?: string[], after_any?: string[]}} GraphJob */
/** @typedef {{job: GraphJob, count: number, column: number, row: number}} Box one job, or several like it */

/** More jobs than this share one box if they have the same state and the same neighbours. */
const mostAlike = 4;

/** The part of a column's width that its boxes take, as in batches.css. */
const boxWidth = 0.75;

/** @param {GraphJob} job */
const before = ({ after = [], after_any = [] }) => [...new Set([...after, ...after_any])];

/** @param {{jobs: GraphJob[], cut: boolean}} graph */
export function pipeline({ jobs, cut }) {
  const boxOf = boxes(jobs);
  if (boxOf.size === 0) return null;
  const columns = arrange(boxOf);
  const rows = Math.max(...columns.map((column) => column.length));
  const paths = edges(boxOf);
  const remarks = [
    cut && `Only the first ${plural(jobs.length, "job")}.`,
    jobs.some((job) => job.after_any) && "A dashed line waits for any outcome.",
  ];
  return card(
    "Pipeline",
    muted(remarks.filter(Boolean).join(" ")),
    h(
      "div.pipeline",
      {},
      h(
        "div",
        {},
        h(
          "svg",
          { viewBox: `0 -0.5 ${columns.length} ${rows}`, preserveAspectRatio: "none", "aria-hidden": "true" },
          paths,
        ),
        columns.map((column) => h("ul", {}, column.map(boxView))),
      ),
    ),
  );
}

/**
 * Returns the box of each job that has a tie to another one in the graph.
 * @param {GraphJob[]} jobs
 */
function boxes(jobs) {
  const dependants = new Map(jobs.map(({ id }) => [id, /** @type {string[]} */ ([])]));
  for (const job of jobs) for (const id of before(job)) dependants.get(id)?.push(job.id);
  /** @type {Map<string, GraphJob[]>} */
  const alike = new Map();
  for (const job of jobs) {
    if (!dependants.get(job.id)?.length && !before(job).some((id) => dependants.has(id))) continue;
    const key = JSON.stringify([job.state, job.after, job.after_any, dependants.get(job.id)]);
    alike.set(key, [...(alike.get(key) ?? []), job]);
  }
  /** @type {Map<string, Box>} */
  const boxOf = new Map();
  for (const group of alike.values()) {
    /** @type {Box | undefined} */
    let box;
    for (const job of group) {
      if (!box || group.length <= mostAlike) box = { job, count: 0, column: -1, row: 0 };
      box.count++;
      boxOf.set(job.id, box);
    }
  }
  return boxOf;
}

/**
 * Puts each box to the right of those that it comes after, and near their rows.
 * @param {Map<string, Box>} boxOf
 */
function arrange(boxOf) {
  /** @param {Box} box */
  const predecessors = (box) => before(box.job).flatMap((id) => boxOf.get(id) ?? []);
  /** @type {Box[][]} */
  const columns = [];
  /** @type {(box: Box) => number} */
  const place = (box) => {
    if (box.column < 0) {
      box.column = 0; // IDs that were used again can form a circle, which this ends.
      box.column = Math.max(-1, ...predecessors(box).map(place)) + 1;
      (columns[box.column] ??= []).push(box);
    }
    return box.column;
  };
  boxOf.forEach(place);
  const filled = Array.from(columns, (column) => column ?? []);
  for (const column of filled) {
    for (const box of column) box.row = predecessors(box).reduce((sum, { row }, _, all) => sum + row / all.length, 0);
    column.sort((a, b) => a.row - b.row);
    column.forEach((box, i) => (box.row = i));
  }
  return filled;
}

/** @param {Map<string, Box>} boxOf */
function edges(boxOf) {
  /** @type {Map<string, Child>} */
  const paths = new Map();
  for (const to of new Set(boxOf.values())) {
    for (const id of before(to.job)) {
      const from = boxOf.get(id);
      if (!from) continue;
      const [start, bend] = [from.column + boxWidth, to.column - (1 - boxWidth) / 2];
      // A line that passes a column runs between two of its rows, where no box hides it.
      const lane = to.column - from.column > 1 ? from.row + 0.5 : from.row;
      const turn = start + (1 - boxWidth) / 2;
      const leave = lane === from.row ? "" : `C${turn} ${from.row} ${turn} ${lane} ${from.column + 1} ${lane}`;
      const d = `M${start} ${from.row}${leave}H${to.column - 1 + boxWidth}C${bend} ${lane} ${bend} ${to.row} ${to.column} ${to.row}`;
      paths.set(d, h("path", { d, class: !to.job.after?.includes(id) && "lenient" }));
    }
  }
  return [...paths.values()];
}

/** @param {Box} box */
function boxView({ job, count }) {
  const label = count > 1 ? `${plural(count, "job")} like ${job.id}` : job.id;
  const title = [
    label,
    ...before(job)
      .slice(0, 20)
      .map((id) => `after ${id}`),
  ].join("\n");
  return h(
    "li",
    { key: job.id },
    h(
      "a",
      { href: href("job", { id: job.id }), class: toneOf(job.state), title },
      h("span.clip", {}, label),
      h("small", {}, job.state),
    ),
  );
}
