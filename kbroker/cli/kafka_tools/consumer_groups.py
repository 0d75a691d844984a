"""`kafka-consumer-groups`.

As with Kafka's, a group that is missing or in use is an error on standard output, and the exit status is still 0.
"""

from collections.abc import Sequence

from kbroker.cli.kafka_tools.connecting import CONNECTION_OPTIONS, connect
from kbroker.cli.kafka_tools.offsets import RESET_OPTIONS, named_partitions, plan_reset
from kbroker.cli.kafka_tools.options import Options, ToolError
from kbroker.cli.kafka_tools.output import print_columns, remark, say
from kbroker.client.admin import groups, topics
from kbroker.client.admin.groups import Group
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Address
from kbroker.client.errors import Refused
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.topic_partition import TopicPartition

_OPTIONS = f"""{CONNECTION_OPTIONS} zookeeper= list describe delete reset-offsets delete-offsets group= all-groups
    state=? type=? offsets members verbose topic= all-topics dry-run execute export timeout= new-consumer
    {RESET_OPTIONS}"""
_WIDTH = 15
_WIDE = 20
_JAVA_ERRORS = {
    ErrorCode.GROUP_ID_NOT_FOUND: "GroupIdNotFoundException: The group id does not exist.",
    ErrorCode.NON_EMPTY_GROUP: "GroupNotEmptyException: The group is not empty.",
}
_JAVA_PACKAGE = "org.apache.kafka.common.errors"


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments)
    actions = {"describe": _describe, "delete": _delete, "reset-offsets": _reset, "delete-offsets": _delete_offsets}
    action = options.one_of(" ".join(["list", *actions]))
    if action != "list":
        options.one_of("group all-groups")
    if action == "delete":
        options.refuse("topic", action)
    with connect(options) as connection:
        if action == "list":
            _list(connection, options)
        else:
            actions[action](connection, options, options.all("group") or list(_consumer_groups(connection)))


def _consumer_groups(connection: ClusterConnection) -> dict[str, dict[str, str]]:
    return {
        name: {"type": group.group_type.title(), "state": group.group_state}
        for name, group in sorted(groups.list_all(connection).items())
        if group.protocol_type in ("", "consumer")
    }


def _list(connection: ClusterConnection, options: Options) -> None:
    columns = [column for column in ("type", "state") if column in options]
    found = _consumer_groups(connection)
    for column in columns:
        if wanted := (options.one(column) or "").lower().replace(",", " ").split():
            found = {name: facts for name, facts in found.items() if facts[column].lower() in wanted}
    if columns:
        widths = {"GROUP": max([_WIDTH, *map(len, found)]) + 10, **{column.upper(): _WIDE for column in columns}}
        print_columns(widths, [(name, *(facts[column] for column in columns)) for name, facts in found.items()])
    elif found:
        say("\n".join(found))


def _describe(connection: ClusterConnection, options: Options, names: Sequence[str]) -> None:
    view = options.one_of("offsets members state", default="offsets")
    for name in sorted(names):
        if (group := groups.find(connection, name)) is None:
            cause = f"{_JAVA_PACKAGE}.GroupIdNotFoundException: Group {name} not found."
            say(f"\nError: Executing consumer group command failed due to {cause}")
            continue
        if group.state == "Empty":
            remark(f"\nConsumer group '{name}' has no active members.")
        elif group.state != "Stable":
            remark(f"\nWarning: Consumer group '{name}' is rebalancing.")
        if view == "members":
            _print_members(group, with_assignments="verbose" in options)
        else:
            (_print_state if view == "state" else _print_offsets)(connection, group)


def _print_offsets(connection: ClusterConnection, group: Group) -> None:
    owners = {
        TopicPartition(topic, partition): member
        for member in group.members
        for topic, partitions in member.assignment.items()
        for partition in partitions
    }
    places = sorted({*group.offsets, *owners})
    ends = {
        TopicPartition(topic.name, each.partition): each.end_offset
        for topic in topics.find(connection, (place.topic for place in places))
        for each in topic.partitions
        if each.leader is not None
    }
    rows = []
    for place in places:
        offset, end, owner = group.offsets.get(place), ends.get(place), owners.get(place)
        lag = None if offset is None or end is None else end - offset
        member = (owner.member_id, f"/{owner.host}", owner.client_id) if owner else (None, None, None)
        rows.append((group.name, *place, offset, end, lag, *member))
    if rows:
        say()
        headings = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
        print_columns(dict.fromkeys(headings.split(), _WIDTH) | {"PARTITION": 10, "CLIENT-ID": 0}, rows)


def _print_members(group: Group, *, with_assignments: bool) -> None:
    widths = dict.fromkeys(("GROUP", "CONSUMER-ID", "HOST", "CLIENT-ID"), _WIDTH) | {"#PARTITIONS": _WIDTH + 1}
    widths |= {"CURRENT-ASSIGNMENT": 0} if with_assignments else {}
    rows = []
    for member in group.members:
        owned = sorted(member.assignment.items())
        listed = ";".join(f"{topic}:{','.join(map(str, partitions))}" for topic, partitions in owned)
        count = sum(len(partitions) for _, partitions in owned)
        rows.append((group.name, member.member_id, f"/{member.host}", member.client_id, count, listed)[: len(widths)])
    say()
    print_columns(widths, rows)


def _print_state(connection: ClusterConnection, group: Group) -> None:
    found = connection.ask(FindCoordinatorRequest(key=group.name))
    coordinator = f"{Address(found.host, found.port)}  ({found.node_id})"
    widths = {"GROUP": _WIDTH, "COORDINATOR (ID)": 25, "ASSIGNMENT-STRATEGY": _WIDE, "STATE": _WIDE, "#MEMBERS": 0}
    say()
    print_columns(widths, [(group.name, coordinator, group.assignor, group.state, len(group.members))])


def _delete(connection: ClusterConnection, _options: Options, names: Sequence[str]) -> None:
    failures = {}
    for name in names:
        try:
            groups.delete(connection, name)
        except Refused as error:
            if error.code not in _JAVA_ERRORS:
                raise
            failures[name] = f"{_JAVA_PACKAGE}.{_JAVA_ERRORS[ErrorCode(error.code)]}"
    deleted = ", ".join(f"'{name}'" for name in names if name not in failures)
    if not failures:
        say(f"Deletion of requested consumer groups ({deleted}) was successful.")
        return
    say("\nError: Deletion of some consumer groups failed:")
    for name, cause in failures.items():
        say(f"* Group '{name}' could not be deleted due to: {cause}")
    if deleted:
        say(f"\nThese consumer groups were deleted successfully: {deleted}")


def _reset(connection: ClusterConnection, options: Options, names: Sequence[str]) -> None:
    is_for_real = options.one_of("dry-run execute", default="dry-run") == "execute"
    if not is_for_real and "dry-run" not in options:
        remark("WARN: No action will be performed as the --execute option is missing.")
    rows = []
    for name in names:
        group = groups.find(connection, name)
        if group and group.members:
            state = f"the current state is {group.state}"
            say(f"\nError: Assignments can only be reset if the group '{name}' is inactive, but {state}.")
            continue
        offsets = plan_reset(connection, options, name, group.offsets if group else {})
        if is_for_real and offsets:
            groups.commit(connection, name, offsets)
        rows += [(name, *place, offset) for place, offset in sorted(offsets.items())]
    if "export" in options:
        say("".join(",".join(map(str, row[1:] if len(names) == 1 else row)) + "\n" for row in rows))
    else:
        say()
        print_columns({"GROUP": _WIDTH, "TOPIC": _WIDTH, "PARTITION": 10, "NEW-OFFSET": 0}, rows)


def _delete_offsets(connection: ClusterConnection, options: Options, _names: Sequence[str]) -> None:
    name, places = options.required("group"), sorted(named_partitions(connection, options))
    if not places:
        raise ToolError("Option [delete-offsets] takes the following options: [topic], [group]")
    groups.delete_offsets(connection, name, places)
    say(f"Request succeeded for deleting offsets from group {name}.\n")
    print_columns({"TOPIC": _WIDTH, "PARTITION": 10, "STATUS": _WIDTH}, [(*place, "Successful") for place in places])
