// The fleet: connected workers with what they hold, and those that departed.

import { get, pathOf, post } from "../api.js";
import { h } from "../dom.js";
import { amountValue, bytes, dateAndTime, number, plural, relative } from "../format.js";
import { href } from "../route.js";
import { act, ask } from "../ui/dialog.js";
import { connectedWorkers } from "../ui/shell.js";
import { cursorOf, emptyPage, pager, pageSize, table } from "../ui/table.js";
import {
  badge,
  button,
  card,
  chips,
  empty,
  facts,
  heading,
  jobLink,
  link,
  messageNote,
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

const states = ["idle", "busy", "draining", "quarantined", "away", "dead", "left"];
const jobsShown = 3;

/** @param {string} state */
const departed = (state) => state === "dead" || state === "left";

/** @param {Worker} worker the broker waits for it: after a restart, or because it is drained */
const awaited = (worker) => !worker.joined_at;

/** @param {Worker} worker */
const connected = (worker) => !departed(worker.state) && !awaited(worker);

/** @param {Worker} worker ReCodEx workers may share a name */
const keyOf = (worker) => `${worker.joined_at} ${worker.name}`;

/** @type {Column<Worker>[]} */
const connectedColumns = [
  { label: "Worker", cell: identity },
  { label: "State", kind: "fifth", cell: standing },
  { label: "Headers", cell: (worker) => chips(worker.headers) },
  { label: "In use", kind: "l", cell: usage },
  { label: "Running", cell: runningJobs },
  { label: "Load", kind: "number xxs", cell: ({ load }) => (load ? number(load) : null) },
  { label: "Action", kind: "action m", cell: action },
];

/** @type {Column<Worker>[]} */
const awaitedColumns = [
  { label: "Worker", cell: identity },
  { label: "State", kind: "m", cell: (worker) => badge(worker.state) },
  { label: "Why", kind: "share", cell: (worker) => note(worker.reason) },
  { label: "Was running", cell: runningJobs },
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
  const all = workers ?? [];
  /** @type {(title: string, columns: Column<Worker>[], rows: Worker[]) => Child} */
  const section = (title, columns, rows) => rows.length > 0 && card(title, null, table(columns, rows, keyOf, ""));
  const nothing = state === "left" ? "No worker has left." : `No worker is ${state || "connected"}.`;
  return () => [
    name
      ? heading(name, "Worker", h("a.button", { href: href("jobs", { worker: name }) }, "Its jobs"))
      : heading("Workers", `${plural(connectedWorkers(overview), "worker")} connected`),
    !name && stateTabs("workers", { state }, states, overview.workers),
    name && all.map(quarantineCard),
    section("Connected", connectedColumns, all.filter(connected)),
    section("Not connected yet", awaitedColumns, all.filter(awaited)),
    section(
      "Departed",
      departedColumns,
      all.filter((worker) => departed(worker.state)),
    ),
    all.length === 0 && h("section.card", {}, empty(emptyPage(nothing, next))),
    pager(next),
  ];
}

/** @param {Worker[] | null} workers */
export function fleetTable(workers) {
  /** @type {Column<Worker>[]} */
  const columns = [
    { label: "Worker", cell: (worker) => [workerLink(worker.name), reservedFor(worker)] },
    { label: "State", kind: "m", cell: stateBadge },
    {
      label: "Slots in use",
      kind: "number share",
      cell: (worker) => connected(worker) && h("span.gauge", {}, slots(worker)),
    },
  ];
  return table(columns, workers, keyOf, "No worker is connected. Start one with evalbroker worker.");
}

/** @param {Worker} worker */
function identity({ name, hwgroup, protocol, address, features }) {
  return [
    workerLink(name),
    note([hwgroup, protocol === "recodex" && "ReCodEx", features?.join(", ")].filter(Boolean).join(" · ")),
    note(address),
  ];
}

/**
 * The state, or the word that says more.
 * @param {Worker} worker
 */
function stateBadge({ state, safe_to_stop: safe, overruns, failures, protocol }) {
  if (safe) return badge("drained");
  if (overruns && protocol === "recodex") return badge("stuck");
  return badge(failures && (state === "idle" || state === "busy") ? "failing" : state);
}

/** @param {Worker} worker */
const reservedFor = ({ reservations }) =>
  reservations?.map((name) => h("span.note", {}, link(`reserved: ${name}`, "reservations", {})));

/**
 * @param {string} outputs
 * @param {string} [obstacle]
 */
const handover = (outputs, obstacle) =>
  h("span.note.whole", {}, obstacle ? `cannot hand over ${outputs}: ${obstacle}` : `handing over ${outputs}`);

/** @param {Worker} worker */
function standing(worker) {
  const { name, reason, until, quarantine, drained, sole_outputs: outputs } = worker;
  const evidence = quarantine && [
    h("span.note", {}, when(quarantine.since), `, after ${plural(quarantine.failures, "failed attempt")}`),
    messageNote(quarantine.error),
    h("span.note", {}, h("a", { href: href("workers", { name }) }, "Show the evidence")),
  ];
  return [
    stateBadge(worker),
    (evidence && !drained) || !reason ? evidence : h("span.note.whole", {}, reason),
    outputs ? handover(plural(outputs, "output"), worker.no_handover) : null,
    until && note(`tried again ${relative(until)}`),
    reservedFor(worker),
  ];
}

/** @param {Worker} worker */
function quarantineCard({ name, quarantine, until }) {
  if (!quarantine) return null;
  const { since, failures, error, jobs } = quarantine;
  return card(
    "Quarantine",
    null,
    facts({
      Since: `${dateAndTime(since)} (${relative(since)})`,
      Until: until && `${dateAndTime(until)} (${relative(until)})`,
      Failed: link(`${plural(failures, "attempt")} in a row`, "jobs", { worker: name }),
      "Succeeded elsewhere": jobs.map(jobLink),
      "Last error": error && h("pre", {}, error),
    }),
  );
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
function runningJobs({ name, running, overruns }) {
  /** @param {string} id */
  const ended = (id) => {
    const overrun = overruns?.find(({ job }) => job === id);
    return overrun && h("span.note", {}, `${overrun.status.replace("_", " ")} `, when(overrun.ended_at));
  };
  const more = (running?.length ?? 0) - jobsShown;
  return [
    running?.slice(0, jobsShown).map((id) => h("div", { key: id }, jobLink(id), ended(id))),
    more > 0 && link(`and ${number(more)} more`, "jobs", { state: "running", worker: name }),
  ];
}

/** @param {Worker} worker */
function action({ name, state, drained }) {
  const options = { kind: "small", of: name };
  const resume = () => act(post(pathOf("workers", name, "resume")), "The worker is no longer held back.");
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
    text: [
      chips([name]),
      h("p", {}, "It finishes what it runs and gets no more until you resume it, even if it restarts."),
    ],
    confirm: "Drain",
    async preview() {
      const { workers } = /** @type {{workers: Worker[]}} */ (await get(pathOf("workers", name)));
      const count = workers.filter(connected).length;
      if (count < 2) return { text: null, confirm: "Drain" };
      const text = h("strong", {}, `${number(count)} connected workers have this name, and all are drained together.`);
      return { text, confirm: `Drain ${plural(count, "worker")}` };
    },
    run: () => post(pathOf("workers", name, "drain")).then(() => "The worker gets no more jobs."),
  });
}
