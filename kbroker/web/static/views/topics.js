import { call, topicUrl } from "../api.js";
import { ask, badge, button, empty, field, h, muted, pairs, table, title } from "../dom.js";
import { count, size } from "../format.js";
import { plot } from "../plot.js";

const COLUMNS = [
  ["Name", (topic) => [h("a", { href: topicUrl(topic.name) }, topic.name), " ", topic.is_internal && badge("internal"), " ", trouble(topic)], "wide"],
  ["Messages", (topic) => count(topic.message_count), "number"],
  ["Size", (topic) => size(topic.size_bytes), "number"],
  ["Partitions", (topic) => count(topic.partition_count), "number"],
  ["Rate", rate, "number"],
  ["Last minute", (topic) => plot("Messages a second", topic.rate_history)],
];

const REPLICAS = ["Replicas", (topic) => topic.replication_factor, "number"];

export function trouble({ leaderless_count, under_replicated_count }) {
  if (leaderless_count) return badge(`${count(leaderless_count)} without a leader`, "bad");
  return under_replicated_count > 0 && badge(`${count(under_replicated_count)} under-replicated`, "warn");
}

export function rate(topic) {
  if (!topic.rate_history.length) return muted("measuring…");
  return topic.records_per_s ? `${count(topic.records_per_s)}/s · ${size(topic.bytes_per_s)}/s` : muted("idle");
}

export function topicsView({ live, broker }) {
  const render = ({ topics }) =>
    topics.length
      ? table("Topics", broker.isCluster ? COLUMNS.toSpliced(4, 0, REPLICAS) : COLUMNS, topics, (topic) => topic.name)
      : empty("No topics yet", "Create one here, or point a producer at the broker.", `bootstrap.servers=${broker.address}`);
  return [title("Topics", button("Create topic", () => askForTopic(broker), "primary")), live("topics", render)];
}

function askForTopic({ isCluster }) {
  const fields = [
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" })),
    field("Partitions", h("input", { name: "partitions", type: "number", min: 1, placeholder: "The broker's default" })),
    isCluster && field("Replication factor", h("input", { name: "factor", type: "number", min: 1, placeholder: "The broker's default" })),
    field("Settings, one on each line", h("textarea", { name: "settings", rows: 3, placeholder: "retention.ms=3600000" })),
  ];
  async function submit({ name, partitions, factor, settings }) {
    const body = {
      name: name.trim(),
      partitions: Number(partitions) || null,
      replication_factor: Number(factor) || null,
      settings: Object.fromEntries(pairs(settings)),
    };
    location.hash = topicUrl((await call("topics", { method: "POST", body })).name);
  }
  ask("Create a topic", fields, { action: "Create", submit });
}
