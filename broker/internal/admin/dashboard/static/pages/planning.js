// What a period's jobs used, and how many workers they would have needed.

import { getAtLength, messageOf } from "../api.js";
import { h } from "../dom.js";
import { currentRoute, go, href, redraw, refresh } from "../route.js";
import { field, submitted } from "../ui/dialog.js";
import { card, empty, heading, muted } from "../ui/widgets.js";
import { planView } from "./planning-plan.js";
import { usageGroups, usageSummary } from "./planning-usage.js";

/** @import { Query } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../route.js" */
/** @import { Field } from "../ui/dialog.js" */

/** @typedef {Record<string, string | undefined>} Choice what the address says */

/** The periods that end now, with their hours. */
const recent = [
  { last: "1h", label: "Last hour", hours: 1 },
  { last: "24h", label: "Last day", hours: 24 },
  { last: "7d", label: "Last week", hours: 7 * 24 },
  { last: "30d", label: "Last 30 days", hours: 30 * 24 },
];

/** @type {Field[]} */
const periodFields = [
  { name: "since", label: "Since", type: "datetime-local" },
  { name: "until", label: "Until", type: "datetime-local" },
  { name: "tenant", label: "Tenant" },
  { name: "batch", label: "Batch" },
  { name: "class", label: "Class" },
];

/** @type {Field[]} */
const planFields = [
  { name: "wait", label: "95% of the jobs may wait up to", placeholder: "30s" },
  { name: "workers", label: "Sizes to try", placeholder: "2, 4, 8" },
];

/** @typedef {{key: string, stop: AbortController, body?: any, error?: string}} Answer */

/**
 * The latest answer of each route. These cost the broker seconds, so a timed update does not ask again.
 * @type {Map<string, Answer>}
 */
const answers = new Map();

/** @param {string} route */
function forget(route) {
  answers.get(route)?.stop.abort();
  answers.delete(route);
}

addEventListener("hashchange", () => currentRoute().page === "planning" || ["usage", "plan"].forEach(forget));

/**
 * Starts a request, unless the same one has been made. The page is drawn again when it ends.
 * @type {(route: string, query: Query, last: string | undefined, now: string) => Answer}
 */
function ask(route, query, last, now) {
  const key = JSON.stringify([query, last]);
  const known = answers.get(route);
  if (known?.key === key) return known;
  forget(route);
  /** @type {Answer} */
  const answer = { key, stop: new AbortController() };
  answers.set(route, answer);
  const hours = recent.find((period) => period.last === last)?.hours;
  const since = hours ? new Date(Date.parse(now) - hours * 3_600_000).toISOString() : query.since;
  getAtLength(route, { ...query, since }, answer.stop.signal)
    .then((body) => (answer.body = body))
    .catch((error) => (answer.error = messageOf(error)))
    .finally(redraw);
  return answer;
}

/** @type {Page} */
export async function planningPage(params, { time }) {
  /** @type {Choice} */
  const choice = Object.fromEntries([...params].filter(([, value]) => value));
  const { since, until, tenant, batch, by = "tenant", wait, workers } = choice;
  const last = since || until ? undefined : (recent.find((period) => period.last === choice.last)?.last ?? "24h");
  const period = { since, until, tenant, batch, class: choice.class };
  const usage = ask("usage", { ...period, by }, last, time);
  const plan = choice.replay ? ask("plan", { ...period, wait, workers }, last, time) : void forget("plan");

  /** @type {(change: Choice) => string} */
  const but = (change) => href("planning", { ...choice, ...change });
  const periods = recent.map((other) => [
    other.label,
    but({ last: other.last, since: "", until: "" }),
    other.last === last,
  ]);
  const groupings = ["tenant", "batch", "class", "worker"].map((other) => [
    `By ${other}`,
    but({ by: other }),
    other === by,
  ]);
  return () => [
    heading("Planning", "What finished jobs used, and how many workers they need"),
    tabs("Period", periods),
    h("section.card.bare", { "aria-label": "Filter" }, periodForm(choice)),
    usage.body ? usageSummary(usage.body) : h("section.card", {}, pending(usage, "Reading the history…")),
    card(
      "How many workers?",
      muted("A simulation, which runs no job"),
      planForm(choice),
      !plan && empty("Replay the jobs that arrived in this period through the scheduler, on fleets of other sizes."),
      plan && (plan.body ? planView(plan.body) : pending(plan, "Replaying…")),
    ),
    tabs("Grouping", groupings),
    usage.body && usageGroups(usage.body),
  ];
}

/** @type {(answer: Answer, doing: string) => Child} */
const pending = ({ error }, doing) =>
  error ? h("p.empty.bad", { role: "alert" }, error) : h("p.empty", { role: "status" }, doing);

/** @type {(name: string, links: (string | boolean)[][]) => Child} each link is its label, its target and whether it is shown */
function tabs(name, links) {
  const items = links.map(([label, target, shown]) =>
    h("a", { href: target, "aria-current": shown && "true" }, String(label)),
  );
  return h("nav.tabs", { "aria-label": name }, items);
}

/**
 * Goes to a choice, and asks the broker again even if it is the same one.
 * @type {(choice: Choice, ...routes: string[]) => void}
 */
function show(choice, ...routes) {
  routes.forEach(forget);
  if (href("planning", choice) === location.hash) refresh();
  else go("planning", choice);
}

/**
 * A time as a field shows it, which is in the browser's zone. The address has it in UTC, so that it can be shared.
 * @param {string} [time]
 */
function inField(time = "") {
  const date = new Date(time);
  return isNaN(+date) ? "" : new Date(+date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** @param {string} [local] */
const inAddress = (local) => local && new Date(local).toJSON();

/** @param {Choice} choice */
function periodForm(choice) {
  /** @type {Choice} */
  const shown = { ...choice, since: inField(choice.since), until: inField(choice.until) };
  const onsubmit = submitted((values) =>
    show(
      { ...choice, ...trimmed(values), since: inAddress(values.since), until: inAddress(values.until) },
      "usage",
      "plan",
    ),
  );
  return form(periodFields, shown, "Show", onsubmit);
}

/** @param {Choice} choice */
function planForm(choice) {
  const onsubmit = submitted((values) => show({ ...choice, ...trimmed(values), replay: "1" }, "plan"));
  return form(planFields, choice, "Replay", onsubmit);
}

/** @param {Record<string, string>} values */
const trimmed = (values) => Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value.trim()]));

/** @type {(fields: Field[], values: Choice, action: string, onsubmit: (event: any) => void) => Child} */
const form = (fields, values, action, onsubmit) =>
  h(
    "form.filters",
    { onsubmit },
    fields.map((each) => field({ ...each, value: values[each.name] })),
    h("div.actions", {}, h("button.button", {}, action)),
  );
