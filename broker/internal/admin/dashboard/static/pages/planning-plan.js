// The waits that a replay gives for fleets of several sizes.

import { h } from "../dom.js";
import { duration, number, plural } from "../format.js";
import { table } from "../ui/table.js";
import { empty, facts, note } from "../ui/widgets.js";
import { hints, waited } from "./planning-usage.js";

/** @import { Child } from "../dom.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { Waits } from "./planning-usage.js" */

/**
 * @typedef {Record<"workers" | "slots" | "seconds" | "busy" | "unrun", number> &
 *   {mix: number[], waits: Waits, stranded?: {reason: string, jobs: number, example: string}[]}} Fleet
 * @typedef {{example: string, slots: number, headers: string[], resources?: Record<string, string>, inferred?: boolean}} Profile
 */

/**
 * @typedef {object} Plan
 * @property {number} jobs
 * @property {number} gap_seconds
 * @property {Profile[]} profiles
 * @property {Fleet} recorded
 * @property {Fleet[]} fleets
 * @property {{wait_seconds: number, workers?: number, reason?: string}} [target]
 * @property {string[]} notes
 */

const shownProfiles = 8;

/** @param {Plan} plan */
export function planView(plan) {
  if (plan.jobs === 0) return empty("The history has no job that arrived in this period and ran.");
  const rows = [plan.recorded, ...plan.fleets];
  return h(
    "div.plan.noted",
    {},
    verdict(plan),
    bars(plan, rows),
    table(columns(plan), rows, (fleet) => sizeOf(plan, fleet), ""),
    facts({
      Replayed: plural(plan.jobs, "job"),
      "A worker": profiles(plan),
      Gap: `${duration(plan.gap_seconds)} from one job's end to the next one's start`,
    }),
    hints(plan.notes),
  );
}

/** @param {Plan} plan */
function verdict({ target }) {
  if (!target) return null;
  const goal = `95% of the jobs wait at most ${duration(target.wait_seconds)}`;
  return target.workers
    ? h(
        "p.reason.good",
        {},
        h("strong", {}, plural(target.workers, "worker")),
        ` is the smallest fleet on which ${goal}.`,
      )
    : h("p.reason.bad", {}, h("strong", {}, "No fleet"), ` has ${goal}. ${target.reason}`);
}

/** @type {(plan: Plan, fleet: Fleet) => string} */
const sizeOf = ({ recorded }, fleet) => number(fleet.workers) + (fleet === recorded ? " (recorded)" : "");

/** @type {(plan: Plan, fleet: Fleet) => string} */
function toneOf({ recorded, target }, fleet) {
  if (fleet === recorded) return "plain";
  if (fleet.unrun > 0) return "bad";
  if (!target) return "active";
  return fleet.waits.p95_seconds <= target.wait_seconds ? "good" : "warn";
}

/**
 * A bar for each fleet, whose darker part is the median. The table has the same figures.
 * @type {(plan: Plan, fleets: Fleet[]) => Child}
 */
function bars(plan, fleets) {
  const goal = plan.target?.wait_seconds;
  const top = Math.max(0.001, goal ?? 0, ...fleets.map(({ waits }) => waits.p95_seconds));
  /** @param {number} seconds */
  const level = (seconds) => `${100 - Math.max(1, (100 * seconds) / top)}%`;
  /** @type {(name: string, seconds: number) => Child} */
  const bar = (name, seconds) => h(name, { x: "20%", width: "60%", y: level(seconds), height: "100%" });
  const items = fleets.map((fleet) =>
    h(
      "div",
      { class: toneOf(plan, fleet) },
      h("strong", {}, waited(fleet.waits, "p95_seconds")),
      h(
        "svg",
        {},
        bar("rect.most", fleet.waits.p95_seconds),
        bar("rect", fleet.waits.median_seconds),
        goal !== undefined && h("line", { x1: 0, x2: "100%", y1: level(goal), y2: level(goal) }),
      ),
      h("small", {}, sizeOf(plan, fleet)),
    ),
  );
  const caption = `The 95th percentile of waits, and the median in a stronger colour, by the number of workers.`;
  return h(
    "figure",
    {},
    h("div.bars", { "aria-hidden": "true" }, items),
    h("figcaption.hint", {}, caption, goal !== undefined && ` The dashed line is ${duration(goal)}.`),
  );
}

/** @type {(plan: Plan) => Column<Fleet>[]} */
const columns = (plan) => [
  { label: "Workers", cell: (fleet) => [sizeOf(plan, fleet), note(mixOf(fleet)), stranded(fleet)] },
  { label: "Slots", kind: "number xs", cell: (fleet) => number(fleet.slots) },
  { label: "Median wait", kind: "number s", cell: (fleet) => waited(fleet.waits, "median_seconds") },
  { label: "95th percentile", kind: "number s", cell: (fleet) => waited(fleet.waits, "p95_seconds") },
  { label: "Longest wait", kind: "number s", cell: (fleet) => waited(fleet.waits, "max_seconds") },
  { label: "All done in", kind: "number s", cell: (fleet) => (fleet.unrun ? "–" : duration(fleet.seconds)) },
  { label: "Busy", kind: "number xs", cell: (fleet) => `${Math.round(100 * fleet.busy)}%` },
];

/** @param {number} index of a profile */
const letter = (index) => String.fromCharCode(65 + index);

/** @param {Fleet} fleet */
function mixOf({ mix }) {
  const others = mix.slice(shownProfiles).reduce((sum, workers) => sum + workers, 0);
  const parts = mix.slice(0, shownProfiles).map((workers, index) => workers > 0 && `${workers}${letter(index)}`);
  return mix.length > 1 ? [...parts, others > 0 && plural(others, "other")].filter(Boolean).join(" + ") : "";
}

/** @param {Fleet} fleet */
const stranded = ({ unrun, stranded = [] }) =>
  unrun > 0 && [
    h("span.note.bad", {}, `${plural(unrun, "job")} cannot run, and the waits leave them out.`),
    stranded.map(({ jobs, example, reason }) => note(`${number(jobs)} like ${example}: ${reason}`)),
  ];

/** @param {Plan} plan */
function profiles({ profiles }) {
  const lines = profiles.slice(0, shownProfiles).map(({ example, slots, headers, resources = {}, inferred }, index) => {
    const has = [plural(slots, "slot"), ...headers, ...Object.entries(resources).map((pair) => pair.join("="))];
    const name = profiles.length > 1 ? `${letter(index)}: ` : "";
    return h("p", {}, `${name}${has.join(", ")}, like ${example}${inferred ? " (inferred)" : ""}`);
  });
  return [lines, profiles.length > shownProfiles && h("p", {}, `and ${number(profiles.length - shownProfiles)} more`)];
}
