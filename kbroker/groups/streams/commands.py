"""StreamsGroupHeartbeat, by which a member joins, stays and leaves: finds its group, and runs its steps."""

from functools import partial

from kbroker.config.group import GroupConfig
from kbroker.groups.deletion import is_empty
from kbroker.groups.epochs.assigning import is_due, store_current, store_targets
from kbroker.groups.epochs.member import AWAY_EPOCH, LEAVING_EPOCH
from kbroker.groups.epochs.membership import leave_temporarily, store_new_group
from kbroker.groups.events import Cause
from kbroker.groups.records import GroupKind, GroupRecord
from kbroker.groups.shard import GroupShard, Then
from kbroker.groups.step import Step, TimerKind
from kbroker.groups.streams import membership
from kbroker.groups.streams.assignor import assign_tasks
from kbroker.groups.streams.group import StreamsGroup
from kbroker.groups.streams.heartbeat import Heartbeat
from kbroker.groups.streams.reconciling import next_assignment
from kbroker.groups.streams.replies import Reply, reply_to
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.streams_group_heartbeat import (
    StreamsGroupHeartbeatRequest,
    StreamsGroupHeartbeatResponse,
)
from kbroker_protocol.messages.streams_group_records import StreamsGroupTopologyKey


def heartbeat(beat: Heartbeat, shard: GroupShard, step: Step) -> Then[Reply] | Reply:
    request = beat.request
    if request.member_epoch in (LEAVING_EPOCH, AWAY_EPOCH):
        _leave(request, shard, step)
        return Reply(StreamsGroupHeartbeatResponse(member_id=request.member_id, member_epoch=request.member_epoch), [])
    existing = shard.groups.get(request.group_id)
    is_first = existing is None or not existing.members
    if beat.topology is None or (existing and existing.KIND is not GroupKind.CLASSIC):
        membership.admit(step, shard.get_as(StreamsGroup, request.group_id), beat, shard.context)
    elif existing and not is_empty(existing):
        message = (
            f"Group {request.group_id} has members that use group.protocol=classic, and the protocols cannot mix. "
            "Stop those first; the group keeps its offsets."
        )
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, message)
    else:
        group = StreamsGroup(request.group_id, topics=shard.context.topics, topology=beat.topology)
        membership.admit(step, group, beat, shard.context)
        step.records.append(GroupRecord(StreamsGroupTopologyKey(group.group_id), beat.topology.value))
        store_new_group(step, group, shard)
    return Then(partial(_assign, beat, is_first))


def assign(step: Step, group: StreamsGroup, config: GroupConfig) -> None:
    """Gives every member a new target, if the group has changed since the last. One that is not ready gets nothing."""
    if not group.is_delayed and is_due(step, group, config.streams_assignment_interval_ms):
        stateful = {each.subtopology_id for each in group.topology.subtopologies if each.state_changelog_topics}
        members, standby_count = group.members.values(), config.streams_num_standby_replicas
        store_targets(step, group, assign_tasks(members, group.layout.task_counts, stateful, standby_count))


def _assign(beat: Heartbeat, is_first: bool, shard: GroupShard, step: Step) -> Then[Reply]:
    request = beat.request
    group, config = shard.get_as(StreamsGroup, request.group_id), shard.context.config_of(request.group_id)
    member = group.members[request.member_id]
    if beat.task_offsets is not None:
        member.task_offsets = beat.task_offsets
    if beat.task_end_offsets is not None:
        member.task_end_offsets = beat.task_end_offsets
    _note_shutdown(group, request)
    if is_first:
        group.is_delayed = config.streams_initial_rebalance_delay_ms > 0
        if group.is_delayed:
            step.arm(group.delay_timer, config.streams_initial_rebalance_delay_ms)
    assign(step, group, config)
    return Then(partial(_reconcile, beat))


def _reconcile(beat: Heartbeat, shard: GroupShard, step: Step) -> Then[Reply]:
    group = shard.get_as(StreamsGroup, beat.request.group_id)
    member, config = group.members[beat.request.member_id], shard.context.config_of(group.group_id)
    current = next_assignment(group, member, beat.owned)
    store_current(step, group, member, current)
    step.arm(group.timer(TimerKind.SESSION, member.member_id), config.streams_session_timeout_ms)
    has_new_tasks = current is not member.current and current.assigned != member.current.assigned
    return Then(lambda _, __: reply_to(beat, group, config, has_new_tasks))


def _leave(request: StreamsGroupHeartbeatRequest, shard: GroupShard, step: Step) -> None:
    group = shard.get_as(StreamsGroup, request.group_id)
    member = group.identify(request.member_id, request.instance_id)
    _note_shutdown(group, request)
    if request.member_epoch == AWAY_EPOCH:
        leave_temporarily(step, group, member)
    else:
        membership.remove(step, group, [member], Cause.MEMBER_LEFT)


def _note_shutdown(group: StreamsGroup, request: StreamsGroupHeartbeatRequest) -> None:
    if request.shutdown_application and group.shut_down_by is None:
        group.shut_down_by = request.member_id
