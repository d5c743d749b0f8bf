// Tables, which become stacks of labelled values on a narrow screen, and their paging.

import { h } from "../dom.js";
import { currentRoute, href } from "../route.js";
import { empty } from "./widgets.js";

/** @import { Child } from "../dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: Row) => Child} cell
 * @property {string} [kind] classes for its width and alignment
 */

export const pageSize = 50;

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[] | null} rows
 * @param {(row: Row) => string} keyOf
 * @param {string} nothing what to say if there are no rows
 */
export function table(columns, rows, keyOf, nothing) {
  const head = columns.map(({ label, kind }) => h("th", { scope: "col", class: kind }, h("span", {}, label)));
  const body = rows?.map((row) => {
    const cells = columns.map(({ label, kind, cell }) => h("td", { class: kind, "data-label": label }, cell(row)));
    return h("tr", { key: keyOf(row) }, cells);
  });
  // The table stays when its list empties, since a row in it may be in use.
  return [h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)), !rows?.length && empty(nothing)];
}

/**
 * The cursor of the page that is shown. The address holds those of the pages
 * before it too, because the API pages only forwards.
 * @param {URLSearchParams} params
 * @param {string} [name] tells apart the lists of one page
 */
export const cursorOf = (params, name = "cursor") => params.getAll(name).at(-1);

/**
 * What to say of an empty page of a list. Only an empty first page shows that the list is empty.
 * @param {string} nothing what to say in that case
 * @param {string | undefined} next the cursor of the following page
 * @param {string} [name] as for cursorOf
 */
export function emptyPage(nothing, next, name = "cursor") {
  if (next) return "Nothing on this page. The next page searches further.";
  return cursorOf(currentRoute().params, name) ? "Nothing is left on this page. Go back to the previous one." : nothing;
}

/**
 * @param {string | undefined} next the cursor of the following page
 * @param {string} [name] as for cursorOf
 */
export function pager(next, name = "cursor") {
  const { page, params } = currentRoute();
  const trail = params.getAll(name);
  if (!next && trail.length === 0) return null;
  const query = Object.fromEntries([...params.keys()].map((key) => [key, params.getAll(key)]));
  /** @type {(label: string, cursors: string[] | false) => Child} */
  const step = (label, cursors) =>
    cursors
      ? h("a.button.small", { href: href(page, { ...query, [name]: cursors }) }, label)
      : h("span.button.small", { "aria-disabled": "true" }, label);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span.muted", {}, `Page ${trail.length + 1}`),
    step("Previous", trail.length > 0 && trail.slice(0, -1)),
    step("Next", next ? [...trail, next] : false),
  );
}
