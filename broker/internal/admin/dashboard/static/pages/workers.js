// The fleet: connected workers with what they hold, and those that departed.

import { get, pathOf, post } from "../api.js";
import { h } from "../dom.js";
import { amountValue, bytes, number, plural, relative } from "../format.js";
import { href } from "../route.js";
import { act, ask } from "../ui/dialog.js";
import { connectedWorkers } from "../ui/shell.js";
import { cursorOf, pager, pageSize, table } from "../ui/table.js";
import {
  badge,
  button,
  card,
  chips,
  heading,
  jobLink,
  link,
  meter,
  muted,
  note,
  stateTabs,
  when,
  workerLink,
} from "../ui/widgets.js";

/** @import { Worker } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../route.js" */
/** @import { Column } from "../ui/table.js" */

const states = ["idle", "busy", "draining", "quarantined", "dead", "left"];
const jobsShown = 3;

/** @param {string} state */
const departed = (state) => state === "dead" || state === "left";

/** @param {Worker} worker one that never joined is drained, and known only by name */
const away = (worker) => departed(worker.state) || !worker.joined_at;

/** @param {Worker} worker ReCodEx workers may share a name */
const keyOf = (worker) => `${worker.joined_at} ${worker.name}`;

/** @type {Column<Worker>[]} */
const connectedColumns = [
  { label: "Worker", cell: identity },
  { label: "State", kind: "m", cell: standing },
  { label: "Headers", cell: (worker) => chips(worker.headers) },
  { label: "In use", kind: "l", cell: usage },
  { label: "Running", cell: runningJobs },
  { label: "Load", kind: "number xxs", cell: ({ load }) => (load ? number(load) : null) },
  { label: "Action", kind: "action m", cell: action },
];

/** @type {Column<Worker>[]} */
const departedColumns = [
  { label: "Worker", cell: identity },
  { label: "State", kind: "m", cell: (worker) => badge(worker.state) },
  { label: "Headers", cell: (worker) => chips(worker.headers) },
  { label: "Why", kind: "share", cell: (worker) => note(worker.reason) },
  { label: "When", kind: "number s", cell: (worker) => when(worker.departed_at) },
  { label: "Action", kind: "action m", cell: action },
];

/** @type {Page} */
export async function workersPage(params, overview) {
  const name = params.get("name");
  const state = params.get("state") ?? "";
  /** @type {{workers: Worker[] | null, next?: string}} */
  const { workers, next } = await (name
    ? get(pathOf("workers", name))
    : get("workers", { state, limit: pageSize, cursor: cursorOf(params) }));
  const here = workers?.filter((worker) => !away(worker)) ?? [];
  const gone = workers?.filter(away) ?? [];
  const nothing = state ? `No worker is ${state}.` : "No worker is connected.";
  const showHere = here.length > 0 || (!departed(state) && gone.length === 0);
  return () => [
    name
      ? heading(name, "Worker", h("a.button", { href: href("jobs", { worker: name }) }, "Its jobs"))
      : heading("Workers", `${plural(connectedWorkers(overview), "worker")} connected`),
    !name && stateTabs("workers", { state }, states, overview.workers),
    showHere && card("Connected", null, table(connectedColumns, here, keyOf, nothing)),
    (gone.length > 0 || !showHere) &&
      card("Departed", null, table(departedColumns, gone, keyOf, "None departed lately.")),
    pager(next),
  ];
}

/** @param {Worker[] | null} workers */
export function fleetTable(workers) {
  /** @type {Column<Worker>[]} */
  const columns = [
    { label: "Worker", cell: (worker) => workerLink(worker.name) },
    { label: "State", kind: "m", cell: (worker) => badge(worker.state) },
    {
      label: "Slots in use",
      kind: "number share",
      cell: (worker) => !away(worker) && h("span.gauge", {}, slots(worker)),
    },
  ];
  return table(columns, workers, keyOf, "No worker is connected. Start one with evalbroker worker.");
}

/** @param {Worker} worker */
function identity({ name, hwgroup, protocol, address, features }) {
  return [
    workerLink(name),
    note([hwgroup, protocol === "recodex" && "ReCodEx", address].filter(Boolean).join(" · ")),
    note(features?.join(", ")),
  ];
}

/** @param {Worker} worker */
function standing({ state, reason, until, reservations, sole_outputs: outputs }) {
  return [
    badge(state),
    note(reason),
    outputs ? note(`handing over ${plural(outputs, "output")}`) : null,
    until && note(`tried again ${relative(until)}`),
    reservations?.map((name) => h("span.note", {}, link(`reserved: ${name}`, "reservations", {}))),
  ];
}

/** @param {string} amount */
const readable = (amount) => (amountValue(amount) >= 2 ** 20 ? bytes(amountValue(amount)) : amount);

/** @type {(used: string, all: string) => Child} */
const share = (used, all) => [
  meter(amountValue(used), amountValue(all), amountValue(used) > amountValue(all) ? "bad" : "active"),
  h("span", {}, readable(used), muted(` / ${readable(all)}`)),
];

/** @param {Worker} worker */
const slots = (worker) => share(String(worker.running?.length ?? 0), String(worker.slots));

/** @param {Worker} worker */
function usage(worker) {
  const resources = Object.entries(worker.resources ?? {});
  const used = new Map(Object.entries(worker.used ?? {}));
  return h(
    "div.usage",
    {},
    [muted("slots"), slots(worker)],
    resources.map(([name, all]) => [h("span.muted.clip", { title: name }, name), share(used.get(name) ?? "0", all)]),
  );
}

/** @param {Worker} worker */
function runningJobs({ name, running }) {
  const more = (running?.length ?? 0) - jobsShown;
  return [
    running?.slice(0, jobsShown).map((id) => h("div", { key: id }, jobLink(id))),
    more > 0 && link(`and ${number(more)} more`, "jobs", { state: "running", worker: name }),
  ];
}

/** @param {Worker} worker */
function action({ name, state, drained }) {
  const options = { kind: "small", of: name };
  const resume = () => act(post(pathOf("workers", name, "resume")), "The worker may take jobs again.");
  if (drained) return button("Resume", resume, options);
  return [
    state === "quarantined" && button("Lift quarantine", resume, options),
    button("Drain", () => drain(name), options),
  ];
}

/** @param {string} name */
function drain(name) {
  ask({
    title: "Drain this worker?",
    text: [chips([name]), "It finishes what it runs and gets no more until you resume it, even if it restarts."],
    confirm: "Drain",
    run: () => post(pathOf("workers", name, "drain")).then(() => "The worker is draining."),
  });
}
