import { badge, empty, h, muted, table, title } from "../dom.js";
import { ago, count } from "../format.js";

const ROLES = { Produce: "produces", Fetch: "consumes", ShareFetch: "consumes", JoinGroup: "in a group", ConsumerGroupHeartbeat: "in a group", ShareGroupHeartbeat: "in a group", StreamsGroupHeartbeat: "in a group" };

const COLUMNS = [
  ["Client id", (each) => [h("div", {}, each.client_id ?? muted("none given")), each.apis.map((api) => ROLES[api] && [badge(ROLES[api]), " "])], "wide"],
  ["Software", (each) => (each.software ? `${each.software} ${each.software_version ?? ""}` : muted("not given")), "wide"],
  ["From", (each) => [h("div", {}, each.address), muted(each.closed_ms ? `closed ${ago(each.closed_ms)}` : `opened ${ago(each.opened_ms)}`)]],
  ["Last errors", errors, "wide"],
];

export function connectionsView({ live, broker }) {
  function render({ connections }) {
    // A client has several connections, which belong together.
    const open = connections.filter((each) => !each.closed_ms).sort((a, b) => (a.client_id ?? "").localeCompare(b.client_id ?? ""));
    const closed = connections.filter((each) => each.closed_ms);
    return [
      open.length
        ? table("Open connections", COLUMNS, open)
        : empty("No client is connected", "Give a Kafka client this setting.", `bootstrap.servers=${broker.address}`),
      closed.length > 0 && [h("h2", {}, "Closed, after an error"), table("Closed connections", COLUMNS, closed)],
    ];
  }
  return [title("Connections"), live("connections", render)];
}

function errors({ errors, closing_reason }) {
  if (!errors.length && !closing_reason) return muted("none");
  const lines = errors.map((each) => {
    const circumstances = [each.api, each.topic, each.count > 1 && `${count(each.count)} times`, ago(each.last_ms)];
    return h("p", {}, each.meaning, h("br"), h("code", { class: "bad" }, each.error), muted(` ${circumstances.filter(Boolean).join(" · ")}`));
  });
  return [closing_reason && h("p", { class: "bad" }, `The broker closed it: ${closing_reason}`), lines];
}
