// Carries out changes: asks first where one needs asking, and says how it went.

import { messageOf } from "../api.js";
import { h, patch } from "../dom.js";
import { plural } from "../format.js";
import { refresh } from "../route.js";
import { button } from "./widgets.js";

/** @import { Tally } from "../bodies.js" */
/** @import { Child } from "../dom.js" */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} [value]
 * @property {string} [placeholder]
 * @property {string} [hint]
 * @property {"text" | "number" | "password" | "datetime-local" | "lines" | "checkbox"} [type]
 * @property {boolean} [required]
 * @property {string[]} [choices] makes it a menu of these, and of "any" for no value
 */

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child} [text]
 * @property {Field[]} [fields]
 * @property {string} confirm the label of the button that goes ahead
 * @property {boolean} [danger]
 * @property {() => Promise<Preview>} [preview] finds out what the change would do, before it can be confirmed
 * @property {(values: Record<string, string>) => Promise<string | undefined>} [warn] a warning must be confirmed again
 * @property {(values: Record<string, string>) => Promise<string>} run makes the change, and says what it did
 */

/** @typedef {{text: Child, confirm?: string}} Preview with no label to confirm, there is nothing to do */

/** @param {Field} field */
export function field({ label, hint, type = "text", choices, ...rest }) {
  const props = { ...rest, autocomplete: type === "password" ? "current-password" : "off", spellcheck: "false" };
  if (type === "checkbox") return h("label.choice", {}, h("input", { ...rest, type }), h("span", {}, label));
  let control = type === "lines" ? h("textarea", { ...props, rows: 3 }) : h("input", { ...props, type });
  if (choices) {
    const options = ["", ...choices].map((value) =>
      h("option", { value, selected: value === (rest.value ?? "") }, value || "any"),
    );
    control = h("select", { name: rest.name, value: rest.value }, options);
  }
  return h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));
}

/** @param {HTMLFormElement} form */
export const valuesOf = (form) =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));

/**
 * Makes a handler for a form's submit event.
 * @param {(values: Record<string, string>) => unknown} use
 * @returns {(event: SubmitEvent & {target: HTMLFormElement}) => void}
 */
export const submitted = (use) => (event) => {
  event.preventDefault();
  use(valuesOf(event.target));
};

/**
 * Opens a modal form. A refusal is shown in it, and what was typed stays.
 * @param {Question} question
 */
export function ask({ title, text, fields = [], confirm, danger, preview, warn, run }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  /** @type {Preview} */
  let offer = preview ? { text: "Counting…" } : { text: null, confirm };
  let warning = "";
  let busy = false;

  const onsubmit = submitted(async (values) => {
    if (busy || !offer.confirm) return;
    busy = true;
    draw("");
    let refusal = "";
    try {
      const confirmed = warning;
      warning = (await warn?.(values)) ?? "";
      if (dialog.open && (!warning || warning === confirmed)) {
        toast(await run(values), "good");
        dialog.close();
      }
    } catch (error) {
      refusal = messageOf(error);
      if (!dialog.open) toast(refusal, "bad");
    }
    busy = false;
    draw(refusal);
    refresh();
  });

  /** @param {string} error */
  function draw(error) {
    const label = warning ? `${confirm} anyway` : (offer.confirm ?? confirm);
    const kind = danger || warning ? "destroy" : "primary";
    const buttons = [
      button("Close", () => dialog.close()),
      h("button.button", { class: kind, "aria-disabled": (busy || !offer.confirm) && "true" }, label),
    ];
    const content = [
      h("h2", {}, title),
      (offer.text || text) && h("div.explanation", { "aria-live": "polite" }, text, offer.text),
      fields.map(field),
      warning && h("p.error.warn", { role: "alert" }, warning),
      h("p.error", { role: "alert" }, error),
    ];
    patch(dialog, h("form", { onsubmit }, content, h("footer", {}, buttons)));
  }

  draw("");
  dialog.showModal();
  preview?.().then(
    (found) => {
      offer = found;
      draw("");
    },
    (error) => {
      offer = { text: null };
      draw(messageOf(error));
    },
  );
}

/** A question is about the page that it was asked on, and must not outlive it. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * Names the jobs that end with those that are cancelled.
 * @param {Tally} tally
 */
export const fallout = ({ also_failed: failed, also_cancelled: nested }) =>
  [failed && plural(failed, "dependent job"), nested && plural(nested, "nested job")].filter(Boolean).join(" and ");

/**
 * Says what a change to many did. If the broker skipped some, the dialog stays open to say why.
 * @param {string} verb
 * @param {string} noun
 * @returns {(tally: Tally) => string}
 */
export const tallied = (verb, noun) => (tally) => {
  const { count, skipped, reason } = tally;
  const done = `${verb} ${plural(count, noun)}.${fallout(tally) && ` That also ended ${fallout(tally)}.`}`;
  if (skipped) throw new Error(`${done} Skipped ${plural(skipped, noun)}, the first because: ${reason}`);
  return done;
};

/**
 * Makes a change that needs no question.
 * @param {Promise<unknown>} change
 * @param {string} done
 */
export async function act(change, done) {
  try {
    await change;
    toast(done, "good");
  } catch (error) {
    toast(messageOf(error), "bad");
  }
  refresh();
}

/** @type {(text: string, tone: "good" | "bad") => void} */
export function toast(text, tone) {
  const element = Object.assign(document.createElement("p"), { className: `toast ${tone}`, textContent: text });
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), tone === "bad" ? 12_000 : 4000);
}
