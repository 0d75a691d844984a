"""The first step of a heartbeat. A change of members, topics or the assignor's settings raises the group epoch."""

from collections.abc import Collection

from msgspec.structs import replace

from kbroker.config.entry import shorten
from kbroker.config.group import GroupConfig
from kbroker.groups.epochs import membership
from kbroker.groups.events import Cause
from kbroker.groups.group import GroupContext
from kbroker.groups.step import Step
from kbroker.groups.streams.group import StreamsGroup
from kbroker.groups.streams.heartbeat import Heartbeat
from kbroker.groups.streams.member import NO_METADATA, Member
from kbroker.groups.streams.topology import NO_TOPOLOGY_EPOCH
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.streams_group_records import (
    Endpoint,
    KeyValue,
    LastAssignmentConfig,
    StreamsGroupMemberMetadataValue,
    StreamsGroupMetadataValue,
)


def admit(step: Step, group: StreamsGroup, beat: Heartbeat, context: GroupContext) -> None:
    request = beat.request
    if beat.is_joining:
        membership.check_room(group, request, context.config.group_streams_max_size)
    known = membership.find_sender(group, request)
    if known and request.member_epoch != known.current.epoch:
        membership.check_epoch(known, request.member_epoch, beat.owned)
    _check_topology(group, beat)
    _check_tasks(group, beat)

    before = known.metadata if known else NO_METADATA
    after = _updated(before, beat)
    membership.store_sender(step, group, request, known, after)
    basis = _basis_now(group, context.config_of(group.group_id))
    member_id = None
    # A static member may return with another client id or endpoint, and nothing needs to move.
    if after != before and (request.instance_id is None or _for_assignor(after) != _for_assignor(before)):
        cause, member_id = Cause.METADATA_CHANGED if known else Cause.MEMBER_JOINED, request.member_id
    elif basis.last_assignment_configs != group.basis.last_assignment_configs:
        cause = Cause.SETTINGS_CHANGED
    elif basis != group.basis:
        cause = Cause.TOPICS_CHANGED
    else:
        return
    membership.raise_epoch(step, group, group.epoch_record(group.generation + 1, basis), cause, member_id)


def remove(step: Step, group: StreamsGroup, leavers: Collection[Member], cause: Cause) -> None:
    membership.remove(step, group, leavers, cause, group.epoch_record(group.generation + 1))
    if len(leavers) == len(group.members):
        step.cancel(group.delay_timer)


def _check_topology(group: StreamsGroup, beat: Heartbeat) -> None:
    """A member with an older topology may stay, and is told that it is behind."""
    sent, kept = beat.topology, group.topology
    if sent and sent.epoch >= kept.epoch and sent.value != kept.value:
        message = (
            f"Group {group.group_id} has another topology, and a streams group cannot change it, as in Kafka 4.4. "
            "Stop the application and delete the group, or use a new application.id."
        )
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)


def _check_tasks(group: StreamsGroup, beat: Heartbeat) -> None:
    layout = group.layout
    for name, index, _ in () if layout.obstacle else beat.owned or ():
        if not 0 <= index < layout.task_counts.get(name, 0):
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"The topology has no task {shorten(name)}_{index}.")


def _updated(metadata: StreamsGroupMemberMetadataValue, beat: Heartbeat) -> StreamsGroupMemberMetadataValue:
    request, endpoint = beat.request, beat.request.user_endpoint
    tags = {tag.key: tag.value for tag in request.client_tags or ()}
    return membership.updated(
        replace(metadata, user_endpoint=None) if beat.is_joining else metadata,
        request,
        client_id=beat.client_id,
        client_host=beat.client_host,
        topology_epoch=beat.topology.epoch if beat.topology else None,
        process_id=request.process_id,
        user_endpoint=Endpoint(endpoint.host, endpoint.port) if endpoint else None,
        client_tags=None if request.client_tags is None else [KeyValue(*tag) for tag in sorted(tags.items())],
    )


def _for_assignor(metadata: StreamsGroupMemberMetadataValue) -> object:
    return metadata.topology_epoch, metadata.process_id, metadata.rack_id, metadata.client_tags


def _basis_now(group: StreamsGroup, config: GroupConfig) -> StreamsGroupMetadataValue:
    settings = [LastAssignmentConfig("num.standby.replicas", str(config.streams_num_standby_replicas))]
    if tags := config.streams_rack_aware_assignment_tags:
        settings.append(LastAssignmentConfig("rack.aware.assignment.tags", ",".join(tags)))
    validated_epoch = NO_TOPOLOGY_EPOCH if group.layout.obstacle else group.topology.epoch
    return StreamsGroupMetadataValue(group.generation, group.layout.topics_hash, validated_epoch, settings)
