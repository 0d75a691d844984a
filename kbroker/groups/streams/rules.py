"""What the shard asks of a streams group."""

from collections.abc import Collection

from kbroker.groups.epochs.rules import EpochRules
from kbroker.groups.events import Cause
from kbroker.groups.records import GroupRecord
from kbroker.groups.step import Step, Timer
from kbroker.groups.streams import membership
from kbroker.groups.streams.commands import assign
from kbroker.groups.streams.group import StreamsGroup
from kbroker.groups.streams.tasks import Task
from kbroker_protocol.messages import streams_group_records
from kbroker_protocol.messages.streams_group_records import (
    StreamsGroupMetadataKey,
    StreamsGroupTargetAssignmentMetadataKey,
    StreamsGroupTopologyKey,
)


class StreamsRules(EpochRules[StreamsGroup]):
    RECORDS = streams_group_records
    GROUP_KEY = StreamsGroupMetadataKey

    def new_group(self, group_id: str) -> StreamsGroup:
        return StreamsGroup(group_id, topics=self.context.topics)

    def apply(self, group: StreamsGroup, record: GroupRecord) -> None:
        group.apply(record)

    def resume(self, step: Step, group: StreamsGroup) -> None:
        super().resume(step, group)
        group.is_delayed = False

    def session_timeout_ms(self, group: StreamsGroup) -> int:
        return self.context.config_of(group.group_id).streams_session_timeout_ms

    def remove(self, step: Step, group: StreamsGroup, member_ids: Collection[str], cause: Cause) -> None:
        membership.remove(step, group, [group.members[member_id] for member_id in member_ids], cause)

    def dismiss_member(self, step: Step, group: StreamsGroup, member_id: str) -> None:
        """As in Kafka, LeaveGroup does not reach its members."""
        if member_id in group.members:
            self.remove(step, group, [member_id], Cause.MEMBER_LEFT)

    def unit_of(self, group: StreamsGroup, topic_name: str, index: int) -> Task | None:
        reader = group.topology.reader_of.get(topic_name)
        return None if reader is None else Task(reader, index)

    def on_timer(self, step: Step, group: StreamsGroup, timer: Timer) -> None:
        if timer != group.delay_timer:
            super().on_timer(step, group, timer)
            return
        group.is_delayed = False
        assign(step, group, self.context.config_of(group.group_id))

    def on_topic_changed(self, step: Step, group: StreamsGroup, name: str) -> None:
        """The next heartbeat acts on it, since internal topics are created with a member's own rights."""
        if name in group.topology.required_topics:
            group.known_layout = None

    def erase(self, step: Step, group: StreamsGroup) -> None:
        keys = (StreamsGroupTargetAssignmentMetadataKey, StreamsGroupTopologyKey, StreamsGroupMetadataKey)
        step.records += [GroupRecord(key(group.group_id), None) for key in keys]
