// The address of each view. It lives in the fragment, so it can be shared and
// bookmarked, and users' text goes only in the fragment's query.

import { queryString } from "./api.js";

/** @import { Query } from "./api.js" */
/** @import { Overview } from "./bodies.js" */
/** @import { Child } from "./dom.js" */

/**
 * A page fetches what it shows, and returns a function that describes it. A submitter gets no overview.
 * @typedef {(params: URLSearchParams, overview: Overview) => Promise<() => Child>} Page
 */

/** @type {(page: string, query?: Query) => string} */
export const href = (page, query = {}) => `#/${page}${queryString(query)}`;

/** @type {(page: string, query?: Query) => void} */
export function go(page, query) {
  location.hash = href(page, query);
}

/**
 * Like go, for another view of the same page. An open dialog stays.
 * @type {(page: string, query?: Query) => void}
 */
export function narrow(page, query) {
  if (location.hash !== href(page, query)) history.pushState(null, "", href(page, query));
  refresh();
}

export function currentRoute() {
  const [page = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page: page || "overview", params: new URLSearchParams(query.join("?")) };
}

/** Asks the app to fetch the page again, after a change. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** Asks the app to draw what it has fetched again. */
export const redraw = () => dispatchEvent(new Event("redraw"));
