// Signing in and out. The token is sent once; the broker answers with a cookie that scripts cannot read.

import { messageOf, post, remove, statusOf } from "../api.js";
import { h } from "../dom.js";
import { session } from "../roles.js";
import { redraw, refresh } from "../route.js";
import { act, field, submitted } from "../ui/dialog.js";
import { icon } from "../ui/icons.js";

let refusal = "";

const onsubmit = submitted(async ({ token = "" }) => {
  try {
    await post("session", { token: token.trim() });
    refusal = "";
    refresh();
  } catch (error) {
    refusal = statusOf(error) === 401 ? "That is not this broker's token." : messageOf(error);
    redraw();
  }
});

export const signIn = () =>
  h(
    "main.sign-in",
    {},
    h(
      "form.card",
      { onsubmit },
      h("img", { src: "logo.svg", alt: "" }),
      h("h1", {}, "Sign in"),
      field({
        name: "token",
        label: "Token",
        type: "password",
        required: true,
        hint: "The broker's http.token, or one of its http.tokens.",
      }),
      h("p.error", { role: "alert" }, refusal),
      h("button.button.primary", {}, "Sign in"),
    ),
  );

export function signedInAs() {
  const { name, role, tenant } = session() ?? {};
  const text = `${name} · ${role}${tenant ? ` for ${tenant}` : ""}`;
  return name && h("p.who.label", { title: `Signed in as ${text}` }, text);
}

export function signOutButton() {
  const props = { type: "button", title: "Sign out", onclick: () => act(remove("session"), "Signed out.") };
  return session()?.name && h("button", props, icon("leave"), h("span.label", {}, "Sign out"));
}
