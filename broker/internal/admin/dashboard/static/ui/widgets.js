// The small pieces that pages are made of.

import { h } from "../dom.js";
import { dateAndTime, gist, number, relative } from "../format.js";
import { mayChange, mayOpen } from "../roles.js";
import { href } from "../route.js";
import { icon } from "./icons.js";

/** @import { Query } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Icon } from "./icons.js" */

/** The colour of each state of a job, an attempt, a worker or a report. */
const tones = new Map(
  Object.entries({
    good: ["succeeded", "ok", "idle", "completed", "drained"],
    active: ["running", "busy"],
    warn: ["queued", "draining", "internal_error", "lost", "waiting", "away"],
    bad: ["failed", "timed_out", "quarantined", "dead", "error", "aborted", "parked", "failing", "stuck"],
  }).flatMap(([tone, states]) => states.map((state) => [state, tone])),
);

/** @param {string} state */
export const toneOf = (state) => tones.get(state.toLowerCase()) ?? "plain";

/** @param {string} state */
export const badge = (state) => h("span.badge", { class: toneOf(state) }, state.toLowerCase().replaceAll("_", " "));

/** @param {Child} content */
export const muted = (content) => h("span.muted", {}, content);

/**
 * Users' text on one line, cut to the room that there is.
 * @param {string} text
 */
export const clipped = (text) => h("span.clip", { title: text }, text);

/**
 * Users' text as a second line under something, cut after a few lines.
 * @param {string} [text]
 */
export const note = (text) => text && h("span.note", { title: text }, text);

/**
 * A job's message as a note: how the job ended, and the end of what it printed.
 * @param {string} [message]
 */
export const messageNote = (message) => message && h("span.note", { title: message }, gist(message));

/** @type {(text: string, page: string, query: Query) => Child} */
export const link = (text, page, query) =>
  mayOpen(page) ? h("a.clip", { href: href(page, query), title: text }, text) : clipped(text);

/** @param {string} id */
export const jobLink = (id) => h("a.clip.mono", { href: href("job", { id }), title: id }, id);

/** @param {string} [name] */
export const workerLink = (name) => name && link(name, "workers", { name });

/** @param {string} name */
export const classLink = (name) => (name ? link(name, "jobs", { class: name }) : muted("any worker"));

/** @param {string} name */
export const tenantLink = (name) => (name ? link(name, "jobs", { tenant: name }) : muted("no tenant"));

/** @param {string} [time] */
export const when = (time) => time && h("time", { datetime: time, title: dateAndTime(time) }, relative(time));

/** @param {string[] | null} [texts] */
export function chips(texts) {
  const items = texts?.map((text) => h("span.chip.clip", { title: text }, text));
  return items?.length ? h("span.chips", {}, items) : null;
}

/**
 * A button that changes something. A viewer is shown none.
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {{kind?: string, icon?: Icon, of?: string}} [options] "of" tells a screen reader which row the button is in
 */
export function button(label, onclick, options = {}) {
  const props = { type: "button", class: options.kind, onclick, "aria-label": options.of && `${label} ${options.of}` };
  return mayChange() && h("button.button", props, options.icon && icon(options.icon), label);
}

/**
 * A bar that is filled to the share of part in whole.
 * @type {(part: number, whole: number, tone: string) => Child}
 */
export function meter(part, whole, tone) {
  const width = `${part > 0 ? Math.max(2, Math.min(100, (100 * part) / whole)) : 0}%`;
  return h("svg.meter", { class: tone, "aria-hidden": "true" }, h("rect", { width, height: "100%", rx: 3 }));
}

/** @type {(title: string, subtitle: Child, ...actions: Child[]) => Child} */
export const heading = (title, subtitle, ...actions) =>
  h("header.heading", {}, h("div.titles", {}, h("h1", {}, title), h("p", {}, subtitle)), h("div.actions", {}, actions));

/** @type {(title: string, aside: Child, ...content: Child[]) => Child} */
export const card = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", {}, h("h2", {}, title), aside), content);

/** @param {string} text */
export const empty = (text) => h("p.empty", {}, text);

/** @type {(title: string, text: string) => Child} */
export const problem = (title, text) => h("div.problem", {}, icon("failures"), h("h1", {}, title), h("p", {}, text));

/**
 * Labelled values. Those that are not set are left out.
 * @param {Record<string, Child>} values
 */
export function facts(values) {
  const items = Object.entries(values).map(
    ([label, value]) => value && h("div", {}, h("dt", {}, label), h("dd", {}, value)),
  );
  return h("dl.facts", {}, items);
}

/**
 * Links that narrow a list to one state.
 * @param {string} page
 * @param {Query} query the list's filter
 * @param {string[]} states
 * @param {Record<string, number> | null} counts
 */
export function stateTabs(page, query, states, counts) {
  const tabs = ["", ...states].map((state) => {
    const count = counts?.[state];
    const props = { href: href(page, { ...query, state }), "aria-current": state === (query.state ?? "") && "true" };
    return h("a", props, state || "all", count ? h("span.count", {}, number(count)) : null);
  });
  return h("nav.tabs", { "aria-label": "State" }, tabs);
}
