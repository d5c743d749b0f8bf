// Reservations. The broker tells a token only to its holder, so this tab keeps
// those of the reservations that it made, and asks for any other.

import { get, pathOf, post } from "../api.js";
import { h } from "../dom.js";
import { lines, number } from "../format.js";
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

/** @param {string} name */
const tokenKey = (name) => `evalbroker.reservation.${name}`;

/** @type {(name: string) => Field} */
const tokenField = (name) => ({
  name: "token",
  label: "Token",
  value: sessionStorage.getItem(tokenKey(name)) ?? "",
  required: true,
  hint: "Given to whoever made the reservation. It is filled in if this tab did.",
});

/** @type {(value: string) => Field} */
const ttlField = (value) => ({
  name: "ttl",
  label: "Expires after",
  value,
  hint: "Such as 30s, 10m or 2h, unless it is renewed.",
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
      sessionStorage.setItem(tokenKey(made.name), made.token ?? "");
      return "Reserved. This tab keeps the token, and Renew shows it.";
    },
  });
}

/** @param {Reservation} reservation */
function renew({ name, ttl }) {
  ask({
    title: "Renew this reservation",
    text: chips([name]),
    fields: [ttlField(ttl), tokenField(name)],
    confirm: "Renew",
    async run(values) {
      await post(pathOf("reservations", name, "renew"), { token: values.token?.trim(), ttl: values.ttl?.trim() });
      return "The reservation was renewed.";
    },
  });
}

/** @param {Reservation} reservation */
function release({ name }) {
  ask({
    title: "Release this reservation?",
    text: [chips([name]), "Its worker takes other jobs again, and the jobs that still wait for it fail."],
    fields: [tokenField(name)],
    confirm: "Release",
    danger: true,
    async run({ token }) {
      await post(pathOf("reservations", name, "release"), { token: token?.trim() });
      sessionStorage.removeItem(tokenKey(name));
      return "The reservation was released.";
    },
  });
}
