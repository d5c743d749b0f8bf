// The broker's totals and charts for a period. The first answer for a long period can be slow,
// so the page does not wait for it.

import { getAtLength, messageOf } from "./api.js";
import { redraw } from "./route.js";

/** @import { Trend } from "./bodies.js" */

/** @typedef {{period: string, trend?: Trend, problem?: string, fetching?: Promise<void>}} Latest */

/** The periods that the broker knows, and their names. */
export const periods = new Map([
  ["10m", "10 minutes"],
  ["1h", "hour"],
  ["24h", "24 hours"],
  ["7d", "7 days"],
]);

const patience = 500;
const longestRequest = 60_000;

/** @type {Latest} */
let latest = { period: "" };

/**
 * Asks for a period's trend, and returns the place where the answer is, or will be.
 * @param {string} period
 */
export async function followTrend(period) {
  if (latest.period !== period) latest = { period };
  const place = latest;
  place.fetching ??= getAtLength("trend", { period }, AbortSignal.timeout(longestRequest))
    .then(
      (trend) => Object.assign(place, { trend, problem: undefined }),
      (error) => Object.assign(place, { trend: undefined, problem: messageOf(error) }),
    )
    .then(() => (place.fetching = undefined));
  const inTime = place.fetching.then(() => true);
  if (!(await Promise.race([inTime, new Promise((resolve) => setTimeout(resolve, patience))]))) inTime.then(redraw);
  return place;
}
