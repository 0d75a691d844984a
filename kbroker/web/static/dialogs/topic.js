// Changes to a topic. Each passes the topic's id, so that it cannot reach a later topic of the same name.

import { call, go, topicPath } from "../api.js";
import { ask, field, h, tell } from "../dom.js";
import { count, plural } from "../format.js";

const CAN_DELETE_MESSAGES = /retention|cleanup\.policy/;

const change = (topic, method, part, body) => call(`${topicPath(topic.name)}${part}`, { method, body: { ...body, topic_id: topic.id } });

export function askForSetting(topic, { name, value, is_overridden }) {
  const input = h("input", { name: "value", value, autocomplete: "off" });
  const toDefault = h("input", { name: "toDefault", type: "checkbox", onchange: () => (input.disabled = toDefault.checked) });
  const content = [
    field("Value", input),
    is_overridden && h("label", { class: "check" }, toDefault, "Use the broker's default"),
    CAN_DELETE_MESSAGES.test(name) && h("p", { class: "warn" }, "Messages that the new value does not keep are deleted for good."),
  ];
  async function submit({ value, toDefault }) {
    await change(topic, "PATCH", "/settings", { settings: { [name]: toDefault ? null : value.trim() } });
    tell(`Changed ${name}.`);
  }
  ask(`Edit ${name}`, content, { action: "Save", submit });
  input.select();
}

export function askForPartitions(topic) {
  const more = topic.partition_count + 1;
  const content = [
    field(`Partitions in all (it has ${count(topic.partition_count)})`, h("input", { name: "partitions", type: "number", required: true, min: more, value: more })),
    h("p", { class: "warn" }, "This cannot be undone. A key's new messages may go to another partition, and be read before its old ones."),
  ];
  async function submit({ partitions }) {
    const { partition_count } = await change(topic, "POST", "/partitions", { partitions: Number(partitions) });
    tell(`${topic.name} has ${count(partition_count)} ${plural(partition_count, "partition")}.`);
  }
  ask(`Add partitions to ${topic.name}?`, content, { action: "Add", submit });
}

export function askToPurge(topic) {
  const warning = h("p", {}, "Every message in it is deleted for good, even if the topic is compacted. The topic and its settings stay, and its offsets count on.");
  const submit = () => change(topic, "DELETE", "/records", { force: true }).then(() => tell(`Purged ${topic.name}.`));
  ask(`Purge ${topic.name}?`, warning, { action: "Purge topic", tone: "danger", submit });
}

export function askToDelete(topic) {
  const warning = h("p", {}, "The topic, its messages and every group's offsets in it are deleted for good.");
  const submit = () => change(topic, "DELETE", "").then(() => go("#/topics"));
  ask(`Delete ${topic.name}?`, warning, { action: "Delete topic", tone: "danger", submit });
}
