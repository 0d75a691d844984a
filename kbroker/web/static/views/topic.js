// One topic: its heading and actions, and the tab that the address names.

import { call, groupUrl, topicPath, topicUrl } from "../api.js";
import { ask, badge, empty, fact, field, h, muted, pairs, table, title } from "../dom.js";
import { count, duration, plural, size } from "../format.js";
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
  const actions = h(
    "div",
    { class: "title", hidden: true },
    h("button", { class: "primary", onclick: () => askForMessage(name) }, "Send message"),
    h("button", { class: "danger", onclick: () => askToPurge(name) }, "Purge"),
    h("button", { class: "danger", onclick: () => askToDelete(name) }, "Delete"),
  );
  const body = h("div", {}, live("groups", ({ groups }) => readers(name, groups), {}, () => null), h("nav", { "aria-label": "Topic" }, tabs), render(page));
  function failure(error) {
    actions.hidden = body.hidden = true;
    if (error.status !== 404) return h("p", { class: "notice bad" }, error.message);
    return empty("There is no such topic", ["It appears here once it is created. ", h("a", { href: "#/topics" }, "See the topics that exist.")]);
  }
  function facts(topic) {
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
  const links = groups.filter((group) => group.topics.includes(name)).map(({ id }) => h("a", { href: groupUrl(id) }, id || "(no name)"));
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

function settingsTab({ name, live }) {
  const columns = [
    ["Setting", (each) => [h("code", {}, each.name), " ", each.is_overridden && badge("set on this topic", "good")]],
    ["Value", settingValue, "wide"],
    ["Meaning", (each) => muted((each.help ?? "").split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part))), "wide"],
  ];
  return live(`${topicPath(name)}/settings`, ({ settings }) => table("Settings", columns, settings));
}

function settingValue({ name, value }) {
  if (!value) return muted("empty");
  if (value === LARGEST_LONG) return h("span", { title: value }, "no limit");
  const inWords = name.endsWith(".ms") ? duration : name.endsWith(".bytes") && size;
  return [h("code", {}, value), inWords && value >= 1000 && muted(` (${inWords(Number(value))})`)];
}

function showNewest(name) {
  if (location.hash === topicUrl(name)) dispatchEvent(new Event("hashchange"));
  else location.hash = topicUrl(name);
}

// Hidden unless there are subjects. It starts on the one that the topic's serializers use.
function subjectField(label, name, usual, listing) {
  const select = h("select", { name }, h("option", { value: "" }, "None: send the text as it is"));
  const element = Object.assign(field(label, select), { hidden: true });
  listing.then(({ subjects }) => {
    for (const each of subjects) select.append(h("option", { value: each.name, selected: each.name === usual }, `${each.name} (${each.type})`));
    element.hidden = !subjects.length;
  });
  return element;
}

function askForMessage(name) {
  const listing = call("schemas").catch(() => ({ subjects: [] }));
  const fields = [
    field("Value", h("textarea", { name: "value", rows: 6, placeholder: '{"hello": "world"}' })),
    subjectField("Encode the value's JSON with", "value_subject", `${name}-value`, listing),
    field("Key", h("input", { name: "key", placeholder: "None", autocomplete: "off" })),
    subjectField("Encode the key's JSON with", "key_subject", `${name}-key`, listing),
    field("Headers, one on each line", h("textarea", { name: "headers", rows: 2, placeholder: "trace-id=42" })),
    field("Partition", h("input", { name: "partition", type: "number", min: 0, placeholder: "Chosen by the key" })),
  ];
  async function submit({ value, value_subject, key, key_subject, headers, partition }) {
    const body = {
      value,
      value_subject: value_subject || null,
      key: key || null,
      key_subject: key_subject || null,
      headers: pairs(headers).map(([name, value]) => ({ name, value })),
      partition: partition ? Number(partition) : null,
    };
    await call(`${topicPath(name)}/records`, { method: "POST", body });
    showNewest(name);
  }
  ask(`Send a message to ${name}`, fields, { action: "Send", submit });
}

function askToPurge(name) {
  const warning = h("p", {}, "Every message in it is deleted for good. The topic and its settings stay, and its offsets count on.");
  const submit = () => call(`${topicPath(name)}/records`, { method: "DELETE" }).then(() => showNewest(name));
  ask(`Purge ${name}?`, warning, { action: "Purge topic", tone: "danger", submit });
}

function askToDelete(name) {
  const warning = h("p", {}, "The topic, its messages and every group's offsets in it are deleted for good.");
  const submit = () => call(topicPath(name), { method: "DELETE" }).then(() => (location.hash = "#/topics"));
  ask(`Delete ${name}?`, warning, { action: "Delete topic", tone: "danger", submit });
}
