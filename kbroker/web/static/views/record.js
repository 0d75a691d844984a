// One message: a line in the list, which opens to show its parts.

import { call, download, recordPath, schemaUrl, topicUrl } from "../api.js";
import { askToResend, askToTombstone } from "../dialogs/sending.js";
import { badge, button, h, muted, tell } from "../dom.js";
import { moment, size } from "../format.js";

const PREVIEW_CHARS = 300;
const MAX_INDENT = 40;
const MAX_COLOURED_TOKENS = 20_000;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;
const MARKS = { open: ["open transaction", "warn"], aborted: ["aborted", "bad"] };

// `topic` has the name and the id.
export function recordRow(topic, record) {
  const mark = MARKS[record.transaction];
  const summary = h(
    "summary",
    {},
    muted(moment(record.timestamp_ms)),
    h("span", {}, record.partition),
    h("span", {}, record.offset),
    h("span", {}, preview(record.key, "no key")),
    h("span", {}, mark && badge(...mark), preview(record.value, "null (a tombstone)")),
  );
  async function ontoggle() {
    if (row.children.length > 1) return;
    row.append(parts(topic, record));
    if (![record.key, record.value].some((each) => each?.is_cut || each?.schema?.is_cut) && !record.are_headers_cut) return;
    try {
      const whole = await call(recordPath(topic.name, record), { query: { topic_id: topic.id } });
      row.lastChild.replaceWith(parts(topic, whole));
    } catch (error) {
      tell(`Only the start of the message is shown. ${error.message}`, { isBad: true });
    }
  }
  const row = h("details", { class: "record", ontoggle }, summary);
  return row;
}

function preview(payload, ifNull, maxChars = PREVIEW_CHARS) {
  if (!payload) return muted(ifNull);
  const { schema } = payload;
  const label = schema && [badge(schema.name ?? `schema ${schema.id}`, schema.error ? "warn" : ""), " "];
  if (schema?.json) return [label, schema.json.slice(0, maxChars)];
  if (!payload.size_bytes) return [label, muted("empty")];
  return [label, payload.text?.slice(0, maxChars) ?? [badge("hex"), " ", spaced(payload.hex.slice(0, maxChars))]];
}

function origin({ id, type, subject, version, error }) {
  const link = subject && [` · ${type} · `, h("a", { href: schemaUrl(subject, { version }) }, `${subject}, version ${version}`)];
  return [h("p", {}, muted(`Schema ${id}`, link)), error && h("p", { class: "warn" }, `Not decoded: ${error}`)];
}

function parts(topic, record) {
  const { partition, offset } = record;
  const downloader = (part) => {
    const save = () => download(`${recordPath(topic.name, record)}/${part}`).catch((error) => tell(error.message, { isBad: true }));
    return button(`Download ${part}`, save, "link");
  };
  const whole = (part) => {
    const payload = record[part];
    if (!payload) return muted("null");
    const { schema } = payload;
    const shown = schema?.json ? { text: schema.json, is_cut: schema.is_cut } : payload;
    // A key is searched for by what is copied from here.
    const content = part === "key" && shown.hex ? h("pre", {}, spaced(shown.hex)) : laidOut(shown);
    return [schema && origin(schema), content, muted(shown.is_cut && "Cut short, from ", size(payload.size_bytes), " · "), downloader(part)];
  };
  const headers = record.headers.map(({ name, value }) => h("div", { class: "header" }, h("code", {}, h("b", {}, name), ": ", preview(value, "null", Infinity))));
  const actions = [
    button("Send again", () => askToResend(topic, record)),
    record.key && record.value && button("Send tombstone", () => askToTombstone(topic, record), "danger"),
    h("a", { href: topicUrl(topic.name, { partition, offset }) }, `Link: partition ${partition}, from offset ${offset}`),
  ];
  const entries = [
    ["Value", whole("value")],
    record.key && ["Key", whole("key")],
    headers.length && ["Headers", [headers, muted(record.are_headers_cut && "Cut short · "), downloader("headers")]],
    ["Actions", h("div", { class: "actions" }, actions)],
  ];
  return h("dl", { class: "parts" }, entries.filter(Boolean).map(([name, content]) => [h("dt", {}, name), h("dd", {}, content)]));
}

function laidOut({ text, hex }) {
  if (text === undefined) return h("pre", { class: "hex" }, hexDump(hex));
  try {
    JSON.parse(text);
  } catch {
    return h("pre", {}, text);
  }
  return h("pre", {}, indented(text));
}

// Works on the tokens, because parsing and printing would round long numbers and drop repeated names.
function indented(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  const tokens = json.match(JSON_TOKEN);
  const isColoured = tokens.length <= MAX_COLOURED_TOKENS;
  const pieces = tokens.map((token, index) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + newLine();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return newLine() + token;
    }
    if (token === ",") return token + newLine();
    if (token === ":") return ": ";
    if (!isColoured) return token;
    const kind = tokens[index + 1] === ":" ? "name" : token[0] === '"' ? "string" : "literal";
    return h("span", { class: `json-${kind}` }, token);
  });
  return isColoured ? pieces : pieces.join("");
}

const spaced = (hex) => hex.match(/../g).join(" ");

function hexDump(hex) {
  const lines = hex.match(/.{1,32}/g).map((line, index) => {
    const letters = String.fromCharCode(...line.match(/../g).map((pair) => parseInt(pair, 16))).replace(/[^ -~]/g, ".");
    return `${(index * 16).toString(16).padStart(4, "0")}  ${spaced(line).padEnd(47)}  ${letters}`;
  });
  return lines.join("\n");
}
