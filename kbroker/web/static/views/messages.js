// A topic's messages: newest first, or oldest first from an offset or a time. New ones join the list as they arrive.

import { call, go, repeat, topicPath, topicUrl } from "../api.js";
import { button, empty, field, h, update } from "../dom.js";
import { count, moment, plural } from "../format.js";
import { recordRow } from "./record.js";

const PAGE = 50;
const MAX_TAILED = 500;

const offsetsIn = (cursor) => cursor.split(".").map(Number);

export function messagesTab({ name, query, signal }) {
  const { partition, offset, time_ms, key, text } = query;
  const isJump = offset !== undefined || time_ms !== undefined;
  const asked = { partition, offset, time_ms, shown_key: key, text, order: isJump ? "oldest" : "newest" };
  const isFiltered = Object.keys(query).length > 0;
  const read = (query) => call(`${topicPath(name)}/records`, { query, signal });

  const rows = h("div");
  const heading = h("div", { class: "columns" }, ["Time", "Partition", "Offset", "Key", "Value"].map((each) => h("span", {}, each)));
  const list = h("div", { class: "card", hidden: true }, heading, rows);
  const status = h("span", { role: "status" });
  const nothing = h("div");
  const isLive = h("input", { id: "live", type: "checkbox", checked: true, onchange: explainPause });
  const pause = h("span");
  const more = Object.assign(button(isJump ? "Show newer" : "Show older", showMore), { id: "more", hidden: true });
  const shown = new Map(); // by "partition/offset"
  const checked = new Map(); // by partition: its count of rewrites when its rows were last known to be in the log
  let topic, next, end, rewrites;
  let wanted = PAGE;
  let isHeld = false; // the tail cannot go on without starting the list again
  let turn = Promise.resolve();

  // Each piece of work relies on the cursors that the one before it left.
  const inTurn = (work) => (turn = turn.then(work, work));

  function showMore() {
    wanted = shown.size + PAGE;
    inTurn(fill).catch(fail);
  }

  function fail(error) {
    if (error.status === 404) forget();
    if (!error.isSilence) update(status, h("span", { class: "bad" }, error.message));
  }

  function forget() {
    topic = next = end = undefined;
    wanted = PAGE;
    isHeld = false;
    shown.clear();
    checked.clear();
    rows.replaceChildren();
    describe();
  }

  function describe() {
    list.hidden = !shown.size;
    more.hidden = !next;
    update(status, `${count(shown.size)} ${plural(shown.size, "message")} shown, ${asked.order} first`);
    const advice = isFiltered
      ? empty("No messages match", "A key must match in full. Text may be anywhere in a key, a value or a header.")
      : empty("No messages yet", "They appear here as they arrive. Try Send message.");
    update(nothing, !shown.size && next === null && advice);
    explainPause();
  }

  // Drops the rows that the log no longer has. False if it is another log, or was cut back, and the list must start again.
  function reconcile(page) {
    const ends = offsetsIn(page.end);
    if (topic && (page.topic_id !== topic.id || offsetsIn(end).some((each, index) => each > ends[index]))) {
      forget();
      return false;
    }
    topic = { name, id: page.topic_id };
    const starts = offsetsIn(page.start);
    drop((record) => record.offset < starts[record.partition]);
    rewrites = offsetsIn(page.rewrites);
    rewrites.forEach((count, partition) => checked.has(partition) || checked.set(partition, count));
    if (next && !isJump && offsetsIn(next).every((each, index) => each <= starts[index])) next = null;
    return true;
  }

  function drop(isGone) {
    for (const [place, { record, row }] of shown) {
      if (!isGone(record)) continue;
      row.remove();
      shown.delete(place);
    }
  }

  // Compaction leaves the log's start where it is, so the stretch that is shown is read again.
  async function dropCompacted(partition) {
    const offsets = [...shown.values()].filter(({ record }) => record.partition === partition).map(({ record }) => record.offset);
    const [first, last] = [Math.min(...offsets), Math.max(...offsets)];
    const kept = new Set();
    for (let offset = first; offset <= last; ) {
      const page = await read({ partition, offset, shown_key: key, text, order: "oldest", limit: MAX_TAILED });
      for (const record of page.records) kept.add(record.offset);
      offset = page.next ? offsetsIn(page.next)[partition] : Infinity;
    }
    drop((record) => record.partition === partition && !kept.has(record.offset));
  }

  // The rows of the records that are new. One whose transaction has ended is redrawn where it is.
  function admit(records) {
    return records.flatMap((record) => {
      const place = `${record.partition}/${record.offset}`;
      const earlier = shown.get(place);
      if (earlier && earlier.record.transaction === record.transaction) return [];
      const row = recordRow(topic, record);
      shown.set(place, { record, row });
      earlier?.row.replaceWith(row);
      return earlier ? [] : [row];
    });
  }

  const isShort = () => next === undefined || (next !== null && shown.size < wanted);

  // A search comes in instalments, so it shows its progress and ends when the user leaves.
  async function fill() {
    while (isShort()) {
      const page = await read({ ...asked, cursor: next });
      if (!reconcile(page)) continue;
      rows.append(...admit(page.records));
      next = page.next;
      end = isJump ? page.end : (end ?? page.end);
      describe();
      if (isShort()) update(status, `Searching, with ${count(page.remaining)} messages to go…`);
    }
  }

  async function tail() {
    // Reading again from the oldest open record shows how its transaction ends.
    const since = offsetsIn(end);
    for (const { record } of shown.values()) {
      if (record.transaction === "open") since[record.partition] = Math.min(since[record.partition], record.offset);
    }
    const page = await read({ ...asked, since: since.join("."), limit: MAX_TAILED });
    if (!reconcile(page) || isReading()) return;
    const isFull = page.records.length > 0 && shown.size >= wanted + MAX_TAILED;
    if (isJump) {
      if (!isFull) rows.append(...admit(page.records));
      [next, end] = isFull ? [since.join("."), end] : [page.next, page.end];
    } else if (page.next || isFull) {
      isHeld = true; // a list never has a gap in it
    } else {
      rows.prepend(...admit(page.records));
      end = page.end;
    }
  }

  async function restart() {
    const page = await read(asked);
    forget();
    reconcile(page);
    rows.append(...admit(page.records));
    ({ next, end } = page);
  }

  // New rows would push the message that is being read out of sight.
  const isReading = () => !isJump && rows.querySelector("[open]") !== null;
  const isFollowing = () => isLive.checked && !isReading() && !(isJump && next);

  async function refresh() {
    if (end !== undefined) {
      if (isFollowing() && !isHeld) await tail();
      else reconcile(await read({ partition, since: end, limit: 1 }));
      if (isHeld && isFollowing() && list.getBoundingClientRect().top >= 0) await restart();
    }
    for (const [partition, count] of checked) {
      if (count === rewrites[partition]) continue;
      await dropCompacted(partition);
      checked.set(partition, rewrites[partition]);
    }
    await fill();
    describe();
  }

  function explainPause() {
    const reason = isReading() ? "(paused while a message is open)" : isHeld && "(paused until you scroll to the top)";
    update(pause, isLive.checked && reason);
  }

  rows.addEventListener("toggle", explainPause, { capture: true });
  repeat(signal, () => inTurn(refresh), fail);
  const toggle = h("label", { class: "check" }, isLive, "Live tail ", pause);
  return [filters(name, query), h("div", { class: "progress" }, status, toggle), list, nothing, h("div", { class: "progress" }, more)];
}

function filters(name, query) {
  const input = (id, attributes) => h("input", { id, name: id, value: query[id], autocomplete: "off", ...attributes });
  function onsubmit(event) {
    event.preventDefault();
    const given = Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value));
    if (given.time_ms) given.time_ms = new Date(given.time_ms).getTime();
    go(topicUrl(name, given));
  }
  const time = query.time_ms && moment(Number(query.time_ms)).slice(0, 19);
  return h(
    "form",
    { class: "filters", role: "search", onsubmit },
    field("Text", input("text", { type: "search", placeholder: "In key, value or headers" })),
    field("Key", input("key", { placeholder: "Text or hex" })),
    field("Partition", input("partition", { type: "number", min: 0, placeholder: "All" })),
    field("From offset", input("offset", { type: "number", min: 0, placeholder: "Newest" })),
    field("From time", input("time_ms", { type: "datetime-local", step: 1, value: time })),
    h("button", { id: "search" }, "Search"),
    Object.keys(query).length > 0 && button("Clear", () => go(topicUrl(name))),
  );
}
