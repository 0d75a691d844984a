// One topic: its heading and actions, and the tab that the address names.

import { groupUrl, topicPath, topicUrl } from "../api.js";
import { badge, button, empty, fact, h, muted, table, title } from "../dom.js";
import { count, duration, plural, size } from "../format.js";
import { askForMessage } from "../dialogs/sending.js";
import { askForPartitions, askForSetting, askToDelete, askToPurge } from "../dialogs/topic.js";
import { messagesTab } from "./messages.js";
import { rate, trouble } from "./topics.js";

const LARGEST_LONG = "9223372036854775807";
const TABS = [["", "Messages", messagesTab], ["partitions", "Partitions", partitionsTab], ["settings", "Settings", settingsTab]];

const LEADER_COLUMNS = [
  ["Leader", (each) => (each.leader === null ? badge("none", "bad") : `Broker ${each.leader}`)],
  ["Epoch", (each) => each.leader_epoch, "number"],
  ["In sync", (each) => h("span", { class: each.in_sync.length < each.replicas.length && "warn" }, each.in_sync.join(", ") || "none")],
];

const REPLICA_COLUMNS = [
  ["Replica", (each) => `Partition ${each.partition} on broker ${each.broker_id}`, "wide"],
  ["Role", (each) => (each.is_leader ? badge("leader", "good") : each.is_in_sync ? badge("in sync") : badge("out of sync", "warn"))],
  ["First offset", (each) => each.start_offset, "number"],
  ["High watermark", (each) => each.high_watermark, "number"],
  ["Log end offset", (each) => each.end_offset, "number"],
];

const replicaRows = ({ partition, leader, replicas }) => replicas.map((each) => ({ partition, is_leader: each.broker_id === leader, ...each }));

export function topicView(page) {
  const { name, live } = page;
  const [current, , render] = TABS.find(([path]) => path === page.tab) ?? TABS[0];
  const tabs = TABS.map(([path, label]) =>
    h("a", { id: `tab-${label}`, href: `${topicUrl(name)}${path && "/"}${path}`, "aria-current": path === current && "page" }, label),
  );
  // An action is for the topic that was shown when it was chosen, and not for a later one of the same name.
  let shown;
  const on = (action) => () => action(shown);
  const actions = h(
    "div",
    { class: "title", hidden: true },
    button("Send message", on(askForMessage), "primary"),
    button("Add partitions", on(askForPartitions)),
    button("Purge", on(askToPurge), "danger"),
    button("Delete", on(askToDelete), "danger"),
  );
  const readBy = live("groups", ({ groups }) => readers(name, groups), {}, () => null);
  const body = h("div", {}, readBy, h("nav", { "aria-label": "Topic" }, tabs), render({ ...page, on }));
  function failure(error) {
    actions.hidden = body.hidden = true;
    if (error.status !== 404) return h("p", { class: "notice bad" }, error.message);
    return empty("There is no such topic", ["It appears here once it is created. ", h("a", { href: "#/topics" }, "See the topics that exist.")]);
  }
  function facts(topic) {
    shown = topic;
    actions.hidden = topic.is_internal;
    body.hidden = false;
    const counted = (number, noun) => fact(count(number), plural(number, noun));
    const messages = h("span", { title: "Counted by offsets, which transaction markers take too" }, counted(topic.message_count, "message"));
    const totals = [messages, counted(topic.partition_count, "partition")];
    return h("div", { class: "facts" }, totals, fact(size(topic.size_bytes), "on disk"), h("span", {}, rate(topic)), trouble(topic));
  }
  return [title(name, actions), live(topicPath(name), facts, {}, failure), body];
}

function readers(name, groups) {
  const links = groups.filter((group) => group.topics.includes(name)).map(({ id }) => h("a", { href: groupUrl(id), "data-key": id }, id || "(no name)"));
  return links.length > 0 && h("div", { class: "readers muted" }, "Read by ", links.map((link, index) => [index > 0 && ", ", link]));
}

function partitionsTab({ name, live, broker }) {
  const link = ({ partition }) => h("a", { href: topicUrl(name, { partition }) }, `Partition ${partition}`);
  const openSince = (each) => each.stable_offset < each.end_offset && badge(`open transaction from ${each.stable_offset}`, "warn");
  const partitionColumns = [
    ["Partition", (each) => [link(each), " ", openSince(each)], "wide"],
    ["First offset", (each) => each.start_offset, "number"],
    ["Next offset", (each) => each.end_offset, "number"],
    ["Size", (each) => size(each.size_bytes), "number"],
  ];
  const segmentColumns = [
    ["File", (each) => h("code", {}, `${name}-${each.partition}/${String(each.base_offset).padStart(20, "0")}.log`), "wide"],
    ["Offsets", (each) => (each.end_offset > each.base_offset ? `${each.base_offset} to ${each.end_offset - 1}` : muted("none")), "number"],
    ["Size", (each) => size(each.size_bytes), "number"],
  ];
  return live(`${topicPath(name)}/partitions`, ({ partitions }) => [
    table("Partitions", broker.isCluster ? partitionColumns.toSpliced(1, 0, ...LEADER_COLUMNS) : partitionColumns, partitions),
    broker.isCluster && [h("h2", {}, "Replicas"), table("Replicas", REPLICA_COLUMNS, partitions.flatMap(replicaRows))],
    h("h2", {}, "Segments"),
    table("Segments", segmentColumns, partitions.flatMap(({ partition, segments }) => segments.map((each) => ({ partition, ...each })))),
  ]);
}

function settingsTab({ name, live, on }) {
  const edit = (each) => h("button", { "aria-label": `Edit ${each.name}`, onclick: on((topic) => askForSetting(topic, each)) }, "Edit");
  const columns = [
    ["Setting", (each) => [h("code", {}, each.name), " ", each.is_overridden && badge("set on this topic", "good")]],
    ["Value", settingValue, "wide"],
    ["Meaning", (each) => muted((each.help ?? "").split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part))), "wide"],
    ["", edit],
  ];
  return live(`${topicPath(name)}/settings`, ({ settings }) => table("Settings", columns, settings, (each) => each.name));
}

function settingValue({ name, value }) {
  if (!value) return muted("empty");
  if (value === LARGEST_LONG) return h("span", { title: value }, "no limit");
  const inWords = name.endsWith(".ms") ? duration : name.endsWith(".bytes") && size;
  return [h("code", {}, value), inWords && value >= 1000 && muted(` (${inWords(Number(value))})`)];
}
