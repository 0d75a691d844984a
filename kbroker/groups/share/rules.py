"""What the shard asks of a share group. It keeps no committed offsets, and never expires."""

from kbroker.groups.events import Cause
from kbroker.groups.group import GroupRules
from kbroker.groups.records import GroupRecord
from kbroker.groups.share import membership
from kbroker.groups.share.group import ShareGroup
from kbroker.groups.step import Step, Timer
from kbroker_protocol.messages import share_group_records
from kbroker_protocol.messages.share_group_records import ShareGroupMetadataKey


class ShareRules(GroupRules[ShareGroup]):
    RECORDS = share_group_records
    GROUP_KEY = ShareGroupMetadataKey

    def new_group(self, group_id: str) -> ShareGroup:
        return ShareGroup(group_id)

    def apply(self, group: ShareGroup, record: GroupRecord) -> None:
        group.apply(record)

    def resume(self, step: Step, group: ShareGroup) -> None:
        """Each member gets a whole session in which to find the broker again."""
        session_ms = self.context.config_of(group.group_id).share_session_timeout_ms
        for member_id in group.members:
            step.arm(group.session_timer(member_id), session_ms)
        group.target = None  # the topics may have changed without the epoch

    def on_timer(self, step: Step, group: ShareGroup, timer: Timer) -> None:
        membership.remove(step, group, [timer.member_id], Cause.SESSION_TIMED_OUT)

    def on_topic_changed(self, step: Step, group: ShareGroup, name: str) -> None:
        if name in group.subscribed_topics():
            membership.raise_epoch(step, group, Cause.TOPICS_CHANGED)

    def force_rebalance(self, step: Step, group: ShareGroup) -> None:
        membership.raise_epoch(step, group, Cause.FORCED)

    def dismiss_members(self, step: Step, group: ShareGroup) -> None:
        membership.remove(step, group, list(group.members), Cause.MEMBER_LEFT)

    def erase(self, step: Step, group: ShareGroup) -> None:
        step.records.append(GroupRecord(ShareGroupMetadataKey(group.group_id), None))
