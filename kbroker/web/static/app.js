// Chooses the view from the address.

import { call, logIn, repeat } from "./api.js";
import { empty, h, tell, update } from "./dom.js";
import { broker, followBroker } from "./header.js";
import { keepPlaceOnReload } from "./place.js";
import { brokersView } from "./views/brokers.js";
import { connectionsView } from "./views/connections.js";
import { groupView } from "./views/group.js";
import { groupsView } from "./views/groups.js";
import { loginView } from "./views/login.js";
import { schemasView, subjectView } from "./views/schemas.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function chooseView(section, name, query) {
  if (broker.needsToken) return loginView;
  if (section === "topics") return name ? topicView : topicsView;
  if (section === "groups") return "id" in query ? groupView : groupsView;
  if (section === "schemas") return "subject" in query ? subjectView : schemasView;
  if (section === "connections") return connectionsView;
  if (section === "brokers") return brokersView;
  return () => empty("There is no such page", "Choose Topics, Groups, Schemas or Connections above.");
}

// The address that the broker prints holds the token, which should not stay in the address bar.
async function takeToken() {
  const [, token] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!token) return;
  history.replaceState(null, "", "#/topics");
  try {
    await logIn(token);
    broker.needsToken = false;
  } catch (error) {
    const advice = error.status === 401 ? "It may be from an earlier start: open the link that the broker printed last." : "Open it again.";
    tell(`This link was refused. ${error.message} ${advice}`, { isBad: true });
  }
}

function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [, section, name, tab, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^/?]*)\/?([^?]*)\??(.*)/);
  const query = Object.fromEntries(new URLSearchParams(search));

  // An element that shows `render` of the API's answer, and keeps it current. The header tells of a broker's silence.
  function live(path, render, asked = {}, renderFailure = (error) => h("p", { class: "notice bad" }, error.message)) {
    const element = h("div");
    async function refresh() {
      const [answer] = await Promise.all([call(path, { query: asked, signal }), broker.known]);
      update(element, render(answer));
    }
    repeat(signal, refresh, (error) => (error.status ? update(element, renderFailure(error)) : error.isSilence || reportError(error)));
    return element;
  }

  const focused = document.activeElement;
  const focusedId = main.contains(focused) && focused.id;
  document.querySelector("dialog")?.close();
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${section || "topics"}` ? "page" : null;
  }
  const view = chooseView(section || "topics", name, query);
  main.replaceChildren(h("div", {}, view({ name, tab, query, signal, live, broker })));
  document.title = `${main.querySelector("h1, h2").textContent} · kbroker`;
  const first = main.querySelector("[autofocus]");
  if (first || !focused.isConnected) (first ?? document.getElementById(focusedId) ?? main).focus({ preventScroll: true });
}

addEventListener("hashchange", () => takeToken().then(show));
await takeToken();
show();
followBroker(show);
keepPlaceOnReload(main);
