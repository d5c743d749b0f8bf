// The download of a backup. A plain link would show nothing if the broker refused it.

import { getFile, messageOf } from "../api.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { redraw } from "../route.js";
import { toast } from "./dialog.js";
import { icon } from "./icons.js";

/** How long the browser has to start saving the file. */
const savingTime = 60_000;

let busy = false;

async function download() {
  if (busy) return;
  busy = true;
  redraw();
  try {
    const file = await getFile("backup");
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), { href, download: "evalbroker-backup.db" }).click();
    setTimeout(() => URL.revokeObjectURL(href), savingTime);
    toast(`The backup is complete: ${bytes(file.size)}.`, "good");
  } catch (error) {
    toast(`The backup failed. ${messageOf(error)}`, "bad");
  }
  busy = false;
  redraw();
}

export const backupButton = () =>
  h(
    "button",
    { type: "button", title: "Download a backup", onclick: download, "aria-disabled": busy && "true" },
    icon("download"),
    h("span.label", {}, busy ? "Backing up…" : "Backup"),
  );
