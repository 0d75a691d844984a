"""Waiting on the broker's own state. Events wake a wait, so one for records needs an open `AppendFeed`."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from itertools import islice

from kbroker.broker.broker import Broker
from kbroker.broker.partition import Partition
from kbroker.control import groups
from kbroker.control.records import Record, count_records, count_topic, each_record, has_records
from kbroker.control.wording import counted, joined, listed, quoted
from kbroker.events import Event

_MAX_RECORDS_SHOWN = 5
_MAX_RECORDS_READ = 100_000  # to find those: the loop serves nobody meanwhile


class WaitTimedOut(Exception):
    """The message says what was there instead."""


async def wait_for_records(
    broker: Broker, topic_name: str, count: int, timeout_s: float, limit: int | None = None
) -> list[Record]:
    """The committed records, up to `limit`, once there are at least `count`."""
    tallies: dict[Partition, tuple[int, int]] = {}  # an offset, and how many records were seen below it

    def has_enough() -> bool:
        topic = broker.topics.find(topic_name)
        total = 0
        for partition in topic.partitions if topic else ():
            offset, seen = tallies.get(partition, (0, 0))
            tallies[partition] = partition.last_stable_offset, seen + count_records(partition, offset)
            total += tallies[partition][1]
        if total < count:
            return False
        tallies.clear()  # some of them may have been deleted since
        return count_topic(broker, topic_name) >= count

    if not await _until(broker, has_enough, timeout_s):
        wanted = f"{counted(count, 'record')} in {quoted(topic_name)}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {_describe_topic(broker, topic_name)}")
    return list(islice(each_record(broker, topic_name), limit))


async def wait_for_group(broker: Broker, group_id: str, members: int, timeout_s: float) -> None:
    """Until it has exactly so many members, and is not rebalancing."""

    def has_settled() -> bool:
        group = groups.find_group(broker, group_id)
        if group is None:
            return not members
        return group.is_settled and len(group.members) == members

    if not await _until(broker, has_settled, timeout_s):
        wanted = f"group {quoted(group_id)} to settle with {counted(members, 'member')}"
        raise WaitTimedOut(f"waited {timeout_s:g} s for {wanted}, and {_describe_group(broker, group_id)}")
    # As its first fetch would, so that a share group that starts at the end gets whatever is produced from now on.
    for share in groups.share_partitions(broker, group_id).values():
        broker.shares.start(share)


async def wait_until_caught_up(broker: Broker, group_id: str, timeout_s: float) -> None:
    """Until it has committed past every record. A group that reads nothing yet has not caught up."""

    def has_caught_up() -> bool:
        positions = list(groups.positions(broker, group_id))
        return bool(positions) and not any(has_records(partition, offset) for _, partition, offset in positions)

    if not await _until(broker, has_caught_up, timeout_s):
        found = _describe_group(broker, group_id) + _describe_lag(broker, group_id)
        raise WaitTimedOut(f"waited {timeout_s:g} s for group {quoted(group_id)} to catch up, and {found}")


async def _until(broker: Broker, condition: Callable[[], bool], timeout_s: float) -> bool:
    changed = asyncio.Event()

    def on_event(_: Event) -> None:
        changed.set()

    broker.events.subscribe(Event, on_event)
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    changed.clear()
                    await changed.wait()
                return True
        return condition()
    finally:
        broker.events.unsubscribe(Event, on_event)


def _describe_topic(broker: Broker, name: str) -> str:
    if broker.topics.find(name) is None:
        others = sorted(topic.name for topic in broker.topics if not topic.is_internal)
        return "there is no such topic; " + (f"the topics are {listed(others)}" if others else "there are none")
    count = count_topic(broker, name)
    lines = [f"it has {count}"]
    if hidden := count_topic(broker, name, uncommitted=True) - count:
        lines[0] += f", and {hidden} more that an open or aborted transaction hides"
    for record in deque(each_record(broker, name), _MAX_RECORDS_SHOWN) if count <= _MAX_RECORDS_READ else ():
        place = f"partition {record.partition}, offset {record.offset}"
        lines.append(f"  {place}: key {quoted(record.key)}, value {quoted(record.value)}")
    return "\n".join(lines)


def _describe_group(broker: Broker, group_id: str) -> str:
    group = groups.find_group(broker, group_id)
    if group is None:
        return f"there is no such group; {groups.describe_groups(broker)}"
    clients = f" ({listed([member.client_id for member in group.members.values()])})" if group.members else ""
    return f"it is {group.state.value} with {counted(len(group.members), 'member')}{clients}"


def _describe_lag(broker: Broker, group_id: str) -> str:
    committed = groups.committed_offsets(broker, group_id)
    behind = [
        f"{count} in {place} (committed: {committed.get(place, 'nothing')})"
        for place, count in groups.lag(broker, group_id).items()
        if count
    ]
    if behind:
        return f"; it is behind by {joined(behind)}"
    return "; it reads no topic that exists" if groups.find_group(broker, group_id) else ""
