// The conditions that an operator must see on every page, and the switches for two of them.

import { post } from "../api.js";
import { h } from "../dom.js";
import { plural, timeOfDay } from "../format.js";
import { href } from "../route.js";
import { act, ask } from "./dialog.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

/** @import { Overview } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Icon } from "./icons.js" */

/** @typedef {{standby: boolean, message: string}} Outage why the broker's state cannot be read */

const paused = "Running jobs go on, but no other starts.";
const frozen = "New jobs are rejected. Those already accepted are kept.";

const resume = () => act(post("resume"), "The pause has ended.");
const unfreeze = () => act(post("unfreeze"), "The freeze has ended.");

const pause = () =>
  ask({ title: "Pause the broker?", text: paused, confirm: "Pause", run: () => post("pause").then(() => "Paused.") });

const freeze = () =>
  ask({
    title: "Freeze the broker?",
    text: frozen,
    confirm: "Freeze",
    danger: true,
    run: () => post("freeze").then(() => "Frozen."),
  });

/** @param {Overview} overview */
export const switches = (overview) => [
  overview.paused ? button("Resume", resume, { icon: "play" }) : button("Pause", pause, { icon: "pause" }),
  overview.frozen ? button("Unfreeze", unfreeze, { icon: "freeze" }) : button("Freeze", freeze, { icon: "freeze" }),
];

/** @type {(tone: string, symbol: Icon, title: string, text: string, action?: Child) => Child} */
const banner = (tone, symbol, title, text, action) =>
  h("div.banner", { class: tone, key: title }, icon(symbol), h("p", {}, h("strong", {}, title), " ", text), action);

/** @type {(overview?: Overview, outage?: Outage) => Child} */
export function banners(overview, outage) {
  return h(
    "div.banners",
    { role: "status" },
    outage ? outageBanner(outage, overview) : overview && conditions(overview),
  );
}

/** @type {(outage: Outage, last?: Overview) => Child} */
function outageBanner({ standby, message }, last) {
  const age = last ? ` This page is from ${timeOfDay(last.time)}.` : "";
  const text = "This broker does not lead. Open the leader's dashboard, or wait here for this one to take over.";
  return standby
    ? banner("active", "pause", "Standby.", text + age)
    : banner("bad", "failures", "Connection lost.", message + age);
}

/** @param {Overview} overview */
function conditions(overview) {
  const { store_error: storeError, report_error: reportError } = overview;
  const store = `Until it recovers, new jobs are rejected and none starts. ${storeError}`;
  const frontend = "Reports wait for it, and so do jobs that hit an internal error.";
  const cause = reportError ? ` The last try of a report failed: ${reportError}.` : "";
  const undelivered = h("a.button.small", { href: href("failures", { reports: "all" }) }, "Show reports");
  return [
    storeError && banner("bad", "failures", "The store is failing.", store),
    overview.frontend_down
      ? banner("bad", "failures", "The frontend is down.", frontend + cause, reportError && undelivered)
      : reportError &&
        banner(
          "bad",
          "failures",
          "Reports are failing.",
          `${plural(overview.reports, "report")} undelivered.${cause}`,
          undelivered,
        ),
    modeBanner(overview),
  ];
}

/** @param {Overview} overview */
function modeBanner(overview) {
  const undo = [
    overview.paused && button("Resume", resume, { kind: "small" }),
    overview.frozen && button("Unfreeze", unfreeze, { kind: "small" }),
  ];
  if (overview.paused && overview.frozen) {
    return banner("warn", "pause", "Paused and frozen.", `${paused} New jobs are rejected.`, undo);
  }
  if (overview.paused) return banner("warn", "pause", "Paused.", paused, undo);
  return overview.frozen && banner("active", "freeze", "Frozen.", frozen, undo);
}
