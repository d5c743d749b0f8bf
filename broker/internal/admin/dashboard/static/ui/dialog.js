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
 * @property {"text" | "number" | "password" | "datetime-local" | "lines"} [type]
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
 * @property {(values: Record<string, string>) => Promise<string>} run makes the change, and says what it did
 */

/** @param {Field} field */
export function field({ label, hint, type = "text", choices, ...rest }) {
  const props = { ...rest, autocomplete: type === "password" ? "current-password" : "off", spellcheck: "false" };
  let control = type === "lines" ? h("textarea", { ...props, rows: 3 }) : h("input", { ...props, type });
  if (choices) {
    const options = ["", ...choices].map((value) =>
      h("option", { value, selected: value === (rest.value ?? "") }, value || "any"),
    );
    control = h("select", { name: rest.name, value: rest.value }, options);
  }
  return h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));
}

/**
 * Makes a handler for a form's submit event.
 * @param {(values: Record<string, string>) => unknown} use
 * @returns {(event: SubmitEvent & {target: HTMLFormElement}) => void}
 */
export const submitted = (use) => (event) => {
  event.preventDefault();
  use(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, String(value)])));
};

/**
 * Opens a modal form. A refusal is shown in it, and what was typed stays.
 * @param {Question} question
 */
export function ask({ title, text, fields = [], confirm, danger, run }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  let busy = false;

  const onsubmit = submitted(async (values) => {
    if (busy) return;
    busy = true;
    draw("");
    try {
      const done = await run(values);
      dialog.close();
      toast(done, "good");
    } catch (error) {
      busy = false;
      if (dialog.open) draw(messageOf(error));
      else toast(messageOf(error), "bad");
    }
    refresh();
  });

  /** @param {string} error */
  function draw(error) {
    const buttons = [
      button("Close", () => dialog.close()),
      h("button.button", { class: danger ? "destroy" : "primary", "aria-disabled": busy && "true" }, confirm),
    ];
    const content = [h("h2", {}, title), text && h("div.explanation", {}, text), fields.map(field)];
    patch(dialog, h("form", { onsubmit }, content, h("p.error", { role: "alert" }, error), h("footer", {}, buttons)));
  }

  draw("");
  dialog.showModal();
}

/**
 * Says what a change to many did. If the broker skipped some, the dialog stays open to say why.
 * @param {string} verb
 * @param {string} noun
 * @returns {(tally: Tally) => string}
 */
export const tallied =
  (verb, noun) =>
  ({ count, skipped, reason }) => {
    const done = `${verb} ${plural(count, noun)}.`;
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
function toast(text, tone) {
  const element = Object.assign(document.createElement("p"), { className: `toast ${tone}`, textContent: text });
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), tone === "bad" ? 12_000 : 4000);
}
