import { call, go } from "../api.js";
import { ask, field, h, muted, table, tell, update } from "../dom.js";
import { count, plural } from "../format.js";

const TARGETS = { start: "The start", end: "The end", time: "A time", offset: "An offset" };

const PREVIEW_COLUMNS = [
  ["Partition", (each) => `${each.topic}-${each.partition}`, "wide"],
  ["From", (each) => each.committed_offset ?? muted("nothing"), "number"],
  ["To", (each) => each.offset, "number"],
  ["Lag after", (each) => count(each.lag), "number"],
];

export function askToRewind({ id, kind, partitions, members }) {
  const topics = [...new Set(partitions.map((each) => each.topic))];
  const to = h("select", {}, Object.entries(TARGETS).map(([value, label]) => h("option", { value }, label)));
  const time = h("input", { type: "datetime-local", step: 1, required: true });
  const offset = h("input", { type: "number", min: 0, required: true });
  const topic = h("select", {}, topics.length > 1 && h("option", { value: "" }, "All that it reads"), topics.map((name) => h("option", { value: name }, name)));
  const partition = h("input", { type: "number", min: 0, placeholder: "All" });
  const preview = h("div");
  const fields = [field("Move to", to), field("Time", time), field("Offset", offset), field("Topic", topic), field("Partition", partition)];

  const number = (input) => (input.disabled || input.value === "" ? null : Number(input.value));
  const wanted = () => ({
    id,
    to: to.value,
    time_ms: time.disabled ? null : new Date(time.value).getTime(),
    offset: number(offset),
    topic: topic.value || null,
    partition: number(partition),
  });

  let asking;
  async function showPreview() {
    for (const [input, isUsed] of [[time, to.value === "time"], [offset, to.value === "offset"], [partition, topic.value !== ""]]) {
      input.disabled = input.parentNode.hidden = !isUsed;
    }
    asking?.abort();
    const { signal } = (asking = new AbortController());
    update(preview);
    if (![time, offset].every((input) => input.disabled || input.value)) return;
    try {
      update(preview, table("Preview", PREVIEW_COLUMNS, (await call("group/rewind", { query: wanted(), signal })).partitions));
    } catch (error) {
      if (!signal.aborted) update(preview, h("p", { class: "notice bad" }, error.message));
    }
  }
  for (const each of fields) each.oninput = showPreview;
  showPreview();

  async function submit() {
    const moved = (await call("group/rewind", { method: "POST", body: wanted() })).partitions.length;
    tell(`Moved the group's offsets in ${count(moved)} ${plural(moved, "partition")}.`);
  }
  const warning = members.length > 0 && h("p", { class: "warn" }, "Stop the group's consumers first, or they would carry on from where they are.");
  const stateWarning = kind === "streams" && h("p", { class: "warn" }, "The application keeps its state, so it counts again what it reads again. To start afresh, use kafka-streams-application-reset.");
  ask(`Rewind ${id}?`, [fields, preview, warning, stateWarning], { action: "Move offsets", tone: "danger", submit });
}

export function askToDeleteGroup({ id }) {
  const warning = h("p", {}, "Its offsets are deleted for good. A consumer that uses it again starts where auto.offset.reset says.");
  const submit = () => call("group", { method: "DELETE", body: { id } }).then(() => go("#/groups"));
  ask(`Delete ${id}?`, warning, { action: "Delete group", tone: "danger", submit });
}
