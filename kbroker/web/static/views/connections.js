import { badge, empty, h, muted, table, title } from "../dom.js";
import { ago, count } from "../format.js";

const ROLES = { Produce: "produces", Fetch: "consumes", ShareFetch: "consumes", JoinGroup: "in a group", ConsumerGroupHeartbeat: "in a group", ShareGroupHeartbeat: "in a group", StreamsGroupHeartbeat: "in a group" };

const clientId = (each) => h("div", {}, each.client_id ?? muted("none given"));
const software = (each) => (each.software ? `${each.software} ${each.software_version ?? ""}` : muted("not given"));

const COLUMNS = [
  ["Client id", (each) => [clientId(each), each.apis.map((api) => ROLES[api] && [badge(ROLES[api]), " "])], "wide"],
  ["Software", software, "wide"],
  ["From", (each) => each.address],
  ["Opened", (each) => muted(ago(each.opened_ms))],
];

const ERROR_COLUMNS = [
  ["Client id", (each) => [clientId(each), muted(each.host, each.software && [" · ", software(each)])], "wide"],
  ["Error", explanation, "wide"],
  ["Times", (each) => count(each.count), "number"],
  ["Last", (each) => muted(ago(each.last_ms))],
];

export function connectionsView({ live, broker }) {
  function render({ connections }) {
    // A client has several connections, which belong together.
    const open = connections.filter((each) => !each.closed_ms).sort((a, b) => (a.client_id ?? "").localeCompare(b.client_id ?? ""));
    const errors = folded(connections.flatMap(errorsOf));
    return [
      errors.length > 0 && [h("h2", { "data-key": "errors" }, "Errors"), table("Errors", ERROR_COLUMNS, errors, (each) => each.key)],
      h("h2", {}, "Open connections"),
      open.length
        ? table("Open connections", COLUMNS, open, (each) => each.address)
        : empty("No client is connected", "Give a Kafka client this setting.", `bootstrap.servers=${broker.address}`),
    ];
  }
  return [title("Connections"), live("connections", render, { fold: true })];
}

function errorsOf({ errors, closing_reason, closed_ms, count, address, client_id, software, software_version }) {
  const client = { client_id, software, software_version, host: address.replace(/:\d+$/, "") };
  const closing = closing_reason ? [{ meaning: `The broker closed the connection: ${closing_reason}`, count, last_ms: closed_ms, is_routine: false }] : [];
  return [...errors.filter((each) => !each.has_faded), ...closing].map((each) => ({ ...client, ...each }));
}

// One row for each client and error, on however many connections. Rows keep their places while their counts rise.
function folded(errors) {
  const rows = new Map();
  for (const each of errors) {
    const key = JSON.stringify([each.client_id, each.host, each.api, each.topic, each.meaning]);
    const earlier = rows.get(key) ?? { count: 0, last_ms: 0 };
    rows.set(key, { ...each, key, count: earlier.count + each.count, last_ms: Math.max(earlier.last_ms, each.last_ms) });
  }
  return [...rows.values()].sort((a, b) => a.is_routine - b.is_routine || a.key.localeCompare(b.key));
}

function explanation({ meaning, error, api, topic, is_routine }) {
  const details = error && [h("code", { class: !is_routine && "bad" }, error), muted(` ${[api, topic].filter(Boolean).join(" · ")} `), is_routine && badge("routine")];
  return h("div", { class: is_routine && "muted" }, h("div", {}, meaning), details);
}
