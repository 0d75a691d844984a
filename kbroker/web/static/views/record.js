// One message: a line in the list, which opens to show its parts.

import { download, schemaUrl, topicPath, topicUrl } from "../api.js";
import { badge, h, muted } from "../dom.js";
import { moment, size } from "../format.js";

const PREVIEW_CHARS = 300;
const MAX_INDENT = 40;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g;
const MARKS = { open: ["open transaction", "warn"], aborted: ["aborted", "bad"] };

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
  const ontoggle = () => row.children.length === 1 && row.append(parts(topic, record));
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
    const path = `${topicPath(topic)}/records/${partition}/${offset}/${part}`;
    const onclick = ({ target }) => download(path).catch((error) => target.replaceWith(h("span", { class: "bad" }, error.message)));
    return h("button", { class: "link", onclick }, `Download ${part}`);
  };
  const whole = (part) => {
    const payload = record[part];
    if (!payload) return muted("null");
    const { schema } = payload;
    const shown = schema?.json ? { text: schema.json, is_cut: schema.is_cut } : payload;
    return [schema && origin(schema), laidOut(shown), muted(shown.is_cut && "Cut short, from ", size(payload.size_bytes), " · "), downloader(part)];
  };
  const headers = record.headers.map(({ name, value }) => h("div", {}, h("code", {}, h("b", {}, name), ": ", preview(value, "null", Infinity))));
  const entries = [
    ["Value", whole("value")],
    record.key && ["Key", whole("key")],
    headers.length && ["Headers", [headers, record.are_headers_cut && [muted("Cut short · "), downloader("headers")]]],
    ["Link", h("a", { href: topicUrl(topic, { partition, offset }) }, `Partition ${partition}, from offset ${offset}`)],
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
  return json.match(JSON_TOKEN).map((token, index, tokens) => {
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
    const kind = tokens[index + 1] === ":" ? "name" : token[0] === '"' ? "string" : "literal";
    return h("span", { class: `json-${kind}` }, token);
  });
}

const spaced = (hex) => hex.match(/../g).join(" ");

function hexDump(hex) {
  const lines = hex.match(/.{1,32}/g).map((line, index) => {
    const letters = String.fromCharCode(...line.match(/../g).map((pair) => parseInt(pair, 16))).replace(/[^ -~]/g, ".");
    return `${(index * 16).toString(16).padStart(4, "0")}  ${spaced(line).padEnd(47)}  ${letters}`;
  });
  return lines.join("\n");
}
