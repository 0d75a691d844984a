// One group: how far behind it is, who is in it, and why it rebalanced.

import { topicUrl } from "../api.js";
import { askToDeleteGroup, askToRewind } from "../dialogs/group.js";
import { button, empty, fact, h, muted, table, title } from "../dom.js";
import { ago, count, moment, plural } from "../format.js";
import { plot } from "../plot.js";
import { lag, stateBadge } from "./groups.js";

const MEMBER_COLUMNS = [
  ["Client", (member) => [member.client_id, member.instance_id && muted(` (static: ${member.instance_id})`)], "wide"],
  ["Protocol", (member) => member.protocol],
  ["Assignment", assignment, "wide"],
  ["Tasks", tasks, "wide"],
  ["Host", (member) => member.host.replace(/^\//, "")],
  ["Member id", (member) => h("code", { class: "muted" }, member.member_id), "wide"],
];

const EVENT_COLUMNS = [
  ["When", (each) => h("span", { title: moment(each.started_ms) }, ago(each.started_ms))],
  ["Why", reason, "wide"],
  ["Who", who, "wide"],
  ["Outcome", outcome, "wide"],
];

export function groupView({ query: { id }, live }) {
  let shown;
  const actions = h("div", { class: "title", hidden: true }, button("Rewind", () => askToRewind(shown)), button("Delete", () => askToDeleteGroup(shown), "danger"));
  function success(group) {
    shown = group;
    actions.hidden = false;
    return render(group);
  }
  function failure(error) {
    actions.hidden = true;
    return h("p", { class: "notice bad" }, error.message);
  }
  return [title(id || "(no name)", actions), live("group", success, { id }, failure)];
}

function render(group) {
  const { members, partitions, behind, events, dropped_event_count } = group;
  const distance = behind === null ? h("span", {}, "no position yet") : fact(count(behind), `${plural(behind, "message")} behind`);
  const facts = [distance, fact(members.length, plural(members.length, "member"))];
  const isMixed = members.some((member) => member.protocol !== group.kind);
  const isShown = { Protocol: isMixed, Tasks: group.kind === "streams" };
  const memberColumns = MEMBER_COLUMNS.filter(([heading]) => isShown[heading] ?? true);
  return [
    h("div", { class: "facts" }, stateBadge(group.state), facts, h("span", {}, `${group.kind} protocol`), h("span", {}, `generation ${group.generation}`), group.protocol && h("span", {}, `assigned by ${group.protocol}`)),
    group.warnings.map((warning) => h("p", { class: "notice" }, warning)),
    h("h2", {}, "Lag"),
    partitions.length ? [behind !== null && lagFigure(group), lagTable(group)] : empty("Nothing to read", "The group reads no topic that exists."),
    h("h2", {}, "Members"),
    members.length ? table("Members", memberColumns, members, (each) => each.member_id) : empty("No members", "No consumer is subscribed with this group.id now."),
    h("h2", {}, "Recent rebalances"),
    events.length > 0 && table("Rebalances", EVENT_COLUMNS, events, (each) => [each.started_ms, each.member_id]),
    dropped_event_count > 0
      ? h("p", { class: "muted", "data-key": "dropped" }, `${count(dropped_event_count)} earlier ${plural(dropped_event_count, "event")} had to be dropped.`)
      : !events.length && empty("No rebalances", "Each is listed here with its reason."),
  ];
}

function lagFigure({ partitions, sample_times_ms, behind }) {
  const sampled = sample_times_ms.map((_, index) => partitions.reduce((sum, each) => sum + each.behind_history[index], 0));
  const totals = [...sampled, behind];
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
  const unread = (each) => topicUrl(each.topic, { partition: each.partition, offset: each.position ?? 0 });
  const place = (each) => `${each.topic}-${each.partition}`;
  const readBy = (each) => readers(each).map((member) => member.client_id).join(", ") || muted(each.fetch_offset === null ? "no member" : "a consumer that assigned itself");
  const columns = [
    ["Partition", (each) => h("a", { href: unread(each), title: "The messages that it has yet to finish" }, place(each)), "wide"],
    ["Lag", (each) => lag(each.behind), "number"],
    ["Over time", (each) => each.behind !== null && plot("Lag", each.behind_history)],
    [kind === "share" ? "Start" : "Committed", (each) => each.committed_offset ?? muted("nothing"), "number"],
    kind !== "share" && ["Fetching from", (each) => each.fetch_offset ?? muted("not seen"), "number"],
    ["End", (each) => each.end_offset, "number"],
    ["Read by", readBy, "wide"],
  ];
  return table("Lag", columns.filter(Boolean), partitions, place);
}

function assignment(member) {
  const lines = Object.entries(member.assignment).map(([topic, indexes]) => h("div", {}, `${topic}: ${indexes.join(", ")}`));
  return lines.length ? lines : muted("nothing");
}

function tasks({ active_tasks, standby_tasks }) {
  return [h("div", {}, active_tasks.join(", ") || muted("none active")), standby_tasks.length > 0 && muted(`standby: ${standby_tasks.join(", ")}`)];
}

function reason(rebalance) {
  return [
    h("div", {}, rebalance.reason[0].toUpperCase() + rebalance.reason.slice(1)),
    rebalance.client_reason && h("div", { class: "muted" }, `The client said: ${rebalance.client_reason}`),
  ];
}

function who({ client_id, host, member_id }) {
  return [client_id !== null && h("div", {}, client_id, muted(` at ${host}`)), h("code", { class: "muted" }, member_id)];
}

function outcome({ is_waiting, generation, member_count, duration_ms }) {
  if (generation === null) return is_waiting ? h("span", { class: "warn" }, "Waiting for members") : muted("No rebalance");
  return `Generation ${generation} with ${member_count} ${plural(member_count, "member")}, after ${count(duration_ms)} ms`;
}
