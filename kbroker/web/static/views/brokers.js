// A cluster's brokers and its recent elections. With test controls, buttons break and mend it.

import { call, topicUrl } from "../api.js";
import { badge, h, muted, table, tell, title } from "../dom.js";
import { ago, count } from "../format.js";

const SHOWN_ELECTIONS = 50;

const COLUMNS = [
  ["Broker", (each) => [h("b", {}, `Broker ${each.id}`), " ", states(each).map((state) => state && [state, " "])], "wide"],
  ["Address", (each) => h("code", {}, each.address)],
  ["Leads", (each) => count(each.leader_count), "number"],
  ["Replicas in sync", inSync, "number"],
];

const ELECTION_COLUMNS = [
  ["Partition", (each) => h("a", { href: `${topicUrl(each.topic)}/partitions` }, `${each.topic}-${each.partition}`), "wide"],
  ["Leader", (each) => [`${each.previous_leader ?? "none"} → ${each.leader ?? "none"} `, each.is_unclean && badge("unclean", "bad")]],
  ["Epoch", (each) => each.leader_epoch, "number"],
  ["Because", (each) => each.reason, "wide"],
  ["When", (each) => muted(ago(each.time_ms))],
];

export function brokersView({ live, broker }) {
  function render({ brokers }) {
    const rack = brokers.some((each) => each.rack) && ["Rack", (each) => each.rack];
    const controls = broker.hasTestControls && brokers.length > 1 && ["Test controls", buttons];
    return table("Brokers", [...COLUMNS, rack, controls].filter(Boolean), brokers);
  }
  return [title("Brokers"), live("brokers", render), h("h2", {}, "Recent elections"), live("elections", elections)];
}

function states(each) {
  if (!each.is_running) return [badge("down", "bad")];
  return [
    each.is_isolated ? badge("isolated", "warn") : badge("running", "good"),
    each.is_fenced && badge("fenced", "bad"),
    each.is_replication_held && badge("replication held", "warn"),
    each.is_controller && badge("controller"),
  ];
}

function inSync(each) {
  return h("span", { class: each.in_sync_count < each.replica_count && "warn" }, `${count(each.in_sync_count)} of ${count(each.replica_count)}`);
}

function buttons({ id, is_running }) {
  const [label, tone] = is_running ? ["Crash", "danger"] : ["Start", "primary"];
  const onclick = () => call(`brokers/${id}/${label.toLowerCase()}`, { method: "POST" }).catch((error) => tell(error.message, { isBad: true }));
  return h("button", { class: tone, "aria-label": `${label} broker ${id}`, onclick }, label);
}

function elections({ elections }) {
  if (!elections.length) return h("p", { class: "muted" }, "No leader has changed yet.");
  return table("Elections", ELECTION_COLUMNS, elections.slice(0, SHOWN_ELECTIONS), (each) => [each.topic, each.partition, each.leader_epoch]);
}
