import { logIn } from "../api.js";
import { field, h } from "../dom.js";

export function loginView() {
  const failure = h("p", { class: "notice bad", role: "alert", hidden: true });
  const input = h("input", { id: "token", type: "password", required: true, autofocus: true, autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    logIn(input.value.trim()).then(
      () => location.reload(),
      (error) => Object.assign(failure, { textContent: error.message, hidden: false }),
    );
  }
  return h(
    "form",
    { class: "card login", onsubmit },
    h("h1", {}, "This console needs a token"),
    h("p", { class: "muted" }, "Open the address that the broker printed when it started, or give the value of KBROKER_CONSOLE_TOKEN."),
    field("Token", input),
    failure,
    h("button", { class: "primary" }, "Open the console"),
  );
}
