// A topic's messages: newest first with a live tail, or oldest first from an offset or a time.

import { call, repeat, topicPath, topicUrl } from "../api.js";
import { empty, field, h, update } from "../dom.js";
import { count, moment, plural } from "../format.js";
import { recordRow } from "./record.js";

const PAGE = 50;
const MAX_TAILED = 500;

export function messagesTab({ name, query, signal }) {
  const { partition, offset, time_ms, key, text } = query;
  const isJump = offset !== undefined || time_ms !== undefined;
  const asked = { partition, offset, time_ms, key, text, order: isJump ? "oldest" : "newest" };
  const isFiltered = Object.keys(query).length > 0;
  const read = (extra) => call(`${topicPath(name)}/records`, { query: { ...asked, ...extra }, signal });

  const rows = h("div");
  const heading = h("div", { class: "columns" }, ["Time", "Partition", "Offset", "Key", "Value"].map((each) => h("span", {}, each)));
  const list = h("div", { class: "card", hidden: true }, heading, rows);
  const status = h("span", { role: "status" });
  const nothing = h("div");
  const isLive = h("input", { type: "checkbox", checked: true });
  const pause = h("span");
  const more = h("button", { hidden: true, onclick: () => (wanted = rows.children.length + PAGE) && fill().catch(fail) }, isJump ? "Show newer" : "Show older");
  const shown = new Map(); // by "partition/offset"
  let next, end;
  let wanted = PAGE;
  let isFilling = false;

  function fail(error) {
    update(status, h("span", { class: "bad" }, error.message));
  }

  function describe() {
    list.hidden = !shown.size;
    more.hidden = !next || isFilling;
    update(status, `${count(shown.size)} ${plural(shown.size, "message")} shown, ${asked.order} first`);
    const advice = isFiltered
      ? empty("No messages match", "A key must match in full. Text may be anywhere in a key, a value or a header.")
      : empty("No messages yet", "They appear here as they arrive. Try Send message.");
    update(nothing, !shown.size && !next && advice);
  }

  // The rows of the records that are new. One whose transaction has ended is redrawn where it is.
  function admit(records) {
    return records.flatMap((record) => {
      const place = `${record.partition}/${record.offset}`;
      const earlier = shown.get(place);
      if (earlier && earlier.record.transaction === record.transaction) return [];
      const row = recordRow(name, record);
      shown.set(place, { record, row });
      earlier?.row.replaceWith(row);
      return earlier ? [] : [row];
    });
  }

  // A search comes in instalments, so it shows its progress and ends when the user leaves.
  async function fill() {
    if (isFilling) return;
    isFilling = true;
    try {
      do {
        const page = await read({ cursor: next });
        rows.append(...admit(page.records));
        next = page.next;
        end ??= page.end;
        describe();
        update(status, `Searching, with ${count(page.remaining)} messages to go…`);
      } while (next && shown.size < wanted);
    } finally {
      isFilling = false;
    }
    describe();
  }

  async function tail() {
    // Reading again from the oldest open record shows how its transaction ends.
    const since = end.split(".").map(Number);
    for (const { record } of shown.values()) {
      if (record.transaction === "open") since[record.partition] = Math.min(since[record.partition], record.offset);
    }
    const page = await read({ since: since.join("."), limit: shown.size < MAX_TAILED ? MAX_TAILED : PAGE });
    if (isFilling || isReading()) return;
    const wasReplaced = page.end.split(".").some((offset, index) => Number(offset) < since[index]);
    if (page.next || wasReplaced || (page.records.length && shown.size >= Math.max(MAX_TAILED, wanted))) return restart();
    rows.prepend(...admit(page.records));
    end = page.end;
    describe();
  }

  // For when the tail cannot keep up: the newest page, and never a list with a gap in it.
  async function restart() {
    const page = await read({});
    shown.clear();
    rows.replaceChildren(...admit(page.records));
    ({ next, end } = page);
    wanted = PAGE;
    describe();
  }

  // New rows would push the message that is being read out of sight.
  const isReading = () => rows.querySelector("[open]") !== null;
  const explainPause = () => update(pause, isLive.checked && isReading() && "(paused while a message is open)");
  rows.addEventListener("toggle", explainPause, { capture: true });
  isLive.addEventListener("change", explainPause);

  repeat(signal, () => (end === undefined ? fill() : !isJump && isLive.checked && !isReading() && tail()), fail);
  const toggle = !isJump && h("label", {}, isLive, "Live tail ", pause);
  return [filters(name, query), h("div", { class: "progress" }, status, toggle), list, nothing, h("div", { class: "progress" }, more)];
}

function filters(name, query) {
  const input = (id, attributes) => h("input", { id, name: id, value: query[id], autocomplete: "off", ...attributes });
  function onsubmit(event) {
    event.preventDefault();
    const given = Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value));
    if (given.time_ms) given.time_ms = new Date(given.time_ms).getTime();
    location.hash = topicUrl(name, given);
  }
  const time = query.time_ms && moment(Number(query.time_ms)).slice(0, 19);
  return h(
    "form",
    { class: "filters", role: "search", onsubmit },
    field("Text", input("text", { type: "search", placeholder: "In key, value or headers" })),
    field("Key", input("key", { placeholder: "Any" })),
    field("Partition", input("partition", { type: "number", min: 0, placeholder: "All" })),
    field("From offset", input("offset", { type: "number", min: 0, placeholder: "Newest" })),
    field("From time", input("time_ms", { type: "datetime-local", step: 1, value: time })),
    h("button", { id: "search" }, "Search"),
    Object.keys(query).length > 0 && h("button", { type: "button", onclick: () => (location.hash = topicUrl(name)) }, "Clear"),
  );
}
