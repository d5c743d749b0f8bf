// Numbers, sizes and times as people read them.

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

let clock = Date.now();

/**
 * Ages count from the broker's clock, which the browser's need not agree with.
 * @param {string} time
 */
export function setClock(time) {
  clock = Date.parse(time);
}

/** @param {number} n */
export const number = (n) => exact.format(n);

/** @param {number} n */
export const compact = (n) => short.format(Math.round(n * 100) / 100);

/** @type {(n: number, noun: string) => string} */
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * The value of an amount of a resource, such as 0.5 or 4GiB.
 * @param {string} amount
 */
export function amountValue(amount) {
  const power = ["MiB", "GiB", "TiB"].indexOf(amount.slice(-3));
  return parseFloat(amount) * (power < 0 ? 1 : 1024 ** (power + 2));
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.0005) return "0s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const s = Math.round(seconds);
  /** @type {(size: number, unit: string, smaller: number, smallerUnit: string) => string} */
  const two = (size, unit, smaller, smallerUnit) => {
    const rest = Math.floor((s % size) / smaller);
    return `${Math.floor(s / size)}${unit}${rest ? ` ${rest}${smallerUnit}` : ""}`;
  };
  if (s < 60) return `${s}s`;
  if (s < 3600) return two(60, "m", 1, "s");
  return s < 86_400 ? two(3600, "h", 60, "m") : two(86_400, "d", 3600, "h");
}

/**
 * The seconds from one time to another, or to now.
 * @type {(from: string, to?: string) => number}
 */
export const between = (from, to) => ((to ? Date.parse(to) : clock) - Date.parse(from)) / 1000;

/** @param {string} time */
export function relative(time) {
  const seconds = Math.round(between(time));
  if (seconds === 0) return "now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/** @param {string | number} time */
export const timeOfDay = (time) => new Date(time).toLocaleTimeString("en-GB");

/** @param {string | number} time */
export const dateAndTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/**
 * The lines of a text field that are not blank, without the space around them.
 * @param {string} [text]
 */
export const lines = (text = "") =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/**
 * Shortens a message such as "exit status 1: " and many lines of output. The cause is most likely at the end.
 * @param {string} message
 */
export function gist(message) {
  const most = 110;
  const [first = "", ...rest] = lines(message);
  const last = [...(rest.at(-1) ?? first)];
  if (rest.length === 0 && last.length <= 2 * most) return first;
  const [ending = ""] = first.split(": ");
  return `${[...ending].slice(0, most / 2).join("")}: … ${last.slice(-most).join("")}`;
}
