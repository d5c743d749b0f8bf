// Keeps the page in step with the address and with the broker.

import { get, isStandby, messageOf, statusOf } from "./api.js";
import { dropMovedRows, patch } from "./dom.js";
import { setClock } from "./format.js";
import { batchPage } from "./pages/batch.js";
import { batchesPage } from "./pages/batches.js";
import { failuresPage } from "./pages/failures.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { overviewPage } from "./pages/overview.js";
import { planningPage } from "./pages/planning.js";
import { queuesPage } from "./pages/queues.js";
import { reservationsPage } from "./pages/reservations.js";
import { signIn } from "./pages/session.js";
import { workersPage } from "./pages/workers.js";
import { homePage, mayOpen, setSession } from "./roles.js";
import { currentRoute } from "./route.js";
import { closeDialogs } from "./ui/dialog.js";
import { shell } from "./ui/shell.js";
import { problem } from "./ui/widgets.js";

/** @import { Overview } from "./bodies.js" */
/** @import { Child } from "./dom.js" */
/** @import { Page } from "./route.js" */
/** @import { Outage } from "./ui/banners.js" */

/** @type {Map<string, Page>} */
const pages = new Map([
  ["overview", overviewPage],
  ["queues", queuesPage],
  ["jobs", jobsPage],
  ["job", jobPage],
  ["batches", batchesPage],
  ["batch", batchPage],
  ["workers", workersPage],
  ["reservations", reservationsPage],
  ["failures", failuresPage],
  ["planning", planningPage],
]);

/**
 * @typedef {object} State
 * @property {string} page the one that view describes
 * @property {() => Child} view
 * @property {Overview} [overview]
 * @property {Outage} [outage]
 * @property {boolean} [locked] the broker wants a token
 */

/** @type {State} */
let state = { page: "", view: () => null };
let live = true;
let timer = 0;
let latest = 0;

/** @returns {Promise<State>} */
async function load() {
  const { page: asked, params } = currentRoute();
  let page = asked;
  let overview;
  let reached = false;
  try {
    const session = await get("session");
    setSession(session);
    setClock(session.time);
    if (page === "overview") page = homePage();
    if (mayOpen("overview")) overview = await get("overview");
    reached = true;
    if (!mayOpen(page)) return { page, view: () => problem("Not for this token", "It sees only its tenant's jobs.") };
    const view = await pages.get(page)?.(params, overview);
    return { page, overview, view: view ?? (() => problem("No such page", "Pick one from the menu.")) };
  } catch (error) {
    const status = statusOf(error);
    if (status === 401) return { page: "sign-in", view: signIn, locked: true };
    if (reached && status !== 0 && (overview || status !== 503)) {
      const title = status === 404 ? "Not found" : "This page cannot be shown";
      return { page, overview, view: () => problem(title, messageOf(error)) };
    }
    const outage = { standby: status === 503 && (await isStandby()), message: messageOf(error) };
    return page === state.page ? { ...state, outage } : { page, view: () => null, outage };
  }
}

/** @param {boolean} timed whether the clock asked, and not the user */
async function update(timed) {
  clearTimeout(timer);
  const turn = ++latest;
  const loaded = await load();
  if (turn !== latest) return;

  const moved = state.page !== "" && state.page !== loaded.page;
  state = loaded;
  if (state.locked) closeDialogs();
  if (live && !state.locked && !document.hidden) timer = setTimeout(update, state.page === "job" ? 1000 : 2000, true);
  draw(timed && !moved);
  if (moved) scrollTo(0, 0);
  if (moved || state.locked) focusContent();
}

/** @param {boolean} gently */
function draw(gently) {
  const root = /** @type {HTMLElement} */ (document.getElementById("app"));
  const focused = document.activeElement;
  patch(root, state.locked ? state.view() : shell({ ...state, live, toggleLive }, state.view()), gently);
  dropMovedRows(root);
  if (!focused?.isConnected && document.activeElement === document.body) focusContent();
  document.title = [root.querySelector("h1")?.textContent, "evalbroker"].filter(Boolean).join(" · ");
}

function focusContent() {
  const target = document.querySelector(state.locked ? "main input" : "main");
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

function toggleLive() {
  live = !live;
  update(false);
}

addEventListener("hashchange", () => {
  closeDialogs();
  update(false);
});
// By the second click of a double click, another button may have moved under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target instanceof Element && event.target.closest("button"))) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
addEventListener("refresh", () => update(false));
addEventListener("redraw", () => draw(true));
document.addEventListener("visibilitychange", () => {
  if (document.hidden) clearTimeout(timer);
  else if (live) update(true);
});
update(false);
