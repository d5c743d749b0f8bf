// The conditions that an operator must see on every page, and the switches for two of them.

import { post } from "../api.js";
import { h } from "../dom.js";
import { timeOfDay } from "../format.js";
import { act, ask } from "./dialog.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

/** @import { Overview } from "../bodies.js" */
/** @import { Child } from "../dom.js" */
/** @import { Icon } from "./icons.js" */

/** @typedef {{standby: boolean, message: string}} Outage why the broker's state cannot be read */

const paused = "New jobs are accepted and running ones finish, but none starts.";
const frozen = "New jobs are rejected. Those already accepted go on.";

const resume = () => act(post("resume"), "Jobs start again.");
const unfreeze = () => act(post("unfreeze"), "New jobs are accepted again.");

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
  h("div.banner", { class: tone }, icon(symbol), h("p", {}, h("strong", {}, title), " ", text), action);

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
  const store = `New jobs are rejected until it recovers: ${overview.store_error}`;
  const frontend = "Reports wait for it, and so do jobs that hit an internal error.";
  return [
    overview.store_error && banner("bad", "failures", "The store is failing.", store),
    overview.frontend_down && banner("bad", "failures", "The frontend is down.", frontend),
    overview.paused && banner("warn", "pause", "Paused.", paused, button("Resume", resume, { kind: "small" })),
    overview.frozen && banner("active", "freeze", "Frozen.", frozen, button("Unfreeze", unfreeze, { kind: "small" })),
  ];
}
