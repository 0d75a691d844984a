"""A share group: members join and leave, acquire records of one partition, and settle them, in and out of turn.

Kafka does much of this in the background, so the sequences keep to what does not depend on its timing. The windows are
made before anyone joins. No two members subscribe to one topic, since Kafka shares partitions out in hash order. A
fetch that releases records acquires none. A session that holds records is closed only at the end.
"""

from collections import defaultdict
from itertools import groupby

from msgspec.structs import replace

from kbroker_protocol.messages import ApiKey, share_acknowledge, share_fetch
from kbroker_protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsRequestPartition,
    AlterShareGroupOffsetsRequestTopic,
)
from kbroker_protocol.messages.delete_groups import DeleteGroupsRequest
from kbroker_protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsRequestTopic,
)
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsRequestGroup,
    DescribeShareGroupOffsetsRequestTopic,
    DescribeShareGroupOffsetsResponse,
)
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.heartbeat import HeartbeatRequest
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from kbroker_protocol.messages.list_groups import ListGroupsRequest
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.produce import ProduceRequest
from kbroker_protocol.messages.share_acknowledge import ShareAcknowledgeRequest, ShareAcknowledgeResponse
from kbroker_protocol.messages.share_fetch import ShareFetchRequest, ShareFetchResponse
from kbroker_protocol.messages.share_group_describe import ShareGroupDescribeRequest
from kbroker_protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from tests.conformance.differential.batches import Batch
from tests.conformance.differential.scenario import LONG_MS, Scenario, action
from tests.support.share import ACCEPT, CLOSE, GAP, GROUP_RESOURCE, REJECT, RELEASE, RENEW
from tests.support.wire import produce_request

_MEMBER_IDS = ["m1", "m2"]
_UNTIL_READY_MS = 20_000


class ShareGroups(Scenario):
    STEP_COUNT = 90
    SUBJECTS = (
        ApiKey.SHARE_GROUP_HEARTBEAT,
        ApiKey.SHARE_GROUP_DESCRIBE,
        ApiKey.SHARE_FETCH,
        ApiKey.SHARE_ACKNOWLEDGE,
        ApiKey.ALTER_SHARE_GROUP_OFFSETS,
        ApiKey.DELETE_SHARE_GROUP_OFFSETS,
    )
    ISOLATION_LEVEL = "read_uncommitted"

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.group = prefix + "group"
        self.member_epochs = {}
        self.session_epochs = defaultdict(int)
        self.held = defaultdict(set)
        self.producer = None
        self.sequence = 0

    def opening(self):
        yield from super().opening()
        setting = AlterableConfig("share.isolation.level", value=self.ISOLATION_LEVEL)
        yield IncrementalAlterConfigsRequest([AlterConfigsResource(GROUP_RESOURCE, self.group, [setting])]), 1
        yield InitProducerIdRequest(self.prefix + "producer", LONG_MS), 4
        yield self._alter({topic: {0: 0, 1: 0} for topic in self.topics}), 0
        # This session stays open, which keeps Kafka from unloading the partition.
        yield produce_request(self.topics[0], Batch([self.earlier_ms])), 11
        yield self._fetch("first", max_wait_ms=_UNTIL_READY_MS), 2
        yield self._acknowledge("first", [(0, 0, [ACCEPT])]), 2

    def ending(self):
        other = self.topics[1]
        yield produce_request(other, Batch([self.earlier_ms] * 3)), 11
        yield self._fetch("closes", topic=other, max_wait_ms=_UNTIL_READY_MS), 2
        yield replace(self._acknowledge("closes", [(1, 1, [REJECT])], other), share_session_epoch=CLOSE), 2
        yield self._fetch("inherits", topic=other), 2
        for member_id in list(self.member_epochs):
            yield ShareGroupHeartbeatRequest(self.group, member_id, -1), 1
        everything = DescribeShareGroupOffsetsRequest([DescribeShareGroupOffsetsRequestGroup(self.group, None)])
        yield everything, 1
        yield self._delete([other]), 0
        yield everything, 0
        yield DeleteGroupsRequest([self.group]), 2
        yield ShareGroupDescribeRequest([self.group]), 1

    def comparable(self, reply):
        """Kafka cuts runs of records differently, sends batches between them, and mentions idle partitions at will.

        It also stores the start offset of a partition in use one acknowledgement late. The lag is right all the same,
        unless it has passed over aborted records since.
        """
        if isinstance(reply, ShareFetchResponse | ShareAcknowledgeResponse):
            is_fetch = isinstance(reply, ShareFetchResponse)
            for topic in reply.responses:
                topic.partitions = [_by_record(one) if is_fetch else one for one in topic.partitions if _has_news(one)]
            reply.responses = [topic for topic in reply.responses if topic.partitions]
        if isinstance(reply, DescribeShareGroupOffsetsResponse):
            for partition in (one for group in reply.groups for topic in group.topics for one in topic.partitions):
                if partition.partition_index == 0:
                    partition.start_offset = None
                    partition.lag = partition.lag if self.ISOLATION_LEVEL == "read_uncommitted" else None
        return reply

    def is_premature(self, request, kafkas_reply):
        if not isinstance(request, ShareFetchRequest) or request.member_id != "inherits":
            return False
        return not any(_has_news(one) for topic in kafkas_reply.responses for one in topic.partitions)

    def learn(self, request, version, reply):
        super().learn(request, version, reply)
        if isinstance(request, ProduceRequest) and request.transactional_id:
            self.sequence += len(request.topic_data[0].partition_data[0].records.timestamps_ms)
        if getattr(reply, "error_code", None):
            return
        if isinstance(request, InitProducerIdRequest | EndTxnRequest):
            self.producer, self.sequence = (reply.producer_id, reply.producer_epoch), 0
        elif isinstance(request, ShareGroupHeartbeatRequest):
            self.member_epochs[request.member_id] = reply.member_epoch
            self.member_epochs = {member_id: epoch for member_id, epoch in self.member_epochs.items() if epoch > 0}
        elif isinstance(request, ShareFetchRequest | ShareAcknowledgeRequest):
            self._learn_of_records(request, reply)

    def _learn_of_records(self, request, reply):
        self.session_epochs[request.member_id] = request.share_session_epoch + 1
        held, answered = self.held[request.member_id], [one for topic in reply.responses for one in topic.partitions]
        if not any(one.error_code or getattr(one, "acknowledge_error_code", 0) for one in answered):
            for batch in (each for one in request.topics[0].partitions for each in one.acknowledgement_batches):
                offsets = range(batch.first_offset, batch.last_offset + 1)
                types = batch.acknowledge_types * (len(offsets) if len(batch.acknowledge_types) == 1 else 1)
                held -= {offset for offset, verdict in zip(offsets, types, strict=True) if verdict != RENEW}
        held |= {offset for one in answered for offset, _ in getattr(one, "acquired_records", ())}

    def _fetch(self, member_id, batches=(), topic=None, **fields):
        partition = share_fetch.FetchPartition(0, 0, [share_fetch.AcknowledgementBatch(*each) for each in batches])
        topics = [share_fetch.FetchTopic(self.id_of(topic or self.topics[0]), [partition])]
        usual = {"min_bytes": 1, "max_records": 500, "batch_size": 500, "topics": topics}
        return ShareFetchRequest(self.group, member_id, self.session_epochs[member_id], **usual | fields)

    def _acknowledge(self, member_id, batches, topic=None):
        acknowledged = [share_acknowledge.AcknowledgementBatch(*each) for each in batches]
        partitions = [share_acknowledge.AcknowledgePartition(0, acknowledged)]
        topics = [share_acknowledge.AcknowledgeTopic(self.id_of(topic or self.topics[0]), partitions)]
        return ShareAcknowledgeRequest(self.group, member_id, self.session_epochs[member_id], topics=topics)

    def _alter(self, offsets):
        topics = [
            AlterShareGroupOffsetsRequestTopic(
                name, [AlterShareGroupOffsetsRequestPartition(*at) for at in its.items()]
            )
            for name, its in offsets.items()
        ]
        return AlterShareGroupOffsetsRequest(self.group, topics)

    def _delete(self, names):
        return DeleteShareGroupOffsetsRequest(self.group, list(map(DeleteShareGroupOffsetsRequestTopic, names)))

    def _verdicts(self, draw, member_id, choices):
        """On runs of what the member holds."""
        chosen = [offset for offset in sorted(self.held[member_id]) if draw.random() < 0.85]
        batches = []
        for _, run in groupby(enumerate(chosen), lambda pair: pair[1] - pair[0]):
            offsets = [offset for _, offset in run]
            batches.append((offsets[0], offsets[-1], draw.choices(choices, k=draw.choice([1, len(offsets)]))))
        return batches

    def _out_of_turn(self, draw, request):
        epoch = request.share_session_epoch
        faults = [{"share_session_epoch": each} for each in (0, epoch + 1, -2)]
        faults += [{"group_id": None}, {"member_id": None}, {"member_id": ""}, {"member_id": "m" * 37}]
        return replace(request, **draw.mostly({}, *faults, odds=0.08))

    def _some_group(self, draw):
        return draw.mostly(self.group, "", self.prefix + "other")

    @action(8)
    def produce(self, draw):
        draw.version_of(ProduceRequest, lambda version: version == 12)
        batch = Batch([self.earlier_ms] * draw.randint(1, 6))
        if draw.random() < 0.7:
            return produce_request(self.topics[0], batch)
        producer_id, epoch = self.producer
        batch = replace(batch, producer_id=producer_id, producer_epoch=epoch, base_sequence=self.sequence)
        batch.transactional = True
        return produce_request(self.topics[0], batch, transactional_id=self.prefix + "producer")

    @action(3)
    def end_txn(self, draw):
        draw.version_of(EndTxnRequest, lambda version: version >= 5)
        return self.sequence and EndTxnRequest(self.prefix + "producer", *self.producer, draw.flip())

    @action(16)
    def fetch(self, draw):
        member_id = draw.choice(_MEMBER_IDS)
        accepted = self._verdicts(draw, member_id, [ACCEPT, REJECT]) if draw.random() < 0.15 else []
        limits = {"max_records": draw.choice([1, 3, 7, 500]), "batch_size": draw.choice([1, 4, 500])}
        request = self._fetch(member_id, accepted, max_bytes=draw.mostly(2**20, 1, 300, odds=0.2), **limits)
        if draw.version_of(ShareFetchRequest) >= 2:
            request.share_acquire_mode = draw.choice([0, 0, 1])
        return self._out_of_turn(draw, request)

    @action(3)
    def fetch_nothing(self, draw):
        member_id, may_renew = draw.choice(_MEMBER_IDS), draw.version_of(ShareFetchRequest) >= 2
        batches = self._verdicts(draw, member_id, [RELEASE, ACCEPT, RENEW])
        limits = {"max_records": 0, "min_bytes": 0, "max_bytes": draw.mostly(0, 1)}
        return self._fetch(member_id, batches, is_renew_ack=may_renew and draw.mostly(True, False), **limits)

    @action(14)
    def acknowledge(self, draw):
        member_id = draw.choice(_MEMBER_IDS)
        is_renewal = draw.version_of(ShareAcknowledgeRequest) >= 2 and draw.random() < 0.2
        choices = draw.choice([[RELEASE], [RELEASE] * 5 + [ACCEPT, REJECT, GAP]]) + [RENEW] * is_renewal
        batches = self._verdicts(draw, draw.mostly(member_id, *_MEMBER_IDS), choices)
        anywhere = draw.randrange(30)
        wrong = [(anywhere, anywhere + 2, [ACCEPT]), (5, 4, [ACCEPT]), (0, 0, []), (0, 0, [5]), (0, 5, [1, 1])]
        request = self._acknowledge(member_id, draw.mostly(batches, *([each] for each in wrong)))
        request.is_renew_ack = is_renewal
        request.topics[0].topic_id = draw.mostly(request.topics[0].topic_id, self.id_of("missing"), odds=0.03)
        request.topics[0].partitions[0].partition_index = draw.mostly(0, 2, odds=0.03)
        return self._out_of_turn(draw, request)

    @action(1)
    def close_session(self, draw):
        member_id = draw.choice(_MEMBER_IDS)
        request = draw.choice([self._fetch, self._acknowledge])(member_id, [])
        return None if self.held[member_id] else replace(request, share_session_epoch=CLOSE)

    @action(8)
    def heartbeat(self, draw):
        index = draw.randrange(len(_MEMBER_IDS))
        epoch = self.member_epochs.get(_MEMBER_IDS[index], 0)
        epoch = draw.mostly(epoch, 0, -1, -1, epoch + 1, epoch - 1, odds=0.35)
        names = draw.mostly([self.topics[index]], [self.prefix + "missing"], [], odds=0.3)
        request = ShareGroupHeartbeatRequest(self.group, _MEMBER_IDS[index], epoch, draw.mostly(None, "rack"))
        request.subscribed_topic_names = draw.mostly(None, names, odds=0.3) if epoch else draw.mostly(names, None)
        faults = [{"group_id": " "}, {"member_id": ""}, {"rack_id": ""}, {"member_epoch": -2}]
        return replace(request, **draw.mostly({}, *faults))

    @action(2)
    def describe(self, draw):
        return ShareGroupDescribeRequest([self._some_group(draw)], draw.flip())

    @action(3)
    def describe_offsets(self, draw):
        names = draw.some([*self.topics, self.prefix + "missing"])
        topics = [DescribeShareGroupOffsetsRequestTopic(name, draw.choice([[0], [1], [0, 1]])) for name in names]
        # Kafka fails inside on an empty group id.
        group = DescribeShareGroupOffsetsRequestGroup(self._some_group(draw) or self.group, draw.choice([None, topics]))
        return DescribeShareGroupOffsetsRequest([group])

    @action(2)
    def alter_offsets(self, draw):
        name = draw.mostly(draw.choice(self.topics), self.prefix + "missing")
        request = self._alter({name: {draw.mostly(1, 2): draw.choice([-1, 0, 7])}})
        return replace(request, group_id=draw.mostly(self.group, ""))

    @action(1)
    def delete_offsets(self, draw):
        return replace(self._delete(draw.some([self.prefix + "missing"])), group_id=self._some_group(draw))

    @action(3)
    def take_it_for_another_kind(self, draw):
        offsets = [OffsetCommitRequestTopic(self.topics[0], partitions=[OffsetCommitRequestPartition(0, 1)])]
        protocols = [JoinGroupRequestProtocol("range", b"")]
        return draw.choice(
            [
                OffsetCommitRequest(self.group, topics=offsets),
                JoinGroupRequest(self.group, LONG_MS, LONG_MS, "", None, "consumer", protocols),
                HeartbeatRequest(self.group, 1, _MEMBER_IDS[0]),
                DescribeGroupsRequest([self.group]),
                ListGroupsRequest(draw.some(["Stable", "empty"]), draw.some(["Share", "consumer"])),
            ]
        )


class ShareGroupsThatReadCommitted(ShareGroups):
    SUBJECTS = (ApiKey.SHARE_FETCH,)
    ISOLATION_LEVEL = "read_committed"


def _has_news(partition):
    return any(getattr(partition, name, None) for name in ("error_code", "acknowledge_error_code", "acquired_records"))


def _by_record(partition):
    counts = {
        offset: run.delivery_count
        for run in partition.acquired_records
        for offset in range(run.first_offset, run.last_offset + 1)
    }
    batches = [one for one in partition.records if counts.keys() & range(one.base_offset, one.last_offset + 1)]
    return replace(partition, records=batches, acquired_records=sorted(counts.items()))
