"""A StreamsGroupHeartbeat, checked and read."""

from collections.abc import Mapping

import msgspec

from kbroker.config.entry import shorten
from kbroker.groups.epochs.member import JOINING_EPOCH
from kbroker.groups.epochs.membership import fault_in
from kbroker.groups.streams.tasks import Task, flattened
from kbroker.groups.streams.topology import Topology
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.streams_group_heartbeat import StreamsGroupHeartbeatRequest, TaskOffset


class Heartbeat(msgspec.Struct, frozen=True):
    """What is None has not changed since the member's last one."""

    request: StreamsGroupHeartbeatRequest
    version: int
    client_id: str
    client_host: str
    topology: Topology | None
    owned: frozenset[Task] | None
    task_offsets: Mapping[Task, int] | None
    task_end_offsets: Mapping[Task, int] | None

    @property
    def is_joining(self) -> bool:
        return self.request.member_epoch == JOINING_EPOCH


def read_heartbeat(request: StreamsGroupHeartbeatRequest, version: int, client_id: str, client_host: str) -> Heartbeat:
    """Raises KafkaError if no group could accept it."""
    if fault := fault_in(request) or _fault_in_topology(request) or _fault_in_tasks(request):
        raise KafkaError(ErrorCode.INVALID_REQUEST, fault)
    lists = [each for each in (request.active_tasks, request.standby_tasks, request.warmup_tasks) if each is not None]
    return Heartbeat(
        request,
        version,
        client_id,
        client_host,
        topology=Topology.checked(request.topology) if request.topology else None,
        owned=flattened(*lists) if lists else None,
        task_offsets=_by_task(request.task_offsets),
        task_end_offsets=_by_task(request.task_end_offsets),
    )


def _fault_in_topology(request: StreamsGroupHeartbeatRequest) -> str | None:
    if (request.topology is None) == (request.member_epoch == JOINING_EPOCH):
        return "A member must send its topology when it joins, and only then."
    if request.topology and any(each.source_topic_regex for each in request.topology.subtopologies):
        return (
            "A streams group cannot read topics by pattern, as in Kafka 4.4. Name them, or use group.protocol=classic."
        )
    return None


def _fault_in_tasks(request: StreamsGroupHeartbeatRequest) -> str | None:
    lists = [request.active_tasks, request.standby_tasks, request.warmup_tasks]
    if request.member_epoch == JOINING_EPOCH and lists != [[], [], []]:
        return "A member that joins must report empty lists of tasks."
    if 0 < lists.count(None) < len(lists):
        return "A member must report its active, standby and warm-up tasks together."
    return None


def _by_task(offsets: list[TaskOffset] | None) -> dict[Task, int] | None:
    if offsets is None:
        return None
    found: dict[Task, int] = {}
    for each in offsets:
        if (task := Task(each.subtopology_id, each.partition)) in found:
            message = f"The member reports two offsets for task {shorten(each.subtopology_id)}_{each.partition}."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        found[task] = each.offset
    return found
