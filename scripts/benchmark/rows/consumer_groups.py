"""A crowd joins a new group of the consumer protocol, until each member has its even share and has said so.

Every member has a connection of its own, and the clock includes encoding and decoding, which is the same work for both
brokers.

`consumer-group` is the wait that users see with each broker's default settings. As real clients do, a member
acknowledges an assignment at once, and otherwise heartbeats at the interval that the broker gives.

`consumer-group-work` takes the waiting out, and leaves the coordinator's work. Members heartbeat again as soon as all
have been answered, and both brokers get the same short assignment interval.
"""

import time
import uuid
from contextlib import ExitStack
from functools import partial
from statistics import median

from kbroker.groups.consumer.member import flattened
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from scripts.benchmark.contenders import LATEST_TIMESTAMP, Contender, create_ready_topic
from scripts.benchmark.row import AtMost, Row
from tests.groups.consumers import REBALANCE_MS, WireConsumer, describe
from tests.support import admin_requests as admin
from tests.support.waiting import PATIENCE_S, wait_until
from tests.support.wire import Wire

TOPICS = [f"orders-{number}" for number in range(20)]
MEMBER_COUNT = 200
PARTITION_COUNT = 2000
ASSIGNMENT_INTERVAL = "consumer.assignment.interval.ms", "20"


def ms_until_stable(contender: Contender, duration_s: float, *, paced: bool) -> float:
    with Wire(contender.server.address) as wire, ExitStack() as connections:
        # Kafka is slow to make so many partitions, so all its measurements share them.
        for topic in TOPICS:
            if wire.list_offset(topic, LATEST_TIMESTAMP).error_code:
                create_ready_topic(wire, topic, PARTITION_COUNT // len(TOPICS))
        wires = [connections.enter_context(Wire(contender.server.address)) for _ in range(MEMBER_COUNT)]
        times_ms: list[float] = []
        started = time.perf_counter()
        while not times_ms or time.perf_counter() - started < duration_s:
            group = ready_group(wire)
            if not paced:
                shorten_assignment_interval(wire, group)
            members = [WireConsumer(own, f"member-{number}", group) for number, own in enumerate(wires)]
            times_ms.append(form(members, paced))
            assert describe(wire, group).group_state == "Stable"
            exchange(members, member_epoch=-1)
    return median(times_ms)


def ready_group(wire: Wire) -> str:
    group = f"bench-{uuid.uuid4().hex}"
    wire.call(FindCoordinatorRequest(group), 0)
    wait_until(lambda: describe(wire, group).error_code == ErrorCode.GROUP_ID_NOT_FOUND, "the coordinator")
    return group


def shorten_assignment_interval(wire: Wire, group: str) -> None:
    name, value = ASSIGNMENT_INTERVAL
    wire.call(admin.edit(admin.GROUP, group, (name, admin.SET, value)))
    asked = admin.describe(admin.GROUP, group, name)
    wait_until(lambda: wire.call(asked).results[0].configs[0].value == value, "the group's setting")


def form(members: list[WireConsumer], paced: bool) -> float:
    started = time.perf_counter()
    exchange(members, rebalance_timeout_ms=REBALANCE_MS, subscribed_topic_names=TOPICS)
    while not is_stable(members):
        assert time.perf_counter() - started < PATIENCE_S, "the group did not settle"
        exchange(next_to_heartbeat(members) if paced else members)
    elapsed_ms = 1000 * (time.perf_counter() - started)
    assert len(flattened(topic for member in members for topic in member.assigned)) == PARTITION_COUNT
    return elapsed_ms


def next_to_heartbeat(members: list[WireConsumer]) -> list[WireConsumer]:
    if newly_assigned := [member for member in members if member.reply.assignment]:
        return newly_assigned
    time.sleep(members[0].reply.heartbeat_interval_ms / 1000)
    return members


def exchange(members: list[WireConsumer], **fields: object) -> None:
    for member in members:
        member.wire.send(member.request(**fields))
    for member in members:
        assert member.receive() == ErrorCode.NONE, member.reply


def is_stable(members: list[WireConsumer]) -> bool:
    share = PARTITION_COUNT // MEMBER_COUNT
    return all(member.epoch == members[0].epoch and len(member.partitions) == share for member in members)


ROWS = [
    Row(
        name="consumer-group",
        title="200 members reach a stable assignment of 2,000 partitions",
        unit="ms",
        measure=partial(ms_until_stable, paced=True),
        target=AtMost(1),
        own_broker=Contender.another,
        warms_kafka=False,
        has_control=False,
        usual_s=45,
    ),
    Row(
        name="consumer-group-work",
        title="The same, with heartbeats that do not pause",
        unit="ms",
        measure=partial(ms_until_stable, paced=False),
        target=AtMost(1),
        against_earlier=AtMost(1.03),
        own_broker=Contender.another,
        measurement_s=0.5,
        usual_s=40,
    ),
]
