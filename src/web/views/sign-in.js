// Asks for a token, when the server has refused a call.

import { token } from "../api.js";
import { h } from "../dom.js";
import { card, field } from "../parts.js";

/** `refusal` is what the server said of the token that was tried, if one was. */
export function signIn(refusal, retry) {
  // A header cannot hold anything else, and the browser would fail without saying why.
  const pattern = "\\s*[!-~]+\\s*";
  const input = h("input", { type: "password", autocomplete: "off", required: true, pattern });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    retry();
  };
  const note = "This server needs a token with the read role. It is kept in this tab only.";
  const form = h("form", { onsubmit }, field("Token", input), h("button", { class: "primary" }, "Sign in"));
  return {
    title: "Sign in",
    content: h(
      "div",
      { class: "sign-in" },
      h("h1", { class: "unseen" }, "wattsched"),
      card(
        "Sign in",
        { note },
        refusal && h("p", { class: "warning", role: "alert" }, `That token was refused: ${refusal}`),
        form,
        h("p", { class: "note" }, "On Kubernetes, this prints one:"),
        h("pre", {}, "kubectl -n wattsched create token wattsched-reader --audience wattsched"),
      ),
    ),
    focus: input,
  };
}
