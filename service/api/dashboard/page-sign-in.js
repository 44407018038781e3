// Asks for a token.

import { token } from "./api.js";
import { h } from "./dom.js";
import { field } from "./widgets.js";

/** `refusal` is why the last token will not do, if there was one. */
export function signInPage(refusal, onward) {
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });

  function onsubmit(event) {
    event.preventDefault();
    token.set(input.value.trim());
    onward();
  }

  return {
    title: "Sign in",
    content: h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      h(
        "p.detail",
        "Looking takes a token with the role read, and acting one with admin. It is kept in this tab only.",
      ),
      field("Token", input),
      refusal && h("p.error", refusal),
      h("button.primary", "Sign in"),
    ),
  };
}
