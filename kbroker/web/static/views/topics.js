import { call, topicUrl } from "../api.js";
import { ask, badge, empty, field, h, muted, pairs, table, title } from "../dom.js";
import { count, size } from "../format.js";
import { plot } from "../plot.js";

const COLUMNS = [
  ["Name", (topic) => [h("a", { href: topicUrl(topic.name) }, topic.name), " ", topic.is_internal && badge("internal")], "wide"],
  ["Messages", (topic) => count(topic.message_count), "number"],
  ["Size", (topic) => size(topic.size_bytes), "number"],
  ["Partitions", (topic) => count(topic.partition_count), "number"],
  ["Rate", rate, "number"],
  ["Last minute", (topic) => plot("Messages a second", topic.rate_history)],
];

export function rate(topic) {
  if (!topic.rate_history.length) return muted("measuring…");
  return topic.records_per_s ? `${count(topic.records_per_s)}/s · ${size(topic.bytes_per_s)}/s` : muted("idle");
}

export function topicsView({ live, broker }) {
  const render = ({ topics }) =>
    topics.length
      ? table("Topics", COLUMNS, topics)
      : empty("No topics yet", "Create one here, or point a producer at the broker.", `bootstrap.servers=${broker.address}`);
  return [title("Topics", h("button", { class: "primary", onclick: askForTopic }, "Create topic")), live("topics", render)];
}

function askForTopic() {
  const fields = [
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" })),
    field("Partitions", h("input", { name: "partitions", type: "number", min: 1, placeholder: "The broker's default" })),
    field("Settings, one on each line", h("textarea", { name: "settings", rows: 3, placeholder: "retention.ms=3600000" })),
  ];
  async function submit({ name, partitions, settings }) {
    const body = { name: name.trim(), partitions: Number(partitions) || null, settings: Object.fromEntries(pairs(settings)) };
    location.hash = topicUrl((await call("topics", { method: "POST", body })).name);
  }
  ask("Create a topic", fields, { action: "Create", submit });
}
