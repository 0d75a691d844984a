import { groupUrl, topicUrl } from "../api.js";
import { badge, empty, h, table, title } from "../dom.js";
import { count } from "../format.js";

export function stateBadge(state) {
  if (state === "Stable") return badge("Stable", "good");
  if (state === "NotReady") return badge("Not ready", "warn");
  return state === "Empty" ? badge("No members") : badge("Rebalancing", "warn");
}

export const lag = (offsets) => h("span", { class: offsets ? "warn" : "muted" }, offsets === null ? "no position" : count(offsets));

const COLUMNS = [
  ["Group", (group) => h("a", { href: groupUrl(group.id) }, group.id || "(no name)"), "wide"],
  ["Protocol", (group) => (group.kind === "consumer" && group.classic_member_count ? `consumer (${count(group.classic_member_count)} classic)` : group.kind)],
  ["State", (group) => stateBadge(group.state)],
  ["Lag", (group) => lag(group.behind), "number"],
  ["Members", (group) => group.member_count, "number"],
  ["Topics", (group) => group.topics.map((name, index) => [index > 0 && ", ", h("a", { href: topicUrl(name), "data-key": name }, name)]), "wide"],
];

export function groupsView({ live }) {
  const render = ({ groups }) =>
    groups.length
      ? table("Groups", COLUMNS, groups, (group) => group.id)
      : empty("No groups yet", "A group appears when a consumer with a group.id subscribes to a topic, or commits an offset.");
  return [title("Groups"), live("groups", render)];
}
