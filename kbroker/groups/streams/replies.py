"""What a member is told: its tasks, what keeps the group from running, and where to send interactive queries."""

from collections.abc import Iterator
from typing import NamedTuple

from kbroker.config.group import GroupConfig
from kbroker.groups.streams.group import StreamsGroup
from kbroker.groups.streams.heartbeat import Heartbeat
from kbroker.groups.streams.layout import StatusCode, summary
from kbroker.groups.streams.member import Member
from kbroker.groups.streams.tasks import Role, by_subtopology
from kbroker_protocol.messages.streams_group_heartbeat import (
    Endpoint,
    EndpointToPartitions,
    Status,
    StreamsGroupHeartbeatResponse,
    TaskIds,
    TopicPartition,
)
from kbroker_protocol.messages.streams_group_records import TopicInfo

_KNOWS_MISSING_TAGS_SINCE = 1


class Reply(NamedTuple):
    response: StreamsGroupHeartbeatResponse
    topics_to_create: list[TopicInfo]


def reply_to(beat: Heartbeat, group: StreamsGroup, config: GroupConfig, has_new_tasks: bool) -> Reply:
    member = group.members[beat.request.member_id]
    response = StreamsGroupHeartbeatResponse(
        member_id=member.member_id,
        member_epoch=member.current.epoch,
        heartbeat_interval_ms=config.streams_heartbeat_interval_ms,
        task_offset_interval_ms=config.streams_task_offset_interval_ms,
        acceptable_recovery_lag=config.streams_acceptable_recovery_lag,
        status=list(_statuses(beat, group, member, config)),
        endpoint_information_epoch=group.endpoints_epoch,
    )
    # A client that has lost a reply reports its tasks again. Kafka does not repeat them, and so they may never start.
    if has_new_tasks or beat.is_joining or beat.owned not in (None, member.current.assigned.keys()):
        response.active_tasks, response.standby_tasks, response.warmup_tasks = (
            [TaskIds(*ids) for ids in by_subtopology(member.current.assigned, role)] for role in Role
        )
    if beat.request.endpoint_information_epoch != group.endpoints_epoch:
        response.partitions_by_user_endpoint = list(_endpoints(group))
    return Reply(response, group.layout.missing_topics)


def _statuses(beat: Heartbeat, group: StreamsGroup, member: Member, config: GroupConfig) -> Iterator[Status]:
    metadata = member.metadata
    if metadata.topology_epoch < group.topology.epoch:
        detail = f"The member's topology has epoch {metadata.topology_epoch}, and the group's {group.topology.epoch}."
        yield Status(StatusCode.STALE_TOPOLOGY, detail)
    if group.is_delayed:
        yield Status(StatusCode.ASSIGNMENT_DELAYED, "The group waits for streams.initial.rebalance.delay.ms.")
    elif group.generation > group.assignment_epoch:
        yield Status(StatusCode.ASSIGNMENT_DELAYED, "The group's next assignment is not due yet.")
    if obstacle := group.layout.obstacle:
        yield obstacle
    if group.shut_down_by is not None:
        detail = f"Member {group.shut_down_by} has failed, and asks the whole application to shut down."
        yield Status(StatusCode.SHUTDOWN_APPLICATION, detail)
    lacking = set(config.streams_rack_aware_assignment_tags) - {tag.key for tag in metadata.client_tags}
    if lacking and beat.version >= _KNOWS_MISSING_TAGS_SINCE:
        detail = f"The member lacks these tags, which it sets with client.tag.<name>: {summary(lacking)}."
        yield Status(StatusCode.MISSING_CLIENT_TAGS, detail)


def _endpoints(group: StreamsGroup) -> Iterator[EndpointToPartitions]:
    for member in group.members.values():
        if endpoint := member.metadata.user_endpoint:
            active, standby = (
                [TopicPartition(*topic) for topic in group.partitions_of(member.current.assigned, role)]
                for role in (Role.ACTIVE, Role.STANDBY)
            )
            yield EndpointToPartitions(Endpoint(endpoint.host, endpoint.port), active, standby)
