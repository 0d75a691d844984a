// What every view has above it: the broker's address, its hints, and the news that it does not answer.

import { call, repeat, silence } from "./api.js";
import { button, h, tell, update } from "./dom.js";
import { moment } from "./format.js";

const PATIENCE_MS = 2000;

const [notices, trouble, address] = ["#notices", "#trouble", "#address"].map((each) => document.querySelector(each));
let markKnown, answeredMs;

// Views depend on these, so none is drawn before `known`.
export const broker = { needsToken: false, known: new Promise((resolve) => (markKnown = resolve)) };

export function followBroker(onLoginChange) {
  function setNeedsToken(needsToken) {
    if (broker.needsToken === needsToken) return;
    broker.needsToken = needsToken;
    onLoginChange();
  }
  async function refresh() {
    // A broker that is suspended refuses nothing: the request just waits.
    const overdue = setTimeout(showTrouble, PATIENCE_MS, silence());
    show(await call("broker").finally(() => clearTimeout(overdue)));
    setNeedsToken(false);
  }
  function fail(error) {
    if (error.status !== 401) return showTrouble(error);
    trouble.hidden = true;
    update(notices);
    setNeedsToken(true);
  }
  document.querySelector("#copy").onclick = copyAddress;
  repeat(new AbortController().signal, refresh, fail);
}

function show({ bootstrap_servers, broker_count, test_controls, fresh_hints }) {
  Object.assign(broker, { address: bootstrap_servers, isCluster: broker_count > 1, hasTestControls: test_controls });
  markKnown();
  answeredMs = Date.now();
  address.parentNode.hidden = false;
  trouble.hidden = true;
  document.querySelector("#brokers-link").hidden = !broker.isCluster;
  update(address, bootstrap_servers);
  update(notices, fresh_hints.map(hint));
}

function showTrouble({ message }) {
  const age = answeredMs && ` What you see is from ${moment(answeredMs).slice(11, 19)}.`;
  update(trouble, message, age, " This page carries on when it is back.");
  trouble.hidden = false;
}

function hint(text) {
  async function dismiss({ target }) {
    try {
      await call("hints", { method: "DELETE", body: { text } });
      target.parentNode?.remove();
    } catch (error) {
      tell(error.message, { isBad: true });
    }
  }
  return h("p", { class: "notice", "data-key": text }, h("span", {}, h("b", {}, "Hint: "), text), button("Dismiss", dismiss, "link"));
}

// `navigator.clipboard` is missing on a plain HTTP page of any host but localhost.
function copyAddress() {
  getSelection().selectAllChildren(address);
  if (document.execCommand("copy")) tell(`Copied ${broker.address}.`);
}
