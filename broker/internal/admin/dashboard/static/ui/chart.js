// Line charts over time. They share one cursor, which the pointer or the arrow keys move.

import { h } from "../dom.js";
import { dateAndTime, duration, timeOfDay } from "../format.js";
import { redraw } from "../route.js";
import { card, muted } from "./widgets.js";

/** @import { Child } from "../dom.js" */

/** @typedef {{label: string, tone: string, values: number[]}} Series a value of NaN is a gap */
/** @typedef {{title: string, unit: string, times: number[], series: Series[], format: (value: number) => string, least: number, past?: boolean, length?: string}} Chart past is for a period that does not end now, and length names one that does */

const size = 1000;
const shortestSpan = 30_000;
const day = 86_400_000;

/** @type {number | null} the time under the cursor */
let cursor = null;

/** @param {number | null | undefined} time */
function moveCursor(time) {
  cursor = time ?? null;
  redraw();
}

/**
 * The top of an axis: a round number whose half is round too.
 * @param {number} most
 */
function roundUp(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/** @param {Chart} chart */
export function chart({ title, unit, times, series, format, least, past, length }) {
  const end = times.at(-1) ?? 0;
  const span = Math.max(past ? 1 : shortestSpan, end - (times[0] ?? 0));
  const top = roundUp(Math.max(least, ...series.flatMap(({ values }) => values.filter(Number.isFinite))));
  const xs = times.map((time) => size * (1 - (end - time) / span));
  const at = cursor === null && past ? highest(series) : nearest(times, cursor ?? end);

  const plot = h(
    "svg.plot",
    {
      viewBox: `0 0 ${size} ${size}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title} over ${past ? "" : "the last "}${length ?? duration(span / 1000)}. The arrow keys move through time.`,
      ...cursorControls(times, at, span),
    },
    [0, size / 2, size].map((y) => h("line.grid", { x1: 0, x2: size, y1: y, y2: y })),
    series.map(({ tone, values }) => h("g", { class: tone }, trace(xs, values, top))),
    cursor !== null && h("line.cursor", { x1: xs[at], x2: xs[at], y1: 0, y2: size }),
  );
  const legend = series.map(({ label, tone, values }) => {
    const value = values[at] ?? NaN;
    return h("div", { class: tone }, h("dt", {}, label), h("dd", {}, Number.isFinite(value) ? format(value) : "–"));
  });
  return card(
    title,
    muted(cursor === null ? unit : (past || span > day ? dateAndTime : timeOfDay)(times[at] ?? end)),
    h("dl.legend", {}, legend),
    h(
      "div.chart",
      {},
      axis("y", [top, top / 2, 0].map(format)),
      plot,
      axis("x", past ? [end - span, end].map(dateAndTime) : [`${length} ago`, "now"]),
    ),
  );
}

/** @type {(name: string, labels: string[]) => Child} */
function axis(name, labels) {
  const marks = labels.map((label) => h("span", {}, label));
  return h("div.axis", { class: name, "aria-hidden": "true" }, marks);
}

/**
 * The index at which the first series peaks.
 * @param {Series[]} series
 */
const highest = ([first]) => first?.values.indexOf(Math.max(...first.values)) ?? 0;

/** @type {(times: number[], time: number) => number} */
function nearest(times, time) {
  const distances = times.map((other) => Math.abs(other - time));
  return distances.indexOf(Math.min(...distances));
}

/**
 * @param {number[]} times
 * @param {number} at the index under the cursor
 * @param {number} span
 */
function cursorControls(times, at, span) {
  return {
    tabindex: 0,
    onblur: () => queueMicrotask(() => moveCursor(null)),
    onpointerleave: () => moveCursor(null),
    onpointermove: (/** @type {PointerEvent & {currentTarget: Element}} */ event) => {
      const box = event.currentTarget.getBoundingClientRect();
      moveCursor((times.at(-1) ?? 0) - (span * (box.right - event.clientX)) / box.width);
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "ArrowLeft") moveCursor(times[Math.max(0, at - 1)]);
      if (event.key === "ArrowRight") moveCursor(times[at + 1]);
    },
  };
}

/**
 * The line of a series and the area under it, in one piece between gaps.
 * @type {(xs: number[], values: number[], top: number) => Child}
 */
function trace(xs, values, top) {
  let line = "";
  let area = "";
  values.forEach((value, index) => {
    if (!Number.isFinite(value)) return;
    const x = xs[index]?.toFixed(1);
    const point = `${x} ${(size * (1 - value / top)).toFixed(1)}`;
    const starts = !Number.isFinite(values[index - 1]);
    line += starts ? `M${point}h0` : `L${point}`;
    area += `${starts ? `M${x} ${size}` : ""}L${point}${Number.isFinite(values[index + 1]) ? "" : `V${size}z`}`;
  });
  return [h("path.area", { d: area }), h("path.line", { d: line })];
}
