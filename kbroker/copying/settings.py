"""Gives a copy the settings of its original, except where they would refuse, restamp or delete the copied records."""

import time
from collections.abc import Iterable, Mapping

from kbroker.client.admin import configs
from kbroker.client.admin.configs import TopicSettings
from kbroker.client.admin.topics import Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import Refused
from kbroker.control.diagnosis.overdue import OverdueRecords
from kbroker.copying.plan import Remark
from kbroker_protocol.errors import ErrorCode

# These decide which records a topic keeps, so they are copied even where the source has them from its brokers.
_COPIED_IF_INHERITED = (
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "delete.retention.ms",
    "min.compaction.lag.ms",
)
# The source may have taken a record compressed, or before its settings changed.
_WHILE_WRITING = {
    "message.timestamp.type": "CreateTime",
    "message.timestamp.before.max.ms": str(2**63 - 1),
    "message.timestamp.after.max.ms": str(2**63 - 1),
    "max.message.bytes": str(2**31 - 1),
}
_NO_LIMIT = "-1"
_CAUSED_BY_A_SETTING = (ErrorCode.INVALID_CONFIG, ErrorCode.INVALID_REQUEST, ErrorCode.POLICY_VIOLATION)


def read_settings(source: ClusterConnection, topic: str, remark: Remark) -> TopicSettings:
    """A user who may read a topic is often not allowed to see its settings."""
    try:
        return configs.describe(source, topic)
    except Refused as error:
        if error.code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
            raise
        remark(f"The settings of '{topic}' are not copied: the source's user lacks the right to DescribeConfigs.")
        return TopicSettings({}, {})


class CopiedSettings:
    """Those of one topic in the target."""

    def __init__(self, target: ClusterConnection, topic: Topic, original: TopicSettings, remark: Remark) -> None:
        self._target = target
        self._topic = topic
        self._original = original
        self._remark = remark
        self._now = configs.describe(target, topic.name)

    @property
    def is_compacted(self) -> bool:
        return "compact" in self._now.effective["cleanup.policy"]

    def adopt(self) -> None:
        """All but those that `close` sets."""
        self._match({*self._original.overrides, *_COPIED_IF_INHERITED} - _WHILE_WRITING.keys())

    def open(self) -> None:
        """Has the topic take any record as it is."""
        lifted = {name: value for name, value in _WHILE_WRITING.items() if name in self._now.effective}
        self._change(lifted)
        configs.wait_until_everywhere(self._target, self._topic.name, lifted)

    def close(self) -> None:
        """Undoes `open`, even that of a run which was interrupted."""
        self._change({name: None for name in _WHILE_WRITING if name in self._now.overrides})
        self._match(_WHILE_WRITING)

    def make_room(self, timestamps_ms: Iterable[int], partition_bytes: int) -> None:
        """Before a batch is written, lifts a limit of retention that it is already past."""
        effective = self._now.effective
        overdue, now_ms = OverdueRecords.by_settings(self._topic.name, effective), time.time_ns() // 1_000_000
        for timestamp_ms in timestamps_ms:
            overdue.note(timestamp_ms, now_ms)
        if overdue.warning:
            self._lift("retention.ms")
        if "delete" in effective["cleanup.policy"] and 0 <= int(effective["retention.bytes"]) < partition_bytes:
            self._lift("retention.bytes")

    def _lift(self, name: str) -> None:
        limit = self._now.effective[name]
        self._change({name: _NO_LIMIT})
        self._remark(
            f"Set {name}={_NO_LIMIT} on '{self._topic.name}': "
            f"some of its records are already past {name}={limit}, and would be deleted."
        )

    def _match(self, names: Iterable[str]) -> None:
        wanted = {}
        for name in sorted(self._original.effective.keys() & names):
            value = self._original.effective[name]
            if reason := self._reason_against(name, value):
                self._leave_out(name, value, reason)
            elif name in self._original.overrides or value != self._now.effective.get(name):
                wanted[name] = value
        self._set_what_is_taken(wanted)

    def _reason_against(self, name: str, value: str) -> str | None:
        """For a setting that the target might take, though it is wrong there."""
        if name.startswith(("remote.", "local.retention.")):
            return "tiered storage is not copied"
        if name.endswith(".throttled.replicas"):
            return "it names the source's brokers"
        if name == "min.insync.replicas" and int(value) > len(self._topic.partitions[0].replicas):
            return "the copy has fewer replicas"
        return None

    def _set_what_is_taken(self, wanted: Mapping[str, str]) -> None:
        try:
            self._change(wanted)
        except Refused as error:
            if error.code not in _CAUSED_BY_A_SETTING:
                raise
            for name, value in wanted.items():
                if len(wanted) == 1:
                    self._leave_out(name, value, f"the target refuses it ({error.reason.rstrip('.')})")
                else:
                    self._set_what_is_taken({name: value})

    def _leave_out(self, name: str, value: str, reason: str) -> None:
        self._remark(f"Left out {name}={value} of '{self._topic.name}': {reason}.")

    def _change(self, changes: Mapping[str, str | None]) -> None:
        if changes:
            configs.alter(self._target, self._topic.name, changes)
            self._now = configs.describe(self._target, self._topic.name)
