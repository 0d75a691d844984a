"""What the scenarios of consumer groups and streams groups do alike."""

import msgspec

from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestGroup
from kbroker_protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)
from tests.conformance.differential.groups import Administering
from tests.conformance.differential.scenario import LONG_MS, action

MEMBER_IDS = ["m1", "m2", "m3", "m4"]
_INSTANCE_IDS = ["static1", "static2"]


class Known(msgspec.Struct):
    """What a member has been told."""

    instance_id: str | None = None
    epoch: int = 0
    previous_epoch: int = 0
    assigned: list = []
    owned: list = []


class MembersWithEpochs(Administering):
    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.members = {}
        self.producer = None

    def opening(self):
        yield from super().opening()
        yield InitProducerIdRequest(self.prefix + "producer", LONG_MS), 4

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, InitProducerIdRequest | EndTxnRequest) and not reply.error_code:
            self.producer = reply.producer_id, reply.producer_epoch

    def follow(self, request, reply):
        """Notes a heartbeat that has succeeded, and returns what its member knows."""
        known = self.members.setdefault(reply.member_id, Known())
        known.instance_id = request.instance_id or known.instance_id
        if reply.member_epoch != known.epoch:
            known.previous_epoch, known.epoch = known.epoch, reply.member_epoch
        return self.members.pop(reply.member_id) if reply.member_epoch < 0 else known

    def sender(self, draw):
        member_id = draw.mostly(draw.choice(list(self.members) or MEMBER_IDS), "", *MEMBER_IDS, odds=0.06)
        known = self.members.get(member_id, Known(epoch=1))
        epoch = draw.mostly(
            known.epoch, known.previous_epoch or 1, known.previous_epoch or 1, known.epoch + 1, odds=0.2
        )
        return epoch, member_id, draw.mostly(known.instance_id, None, *_INSTANCE_IDS, odds=0.06)

    @action(1)
    def speak_the_classic_protocol(self, draw):
        epoch, member_id, instance_id = self.sender(draw)
        protocols = [JoinGroupRequestProtocol("range", b"\0" * 10)]
        join = JoinGroupRequest(self.group, LONG_MS, LONG_MS, "", None, "connect", protocols)
        has_members = any(known.instance_id is None for known in self.members.values())
        return join if has_members and draw.flip() else HeartbeatRequest(self.group, epoch, member_id, instance_id)

    @action(2)
    def offset_fetch_as_member(self, draw):
        draw.version_of(OffsetFetchRequest, lambda version: version >= 9)
        epoch, member_id, _ = self.sender(draw)
        return OffsetFetchRequest(groups=[OffsetFetchRequestGroup(self.group, member_id, epoch, None)])

    @action(4)
    def txn_offset_commit(self, draw):
        draw.version_of(TxnOffsetCommitRequest, lambda version: version >= 5)
        sender = draw.mostly(self.sender(draw), (-1, "", None))
        topics = self.offsets(draw, TxnOffsetCommitRequestTopic, TxnOffsetCommitRequestPartition)
        return TxnOffsetCommitRequest(self.prefix + "producer", self.group, *self.producer, *sender, topics)

    @action(2)
    def end_txn(self, draw):
        draw.version_of(EndTxnRequest, lambda version: version >= 5)
        return EndTxnRequest(self.prefix + "producer", *self.producer, draw.flip())
