// The last ten minutes of overviews, and the rates that follow from their totals.

import { get } from "./api.js";
import { between } from "./format.js";

/** @import { Overview, Totals } from "./bodies.js" */

/** @typedef {{sample: Overview, grown: (total: keyof Totals) => number, seconds: number}} Point */

const keptSeconds = 600;
const gapSeconds = 6;
const smoothingSeconds = 10;

/** @type {Overview[]} */
let samples = [];

/**
 * Adds an overview, and returns each sample with what its totals grew by over the
 * seconds before it. The broker's own history fills a gap, and replaces what was
 * counted before a restart.
 * @param {Overview} overview
 * @returns {Promise<Point[]>}
 */
export async function record(overview) {
  const last = samples.at(-1);
  if (last?.started_at !== overview.started_at || between(last.time, overview.time) > gapSeconds) {
    samples = (await get("history")).samples ?? [];
  }
  samples = samples.filter((sample) => {
    const age = between(sample.time, overview.time);
    return sample.started_at === overview.started_at && age > 0 && age <= keptSeconds;
  });
  samples.push(overview);

  let first = 0;
  return samples.map((sample, index) => {
    while (first < index - 1 && between(samples[first]?.time ?? "", sample.time) > smoothingSeconds + 1) first++;
    const before = samples[first] ?? sample;
    return {
      sample,
      seconds: between(before.time, sample.time),
      grown: (total) => sample.totals[total] - before.totals[total],
    };
  });
}
