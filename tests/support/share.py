"""A member of a share group at the level of single requests. It keeps its epochs as a client would."""

import uuid

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import share_acknowledge, share_fetch
from kbroker_protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsRequestPartition,
    AlterShareGroupOffsetsRequestTopic,
)
from kbroker_protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest,
    DescribeShareGroupOffsetsRequestGroup,
)
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest
from tests.support.waiting import wait_until
from tests.support.wire import Wire

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
CLOSE = -1
GROUP_RESOURCE = 32


class ShareMember(Wire):
    """Reads partition 0 of the one topic that it subscribes to."""

    def __init__(self, address, group, topic):
        super().__init__(address)
        self.group, self.topic = group, topic
        self.member_id = uuid.uuid4().hex[:22]
        self.member_epoch = self.session_epoch = 0
        self.assignment = {}

    def heartbeat(self, **fields):
        usual = {"member_epoch": self.member_epoch, "member_id": self.member_id, "group_id": self.group}
        usual["subscribed_topic_names"] = None if self.member_epoch else [self.topic]
        reply = self.call(ShareGroupHeartbeatRequest(**usual | fields))
        if reply.error_code == ErrorCode.NONE:
            self.member_epoch = max(reply.member_epoch, 0)
            if reply.assignment:
                self.assignment = {one.topic_id: sorted(one.partitions) for one in reply.assignment.topic_partitions}
        return reply

    def join(self):
        wait_until(lambda: self.heartbeat() and self.assignment, "an assignment")
        [self.topic_id] = self.assignment
        return self

    def leave(self):
        return self.heartbeat(member_epoch=-1)

    def fetch_request(self, *batches, **fields):
        """Each batch is a first offset, a last offset, and one acknowledgement type or one for each offset."""
        acknowledged = [share_fetch.AcknowledgementBatch(first, last, types) for first, last, *types in batches]
        topics = [share_fetch.FetchTopic(self.topic_id, [share_fetch.FetchPartition(0, 0, acknowledged)])]
        usual = {"max_records": 500, "batch_size": 500, "min_bytes": 1, "topics": topics}
        return share_fetch.ShareFetchRequest(**self._in_session() | usual | fields)

    def share_fetch(self, *batches, version=None, **fields):
        return self.in_session(self.fetch_request(*batches, **fields), version)

    def acquire(self, *batches, **fields):
        """The first offset, last offset and delivery count of each run of records that it gets."""
        return acquired_in(self.share_fetch(*batches, **fields))

    def acknowledge(self, *batches, version=None, **fields):
        """The error code of the request, or else of the partition."""
        acknowledged = [share_acknowledge.AcknowledgementBatch(first, last, types) for first, last, *types in batches]
        partitions = [share_acknowledge.AcknowledgePartition(0, acknowledged)]
        usual = {"topics": [share_acknowledge.AcknowledgeTopic(self.topic_id, partitions)] if batches else []}
        reply = self.in_session(
            share_acknowledge.ShareAcknowledgeRequest(**self._in_session() | usual | fields), version
        )
        codes = [partition.error_code for topic in reply.responses for partition in topic.partitions]
        return ErrorCode(reply.error_code or max(codes, default=0))

    def in_session(self, request, version=None):
        reply = self.call(request, version)
        if reply.error_code == ErrorCode.NONE:
            self.session_epoch = request.share_session_epoch + 1
        return reply

    def _in_session(self):
        return {"group_id": self.group, "member_id": self.member_id, "share_session_epoch": self.session_epoch}


def acquired_in(reply):
    assert reply.error_code == ErrorCode.NONE, reply
    partitions = [partition for topic in reply.responses for partition in topic.partitions]
    assert not any(one.error_code or one.acknowledge_error_code for one in partitions), reply
    return [
        (run.first_offset, run.last_offset, run.delivery_count) for one in partitions for run in one.acquired_records
    ]


def configure_group(wire, group, settings):
    configs = [AlterableConfig(name, value=str(value)) for name, value in settings.items()]
    [result] = wire.call(
        IncrementalAlterConfigsRequest([AlterConfigsResource(GROUP_RESOURCE, group, configs)])
    ).responses
    return ErrorCode(result.error_code)


def share_offsets(wire, group):
    """The start offset and the lag, by topic and partition."""
    [found] = wire.call(DescribeShareGroupOffsetsRequest([DescribeShareGroupOffsetsRequestGroup(group, None)])).groups
    assert found.error_code == ErrorCode.NONE, found
    return {
        (topic.topic_name, one.partition_index): (one.start_offset, one.lag)
        for topic in found.topics
        for one in topic.partitions
    }


def alter_share_offsets(wire, group, topic, offsets):
    partitions = [AlterShareGroupOffsetsRequestPartition(*each) for each in offsets.items()]
    return wire.call(AlterShareGroupOffsetsRequest(group, [AlterShareGroupOffsetsRequestTopic(topic, partitions)]))
