// One group: how far behind it is, who is in it, and why it rebalanced.

import { topicUrl } from "../api.js";
import { empty, fact, h, muted, table, title } from "../dom.js";
import { ago, count, moment, plural } from "../format.js";
import { plot } from "../plot.js";
import { lag, stateBadge } from "./groups.js";

const MEMBER_COLUMNS = [
  ["Client", (member) => [member.client_id, member.instance_id && muted(` (static: ${member.instance_id})`)], "wide"],
  ["Assignment", assignment, "wide"],
  ["Host", (member) => member.host.replace(/^\//, "")],
  ["Member id", (member) => h("code", { class: "muted" }, member.member_id), "wide"],
];

const REBALANCE_COLUMNS = [
  ["When", (each) => h("span", { title: moment(each.started_ms) }, ago(each.started_ms))],
  ["Why", reason, "wide"],
  ["Outcome", outcome, "wide"],
];

export function groupView({ query, live }) {
  return [title(query.id || "(no name)"), live("group", render, { id: query.id })];
}

function render(group) {
  const { members, partitions, rebalances } = group;
  const total = partitions.reduce((sum, each) => sum + each.lag, 0);
  const facts = [fact(count(total), `${plural(total, "message")} behind`), fact(members.length, plural(members.length, "member"))];
  return [
    h("div", { class: "facts" }, stateBadge(group.state), facts, h("span", {}, `${group.kind} protocol`), h("span", {}, `generation ${group.generation}`), group.protocol && h("span", {}, `assigned by ${group.protocol}`)),
    h("h2", {}, "Lag"),
    partitions.length ? [lagFigure(group), lagTable(group)] : empty("Nothing to read", "The group reads no topic that exists."),
    h("h2", {}, "Members"),
    members.length ? table("Members", MEMBER_COLUMNS, members) : empty("No members", "No consumer is subscribed with this group.id now."),
    h("h2", {}, "Recent rebalances"),
    rebalances.length ? table("Rebalances", REBALANCE_COLUMNS, rebalances) : empty("No rebalances", "Each is listed here with its reason."),
  ];
}

function lagFigure({ partitions, sample_times_ms }) {
  const totals = sample_times_ms.map((_, index) => partitions.reduce((sum, each) => sum + each.lag_history[index], 0));
  return h(
    "figure",
    { class: "card" },
    h("figcaption", { class: "axis" }, h("span", {}, "Total lag, sampled while the console is open"), `peak ${count(Math.max(0, ...totals))}`),
    plot("Total lag", totals),
    h("div", { class: "axis" }, h("span", {}, ago(sample_times_ms[0] ?? Date.now())), "now"),
  );
}

function lagTable({ kind, partitions, members }) {
  const readers = (each) => members.filter((member) => Object.hasOwn(member.assignment, each.topic) && member.assignment[each.topic].includes(each.partition));
  const unread = (each) => topicUrl(each.topic, { partition: each.partition, offset: each.committed_offset ?? 0 });
  const columns = [
    ["Partition", (each) => h("a", { href: unread(each), title: "The messages after the commit" }, `${each.topic}-${each.partition}`), "wide"],
    ["Lag", (each) => lag(each.lag), "number"],
    ["Over time", (each) => plot("Lag", each.lag_history)],
    [kind === "share" ? "Start" : "Committed", (each) => each.committed_offset ?? muted("nothing"), "number"],
    ["End", (each) => each.end_offset, "number"],
    ["Read by", (each) => readers(each).map((member) => member.client_id).join(", ") || muted("nobody"), "wide"],
  ];
  return table("Lag", columns, partitions);
}

function assignment(member) {
  const lines = Object.entries(member.assignment).map(([topic, indexes]) => h("div", {}, `${topic}: ${indexes.join(", ")}`));
  return lines.length ? lines : muted("nothing");
}

function reason(rebalance) {
  return [
    h("div", {}, rebalance.reason[0].toUpperCase() + rebalance.reason.slice(1)),
    rebalance.client_reason && h("div", { class: "muted" }, `The client said: ${rebalance.client_reason}`),
    h("code", { class: "muted" }, rebalance.member_id),
  ];
}

function outcome({ generation, member_count, duration_ms }) {
  if (generation === null) return h("span", { class: "warn" }, "Waiting for members");
  return `Generation ${generation} with ${member_count} ${plural(member_count, "member")}, after ${count(duration_ms)} ms`;
}
