// The frame around every page: the menu, the banners and the switch for live updates.

import { h } from "../dom.js";
import { compact } from "../format.js";
import { signedInAs, signOutButton } from "../pages/session.js";
import { isAdmin, mayOpen } from "../roles.js";
import { href } from "../route.js";
import { backupButton } from "./backup.js";
import { banners } from "./banners.js";
import { icon } from "./icons.js";

/** @import { Overview } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Outage } from "./banners.js" */
/** @import { Icon } from "./icons.js" */

/** @typedef {{page: string, overview?: Overview, outage?: Outage, live: boolean, toggleLive: () => void}} Frame */

/** The menu's entry for each page that has none of its own. */
const lists = new Map(Object.entries({ job: "jobs", batch: "batches" }));

/** @param {Overview} overview */
export function connectedWorkers({ workers }) {
  return ["idle", "busy", "draining", "quarantined"].reduce((sum, state) => sum + (workers?.[state] ?? 0), 0);
}

/** @type {(frame: Frame, content: Child) => Child} */
export function shell(frame, content) {
  const { page, overview, outage } = frame;
  const skip = () => document.querySelector("main")?.focus();
  return h(
    "div.shell",
    {},
    h("button.button.skip", { type: "button", onclick: skip }, "Skip to the content"),
    h(
      "aside",
      {},
      h("a.brand", { href: href("overview") }, h("img", { src: "logo.svg", alt: "" }), "evalbroker"),
      menu(lists.get(page) ?? page, overview),
      tools(frame),
    ),
    h(
      "main",
      { tabindex: -1 },
      banners(overview, outage),
      h("div.page", { key: page, class: outage && "old" }, content),
    ),
  );
}

/** @type {(current: string, overview?: Overview) => Child} */
function menu(current, overview) {
  /** @type {(page: Icon, label: string, count?: number, tone?: string) => Child} */
  const item = (page, label, count, tone) =>
    mayOpen(page) &&
    h(
      "a",
      { href: href(page), "aria-current": page === current && "page" },
      icon(page),
      label,
      count ? h("span.count", { class: tone }, compact(count)) : null,
    );
  return h(
    "nav.menu",
    { "aria-label": "Main" },
    item("overview", "Overview"),
    item("queues", "Queues", overview?.queued),
    item("jobs", "Jobs"),
    item("batches", "Batches"),
    item("workers", "Workers", overview && connectedWorkers(overview)),
    item("reservations", "Reservations", overview?.reservations),
    item("failures", "Failures", overview?.parked, "bad"),
    item("planning", "Planning"),
  );
}

/** @param {Frame} frame */
function tools({ live, outage, toggleLive }) {
  const light = h("span.light", { class: !live ? "plain" : outage ? "bad" : "good" });
  const title = live ? "Stop updating the page" : "Keep the page up to date";
  return h(
    "div.tools",
    {},
    signedInAs(),
    isAdmin() && backupButton(),
    signOutButton(),
    h(
      "button",
      { type: "button", onclick: toggleLive, title },
      light,
      !live ? "Not updating" : outage ? "Retrying" : "Live",
    ),
  );
}
