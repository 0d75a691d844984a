// Chooses the view from the address, and keeps the header and the notices current.

import { call, keepToken, repeat } from "./api.js";
import { empty, h, update } from "./dom.js";
import { brokersView } from "./views/brokers.js";
import { connectionsView } from "./views/connections.js";
import { groupView } from "./views/group.js";
import { groupsView } from "./views/groups.js";
import { loginView } from "./views/login.js";
import { schemasView, subjectView } from "./views/schemas.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";

const main = document.querySelector("main");
const notices = document.querySelector("#notices");
const broker = { address: "localhost:9092", needsToken: false, isCluster: false, hasTestControls: false };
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
function takeToken() {
  const [, token] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!token) return;
  keepToken(token);
  broker.needsToken = false;
  history.replaceState(null, "", "#/topics");
}

function setNeedsToken(needsToken) {
  if (broker.needsToken === needsToken) return;
  broker.needsToken = needsToken;
  show();
}

function show() {
  takeToken();
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [, section, name, tab, search] = location.hash.match(/^#?\/?([^/?]*)\/?([^/?]*)\/?([^?]*)\??(.*)/);
  const query = Object.fromEntries(new URLSearchParams(search));

  // An element that shows `render` of the API's answer, and keeps it current.
  function live(path, render, asked = {}, renderFailure = (error) => h("p", { class: "notice bad" }, error.message)) {
    const element = h("div");
    async function refresh() {
      const [answer] = await Promise.all([call(path, { query: asked, signal }), broker.known]);
      update(element, render(answer));
    }
    repeat(signal, refresh, (error) => update(element, renderFailure(error)));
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
  if (!focused.isConnected) (document.getElementById(focusedId) ?? main).focus();
}

async function refreshHeader() {
  const { bootstrap_servers, broker_count, test_controls, hints } = await call("broker");
  Object.assign(broker, { address: bootstrap_servers, isCluster: broker_count > 1, hasTestControls: test_controls });
  document.querySelector("#brokers-link").hidden = !broker.isCluster;
  setNeedsToken(false);
  update(document.querySelector("#address"), bootstrap_servers);
  update(notices, hints.map((hint) => h("p", { class: "notice" }, h("b", {}, "Hint: "), hint)));
}

// A cluster's views differ from one broker's, so none is drawn before the header's first answer.
let markKnown;
broker.known = new Promise((resolve) => (markKnown = resolve));

addEventListener("hashchange", show);
show();
repeat(new AbortController().signal, () => refreshHeader().finally(markKnown), (error) => {
  update(notices);
  if (error.status === 401) setNeedsToken(true);
});
