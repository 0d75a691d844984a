// Chooses the view from the address, and keeps the header and the notices current.

import { call, keepToken, repeat } from "./api.js";
import { empty, h, update } from "./dom.js";
import { connectionsView } from "./views/connections.js";
import { groupView } from "./views/group.js";
import { groupsView } from "./views/groups.js";
import { loginView } from "./views/login.js";
import { topicView } from "./views/topic.js";
import { topicsView } from "./views/topics.js";

const main = document.querySelector("main");
const notices = document.querySelector("#notices");
const broker = { address: "localhost:9092", needsToken: false };
let leaving = new AbortController();

function chooseView(section, name, query) {
  if (broker.needsToken) return loginView;
  if (section === "topics") return name ? topicView : topicsView;
  if (section === "groups") return "id" in query ? groupView : groupsView;
  if (section === "connections") return connectionsView;
  return () => empty("There is no such page", "Choose Topics, Groups or Connections above.");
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
    const refresh = async () => update(element, render(await call(path, { query: asked, signal })));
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
  const { bootstrap_servers, hints } = await call("broker");
  broker.address = bootstrap_servers;
  setNeedsToken(false);
  update(document.querySelector("#address"), bootstrap_servers);
  update(notices, hints.map((hint) => h("p", { class: "notice" }, h("b", {}, "Hint: "), hint)));
}

addEventListener("hashchange", show);
show();
repeat(new AbortController().signal, refreshHeader, (error) => {
  update(notices);
  if (error.status === 401) setNeedsToken(true);
});
