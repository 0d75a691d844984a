// Sending a new message, a tombstone, or a shown message again. The topic's id keeps a deleted topic from being made again.

import { call, recordPath, topicPath, topicUrl } from "../api.js";
import { ask, field, h, pairs, tell } from "../dom.js";

function confirmSent(name, { partition, offset }) {
  tell(["Sent to ", h("a", { href: topicUrl(name, { partition, offset }) }, `${name}, partition ${partition}, offset ${offset}`), "."]);
}

async function send(topic, record) {
  confirmSent(topic.name, await call(`${topicPath(topic.name)}/records`, { method: "POST", body: { ...record, topic_id: topic.id } }));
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

export function askForMessage(topic) {
  const listing = call("schemas").catch(() => ({ subjects: [] }));
  const value = h("textarea", { name: "value", rows: 6, placeholder: '{"hello": "world"}' });
  const key = h("input", { name: "key", placeholder: "None", autocomplete: "off" });
  const tombstone = h("input", { type: "checkbox", onchange: () => (value.disabled = key.required = tombstone.checked) });
  const fields = [
    field("Value", value),
    h("label", { class: "check" }, tombstone, "Tombstone: null, which deletes the key from a compacted topic"),
    subjectField("Encode the value's JSON with", "value_subject", `${topic.name}-value`, listing),
    field("Key", key),
    subjectField("Encode the key's JSON with", "key_subject", `${topic.name}-key`, listing),
    field("Headers, one on each line", h("textarea", { name: "headers", rows: 2, placeholder: "trace-id=42" })),
    field("Partition", h("input", { name: "partition", type: "number", min: 0, placeholder: "Chosen by the key" })),
  ];
  const submit = ({ value = null, value_subject, key, key_subject, headers, partition }) =>
    send(topic, {
      value,
      value_subject: value_subject || null,
      key: key || null,
      key_subject: key_subject || null,
      headers: pairs(headers).map(([name, value]) => ({ name, value })),
      partition: partition ? Number(partition) : null,
    });
  ask(`Send a message to ${topic.name}`, fields, { action: "Send", submit });
}

// To the message's own partition, which another client's partitioner may have chosen.
export function askToTombstone(topic, record) {
  async function submit() {
    const { key } = await call(recordPath(topic.name, record), { query: { topic_id: topic.id } });
    await send(topic, { key: key.text ?? { hex: key.hex }, value: null, partition: record.partition });
  }
  const warning = h("p", {}, "It has this message's key and a null value. A compacted topic then deletes the key's messages for good.");
  ask("Send a tombstone for this key?", warning, { action: "Send", tone: "danger", submit });
}

export async function askToResend(topic, record) {
  const { topics } = await call("topics").catch(() => ({ topics: [topic] }));
  const targets = topics.filter((each) => !each.is_internal);
  const content = [
    field("To topic", h("select", { name: "to" }, targets.map(({ name }) => h("option", { value: name, selected: name === topic.name }, name)))),
    h("p", { class: "muted" }, "The copy has the same key, value and headers, and the present time. This message stays where it is."),
  ];
  async function submit({ to }) {
    const body = { to, to_topic_id: targets.find((each) => each.name === to)?.id, topic_id: topic.id };
    confirmSent(to, await call(`${recordPath(topic.name, record)}/copies`, { method: "POST", body }));
  }
  ask("Send this message again", content, { action: "Send", submit });
}
