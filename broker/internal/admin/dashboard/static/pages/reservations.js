// Reservations. The page acts as an admin, who needs no reservation's token.

import { get, pathOf, post } from "../api.js";
import { h } from "../dom.js";
import { lines, number, plural } from "../format.js";
import { href } from "../route.js";
import { ask } from "../ui/dialog.js";
import { table } from "../ui/table.js";
import { button, chips, clipped, heading, muted, when, workerLink } from "../ui/widgets.js";

/** @import { Reservation } from "../bodies.js" */
/** @import { Page } from "../route.js" */
/** @import { Field } from "../ui/dialog.js" */
/** @import { Column } from "../ui/table.js" */

/** @type {Column<Reservation>[]} */
const columns = [
  { label: "Reservation", cell: (row) => clipped(row.name) },
  { label: "Worker", cell: (row) => workerLink(row.worker) },
  {
    label: "Holds",
    cell: (row) => chips(Object.entries(row.needs ?? {}).map((need) => need.join("="))) ?? muted("the whole worker"),
  },
  {
    label: "Live jobs",
    kind: "number s",
    cell: (row) => h("a", { href: href("jobs", { header: `meta.reservation=${row.name}` }) }, number(row.jobs)),
  },
  { label: "Expires", kind: "number s", cell: (row) => when(row.expires_at) },
  {
    label: "Actions",
    kind: "action two",
    cell: (row) => [
      button("Renew", () => renew(row), { kind: "small", of: row.name }),
      button("Release", () => release(row), { kind: "small danger", of: row.name }),
    ],
  },
];

/** @type {Page} */
export async function reservationsPage() {
  const { reservations } = await get("reservations");
  return () => [
    heading(
      "Reservations",
      "Workers, or parts of them, that run only the jobs that name the reservation",
      button("Reserve a worker", reserve, { kind: "primary", icon: "add" }),
    ),
    h(
      "section.card",
      { "aria-label": "Reservations" },
      table(columns, reservations, (row) => row.name, "Nothing is reserved."),
    ),
  ];
}

/** @type {(value: string) => Field} */
const ttlField = (value) => ({
  name: "ttl",
  label: "Expires after",
  value,
  hint: "Such as 10m, 2h or 1d, unless it is renewed.",
});

/** @param {string} [text] */
function readNeeds(text) {
  const needs = new Map();
  for (const line of lines(text)) {
    const [name, amount, ...rest] = line.split("=").map((part) => part.trim());
    if (!name || !amount || rest.length) throw new Error(`Resources: write "${line}" as name=amount, such as cpu=2.`);
    if (needs.has(name)) throw new Error(`Resources: ${name} is given twice.`);
    needs.set(name, amount);
  }
  return Object.fromEntries(needs);
}

function reserve() {
  ask({
    title: "Reserve a worker",
    confirm: "Reserve",
    fields: [
      { name: "name", label: "Name", required: true, hint: "Jobs ask for it with meta.reservation=NAME." },
      { name: "worker", label: "Worker", hint: "Leave it empty to pick one by its headers." },
      { name: "headers", label: "Headers", type: "lines", placeholder: "env=c" },
      {
        name: "needs",
        label: "Resources",
        type: "lines",
        placeholder: "cpu=2",
        hint: "One a line. With none, the whole worker.",
      },
      ttlField("10m"),
    ],
    async run({ name, worker, headers, needs, ttl }) {
      const body = {
        name: name?.trim(),
        worker: worker?.trim(),
        headers: lines(headers),
        needs: readNeeds(needs),
        ttl: ttl?.trim(),
      };
      const made = /** @type {Reservation} */ (await post("reservations", body));
      return `Reserved ${made.worker}.`;
    },
  });
}

/** @param {Reservation} reservation */
function renew({ name, ttl }) {
  ask({
    title: "Renew this reservation",
    text: chips([name]),
    fields: [ttlField(ttl.replace(/(?<=h)0m|(?<=m)0s/g, ""))],
    confirm: "Renew",
    async run(values) {
      await post(pathOf("reservations", name, "renew"), { force: true, ttl: values.ttl?.trim() });
      return "The reservation was renewed.";
    },
  });
}

/** @param {Reservation} reservation */
function release({ name }) {
  const path = pathOf("reservations", name, "release");
  ask({
    title: "Release this reservation?",
    text: [chips([name]), h("p", {}, "Its worker takes other jobs again. A running job goes on.")],
    confirm: "Release",
    danger: true,
    async preview() {
      const { also_failed: failed = 0 } = await post(path, { force: true, dry_run: true });
      const cost = `This will fail ${plural(failed, "job")}: its queued ones, and those that need them.`;
      return { text: failed ? h("strong", {}, cost) : "No job waits for it.", confirm: "Release" };
    },
    async run() {
      const { also_failed: failed } = await post(path, { force: true });
      return `The reservation was released.${failed ? ` That failed ${plural(failed, "job")}.` : ""}`;
    },
  });
}
