"""The two brokers, as one sequence sees them, and how to know that Kafka has finished with a request.

Kafka answers before its work is done: metadata reaches the broker later, and so do transaction markers. Every wait
here is for a condition.
"""

import select
import uuid

import msgspec

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.api_versions import ApiVersionsRequest
from kbroker_protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from kbroker_protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from kbroker_protocol.messages.produce import ProduceRequest
from tests.support.share import alter_share_offsets
from tests.support.transactions import WireProducer
from tests.support.waiting import wait_until
from tests.support.wire import Wire

_WEEK_MS = "604800000"
_SHARED_SETTINGS = {
    "group.consumer.assignors": "range,uniform",
    "group.consumer.heartbeat.interval.ms": "5000",
    "group.share.heartbeat.interval.ms": "5000",
    "group.streams.heartbeat.interval.ms": "5000",
    "group.share.record.lock.duration.ms": "60000",
    # No periodic work in the middle of a sequence.
    "log.retention.check.interval.ms": _WEEK_MS,
    "offsets.retention.check.interval.ms": _WEEK_MS,
    # Kafka would otherwise keep 20 MiB of indexes for each partition, for a minute after its deletion.
    "log.segment.delete.delay.ms": "0",
    "log.index.size.max.bytes": "4096",
}
KBROKER_SETTINGS = _SHARED_SETTINGS | {"replication.enforced": "true", "quotas.enforced": "true"}
KAFKA_SETTINGS = _SHARED_SETTINGS | {
    # With one thread of each kind Kafka takes requests in order of arrival, even from different connections.
    "num.network.threads": 1,
    "num.io.threads": 1,
    # As on kbroker.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.consumer.assignment.interval.ms": 0,
    "share.coordinator.state.topic.num.partitions": 1,
    "group.share.assignment.interval.ms": 0,
    "group.streams.assignment.interval.ms": 0,
    "group.streams.initial.rebalance.delay.ms": 0,
    # Kafka assigns no warm-up tasks either way, but otherwise a refused static member takes the target of the real one.
    "group.streams.num.warmup.replicas": 0,
    # The first retention check comes after this, whatever the interval. At 0 it is over before any sequence.
    "log.initial.task.delay.ms": 0,
    # These only save time.
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "share.coordinator.append.linger.ms": 0,
}
TOPIC_RESOURCE = 2
CLOSED, SILENT, TAKEN = "closed the connection", "gave no reply", "took it without a reply"


class Line:
    """A connection that speaks the neutral form. A close or a silence is an outcome like any reply."""

    def __init__(self, address, dialect, client_id="differential"):
        self._connect = lambda: Wire(address, client_id)
        self._dialect = dialect
        self.wire = self._connect()

    def call(self, request, version):
        if isinstance(request, ProduceRequest) and request.acks == 0:
            self.wire.send(self._dialect.spoken(request), version, expect_reply=False)
            outcome = self.call(ApiVersionsRequest(), 0)
            return outcome if outcome in (CLOSED, SILENT) else TAKEN
        self.send(request, version)
        return self.receive()

    def send(self, request, version):
        self.wire.send(self._dialect.spoken(request), version)

    def has_reply(self):
        poll = select.poll()
        poll.register(self.wire.socket, select.POLLIN)
        return bool(poll.poll(0))

    def receive(self):
        try:
            return self._dialect.neutral(self.wire.receive())
        except (ConnectionError, TimeoutError) as error:
            self.close()
            self.wire = self._connect()
            return SILENT if isinstance(error, TimeoutError) else CLOSED

    def close(self):
        self.wire.close()


class Peer:
    """A broker, with a connection and a topic of the test's own. Once it is made, the coordinators have loaded."""

    def __init__(self, address):
        self.address = address
        self.wire = Wire(address)
        self._name = f"barrier-{uuid.uuid4().hex[:12]}"
        self._ticks = 0
        self.wire.create_topic(self._name)
        self.wire.call(FindCoordinatorRequest(self._name), 0)
        WireProducer(self.wire).start()
        self.await_groups()
        wait_until(self._has_share_coordinator, "the share coordinator")

    def await_arrival(self):
        """Returns once the broker has taken up all that was sent to it.

        The first round trip may be read along with an earlier request, and go ahead of it. The second cannot.
        """
        for _ in range(2):
            self.wire.call(ApiVersionsRequest(), 0)

    def await_groups(self):
        """A commit queues behind the coordinator's other work, and makes Kafka show the groups made since the last."""
        offsets = [OffsetCommitRequestTopic(self._name, partitions=[OffsetCommitRequestPartition(0, 0)])]

        def commit():
            [topic] = self.wire.call(OffsetCommitRequest(self._name, topics=offsets), 8).topics
            return topic.partitions[0].error_code == ErrorCode.NONE

        wait_until(commit, "the group coordinator")

    def await_metadata(self):
        """Kafka shows a change before it acts on it, but has acted on it by the time that it shows a later one."""
        self._tick()
        self._tick()
        self.await_groups()

    def await_topics(self, names):
        request = MetadataRequest([MetadataRequestTopic(name=name) for name in names], allow_auto_topic_creation=False)
        wait_until(lambda: not any(topic.error_code for topic in self.wire.call(request, 9).topics), f"topics {names}")

    def await_markers(self, transactional_ids):
        def are_written():
            states = self.wire.call(DescribeTransactionsRequest(transactional_ids)).transaction_states
            return not any(state.transaction_state.startswith("Prepare") for state in states)

        wait_until(are_written, "transaction markers", interval_s=0.002)

    def is_rebalancing(self, group_id):
        return self._describe(group_id).group_state == "PreparingRebalance"

    def await_deserted_rebalance(self, group_id):
        """One that begins as the last member leaves has a timeout of 0 ms, which the next request could overtake."""
        wait_until(lambda: self._describe(group_id).members or not self.is_rebalancing(group_id), "an empty group")

    def _describe(self, group_id):
        return self.wire.call(DescribeGroupsRequest([group_id]), 5).groups[0]

    def _has_share_coordinator(self):
        reply = alter_share_offsets(self.wire, f"{self._name}-share", self._name, {0: 0})
        return error_codes(reply) == {ErrorCode.NONE}

    def _set(self, resource_type, resource_name, name, value):
        setting = AlterableConfig(name, value=value)
        request = IncrementalAlterConfigsRequest([AlterConfigsResource(resource_type, resource_name, [setting])])
        assert error_codes(self.wire.call(request)) == {ErrorCode.NONE}
        return setting

    def _tick(self):
        self._ticks += 1
        setting = self._set(TOPIC_RESOURCE, self._name, "retention.bytes", str(self._ticks))
        request = DescribeConfigsRequest([DescribeConfigsResource(TOPIC_RESOURCE, self._name, [setting.name])])

        def is_shown():
            return [config.value for config in self.wire.call(request).results[0].configs] == [setting.value]

        wait_until(is_shown, "Kafka's metadata", interval_s=0.002)


def common_versions(ours, theirs):
    """By API key. Kafka 4 advertises Produce 0 to 2 and refuses them."""
    served = theirs.wire.versions | {ProduceRequest.API_KEY: theirs.wire.versions[ProduceRequest.API_KEY][3:]}
    return {key: [one for one in own if one in served.get(key, ())] for key, own in ours.wire.versions.items()}


def error_codes(value):
    """Every error code in a reply, at any depth."""
    if isinstance(value, list):
        return {code for element in value for code in error_codes(element)}
    if not isinstance(value, msgspec.Struct):
        return set()
    fields = msgspec.structs.asdict(value)
    own = {code for name, code in fields.items() if name.endswith("error_code")}
    return own | error_codes(list(fields.values()))
