// The Schema Registry's subjects, and one version of a subject or its difference from another.

import { call, schemaUrl } from "../api.js";
import { badge, empty, fact, field, h, muted, table, title } from "../dom.js";

const CHANGES = { "+": "ins", "-": "del", " ": "span" };
const COLUMNS = [
  ["Subject", (subject) => h("a", { href: schemaUrl(subject.name) }, subject.name), "wide"],
  ["Type", (subject) => badge(subject.type)],
  ["Versions", (subject) => subject.version_count, "number"],
  ["Latest version", (subject) => subject.latest_version, "number"],
  ["Latest id", (subject) => subject.latest_id, "number"],
];

export function schemasView({ live }) {
  function render({ has_registry, subjects }) {
    if (!has_registry) return empty("This broker runs no Schema Registry", "Start it with one to see schemas and decoded messages.", "kbroker --registry");
    return subjects.length ? table("Subjects", COLUMNS, subjects, (subject) => subject.name) : empty("No schemas yet", "A subject appears when a serializer registers its schema.");
  }
  return [title("Schemas"), live("schemas", render)];
}

// Read once, since a version never changes.
export function subjectView({ query: { subject, version, against }, signal }) {
  const body = h("div");
  call("schema", { query: { subject, version, against }, signal }).then(
    (schema) => body.append(choices(subject, schema, against), facts(schema), text(schema)),
    (error) => body.append(h("p", { class: "notice bad" }, error.message)),
  );
  return [title(subject), body];
}

function choices(subject, { versions, version }, against) {
  const options = (chosen) =>
    versions.map((each) => h("option", { value: each.version, selected: each.version === chosen }, `Version ${each.version}, id ${each.id}`, each.is_deleted && " (deleted)"));
  const shown = h("select", {}, options(version));
  const other = h("select", {}, h("option", { value: "" }, "Nothing"), options(Number(against)));
  const onchange = () => (location.hash = schemaUrl(subject, { version: shown.value, against: other.value || null }));
  return h("div", { class: "filters", onchange }, field("Show", shown), field("Changes since", other));
}

function facts({ type, references }) {
  const link = ({ name, subject, version }) => h("span", {}, "Refers to ", h("a", { href: schemaUrl(subject, { version }) }, name), `, version ${version}`);
  return h("div", { class: "facts" }, fact(type, "schema"), references.map(link));
}

function text({ text, difference }) {
  const isSame = difference?.every((line) => line[0] === " ");
  const lines = h("pre", { class: "card schema" }, difference ? null : text);
  for (const line of difference ?? []) lines.append(h(CHANGES[line[0]], {}, `${line}\n`));
  return h("div", {}, isSame && h("p", {}, muted("The two versions have the same text.")), lines);
}
