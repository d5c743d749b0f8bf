// The live jobs, by class and by tenant.

import { get } from "../api.js";
import { h } from "../dom.js";
import { duration, number } from "../format.js";
import { table } from "../ui/table.js";
import { card, classLink, heading, meter, muted, tenantLink } from "../ui/widgets.js";

/** @import { Class, Tenant } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../route.js" */
/** @import { Column } from "../ui/table.js" */

const limit = 100;
const nothing = "No job is queued or running.";

/** @type {Page} */
export async function queuesPage(_, overview) {
  const [{ classes }, { tenants }] = await Promise.all([get("classes", { limit }), get("tenants", { limit })]);
  const counted = tenants?.length > 0 && h("p.hint", {}, "Worker time is counted since the tenant last had no jobs.");
  return () => [
    heading(
      "Queues",
      `${number(overview.queued)} queued · ${number(overview.running)} running · the longest queues first`,
    ),
    card("Classes", muted("Jobs that ask the same of a worker"), classTable(classes, false), cut(classes)),
    card("Tenants", muted("Worker time is shared by weight"), tenantTable(tenants), cut(tenants), counted),
  ];
}

/** @param {unknown[]} rows */
const cut = (rows) => rows.length === limit && h("p.hint", {}, `These are the ${limit} longest.`);

/** @type {(count: number, cap?: number) => Child} */
const capped = (count, cap) => [number(count), cap ? muted(` / ${number(cap)}`) : null];

/** @type {(row: {queued: number, max_queued?: number}, rows: {queued: number}[] | null) => Child} */
function depth({ queued, max_queued }, rows) {
  const longest = Math.max(...(rows ?? []).map((row) => row.queued));
  return h("span.gauge", {}, meter(queued, longest, "warn"), h("span", {}, capped(queued, max_queued)));
}

/** @param {Class} row */
function capableWorkers({ workers, available }) {
  if (workers === 0) return h("span.badge.bad", {}, "none");
  if (available === workers) return number(workers);
  const title = "The others are drained, quarantined, reserved or unreachable.";
  return h(available ? "span" : "span.badge.bad", { title }, `${number(available)} of ${number(workers)}`);
}

/** @type {(classes: Class[] | null, brief: boolean) => Child} */
export function classTable(classes, brief) {
  /** @type {Column<Class>[]} */
  const columns = [
    { label: "Class", cell: (row) => classLink(row.class) },
    { label: "Queued", kind: "number share", cell: (row) => depth(row, classes) },
    { label: "Running", kind: "number xs", cell: (row) => number(row.running) },
    { label: "Workers", kind: "number xs", cell: capableWorkers },
    {
      label: "Typical run",
      kind: "number s",
      cell: (row) => (row.typical_seconds ? duration(row.typical_seconds) : null),
    },
  ];
  return table(brief ? columns.slice(0, -1) : columns, classes, (row) => row.class, nothing);
}

/** @param {Tenant[] | null} tenants */
function tenantTable(tenants) {
  /** @type {Column<Tenant>[]} */
  const columns = [
    { label: "Tenant", cell: (row) => tenantLink(row.name) },
    { label: "Queued", kind: "number share", cell: (row) => depth(row, tenants) },
    { label: "Running", kind: "number xs", cell: (row) => capped(row.running, row.max_running) },
    { label: "Weight", kind: "number xs", cell: (row) => number(row.weight) },
    { label: "Worker time", kind: "number s", cell: (row) => duration(row.used_seconds) },
  ];
  return table(columns, tenants, (row) => row.name, nothing);
}
