"""One story of three nodes that stop, die and return, with the same questions asked at each stage.

`orders` is on all three and needs two in sync. `pair` is on 2 and 3, `single` on 1, and `moved` is reassigned.
"""

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.describe_cluster import DescribeClusterRequest
from kbroker_protocol.messages.describe_producers import DescribeProducersRequest
from kbroker_protocol.messages.describe_producers import TopicRequest as ProducersOf
from kbroker_protocol.messages.describe_topic_partitions import DescribeTopicPartitionsRequest, TopicRequest
from kbroker_protocol.messages.describe_transactions import DescribeTransactionsRequest
from kbroker_protocol.messages.end_txn import EndTxnRequest
from kbroker_protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.conformance.differential import cluster_requests as requests
from tests.conformance.differential.cluster_requests import (
    DEBUGGING_REPLICA,
    GROUP,
    PREFERRED,
    TRANSACTIONAL_ID,
    UNCLEAN,
)
from tests.conformance.differential.peers import error_codes
from tests.support.waiting import wait_until

SETTINGS = {
    "auto.leader.rebalance.enable": "false",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # The records are stamped in 1970.
    "log.retention.ms": -1,
}
_TOPICS = {"orders": ([1, 2, 3], 2), "pair": ([2, 3], 1), "single": ([1], 2), "moved": ([2], 1)}
_COORDINATORS = {
    "__consumer_offsets": FindCoordinatorRequest(key_type=0, coordinator_keys=[GROUP]),
    "__transaction_state": FindCoordinatorRequest(key_type=1, coordinator_keys=[TRANSACTIONAL_ID]),
}
_NO_LEADER = -1, set()
_LATEST, _EARLIEST, _MAX_TIMESTAMP = -1, -2, -3


class Failovers:
    def __init__(self, peer):
        self._peer = peer

    def play(self):
        for stage in (
            self._all_is_well,
            self._coordinators_on_node_1,
            self._node_1_stops,
            self._assignments_while_a_node_is_down,
            self._node_3_is_killed,
            self._only_stale_replicas_run,
            self._unclean_election,
            self._the_old_leader_returns,
            self._reassignment,
        ):
            self._peer.stage = stage.__name__.strip("_").replace("_", " ")
            stage()
        return self._peer.transcript

    def _all_is_well(self):
        peer = self._peer
        for topic, (replicas, minimum) in _TOPICS.items():
            assert error_codes(peer.call(1, requests.create(topic, replicas, minimum))) == {ErrorCode.NONE}
        for replicas in (4, [1, 4], [1, 1]):
            peer.ask(f"replicas {replicas}", 2, requests.create("refused", replicas), 7)
        peer.expect(orders=(1, {1, 2, 3}), pair=(2, {2, 3}), single=(1, {1}), moved=(2, {2}))
        producer_id = peer.ask("idempotent", 3, InitProducerIdRequest(None), 4).producer_id
        self._repeated = requests.produce("orders", 1, producer_id=producer_id, producer_epoch=0, base_sequence=0)
        peer.ask_all("idempotent", self._repeated, 11)
        for topic in ("pair", "single", "moved"):
            peer.ask_all(topic, requests.produce(topic, 2), 11)
        peer.ask("no hint", 2, requests.produce("orders", 3), 9)
        peer.ask("needless", 3, requests.elect(PREFERRED, "orders", "missing"), 2)
        peer.ask("needless unclean", 3, requests.elect(UNCLEAN, "orders"), 2)
        peer.expect_high_watermark("orders", 1, [1, 2, 3])
        peer.expect_high_watermark("pair", 1, [2, 3])
        self._look("orders", "pair")
        peer.ask_all("old version", requests.fetch("orders"), 10)
        peer.ask_all("any replica", requests.list_offset("orders", _LATEST, replica_id=DEBUGGING_REPLICA), 9)
        peer.ask_all("producers", DescribeProducersRequest([ProducersOf("orders", [0])]), 0)
        peer.ask_all("nothing to delete", requests.delete_records("pair", 0), 2)

    def _coordinators_on_node_1(self):
        """Kafka places its internal topics at random, so they are moved."""
        peer = self._peer
        for topic, find in _COORDINATORS.items():
            wait_until(lambda: not peer.call(1, find).coordinators[0].error_code, topic)  # noqa: B023
            peer.call(1, requests.reassign(topic, [1, 2, 3]))
            peer.call(1, requests.elect(PREFERRED, topic))
            peer.expect(**{topic: (1, {1, 2, 3})})
            peer.ask_all(topic, find, 6)
        peer.ask("commit", 1, requests.commit("orders", 1), 9)
        started = peer.ask("start", 1, InitProducerIdRequest(TRANSACTIONAL_ID, requests.TIMEOUT_MS), 5)
        self._producer = started.producer_id, started.producer_epoch
        peer.ask("add", 1, requests.add_partition("pair", self._producer), 3)
        sender = {"producer_id": started.producer_id, "producer_epoch": started.producer_epoch, "base_sequence": 0}
        peer.ask("write", 2, requests.produce("pair", 4, transactional_id=TRANSACTIONAL_ID, **sender), 11)
        for request, version in requests.for_coordinators("orders", self._producer):
            peer.ask("wrong node", 3, request, version)

    def _node_1_stops(self):
        peer = self._peer
        peer.stop(1)
        peer.expect(orders=(2, {2, 3}), single=_NO_LEADER, **dict.fromkeys(_COORDINATORS, (2, {2, 3})))
        peer.ask_all("repeated", self._repeated, 11)
        peer.ask_all("new", requests.produce("orders", 5), 11)
        peer.ask("no leader", 2, requests.produce("single", 6), 11)
        peer.ask("preferred is down", 2, requests.elect(PREFERRED, "orders", "single"), 2)
        peer.ask("no replica runs", 2, requests.elect(UNCLEAN, "single"), 2)
        for topic, find in _COORDINATORS.items():
            peer.ask_all(topic, find, 6)
        peer.ask_all("offsets", requests.committed(), 9)
        peer.ask_all("still open", DescribeTransactionsRequest([TRANSACTIONAL_ID]), 0)
        peer.ask("commit", 2, EndTxnRequest(TRANSACTIONAL_ID, *self._producer, True), 4)
        peer.expect_high_watermark("orders", 2, [2, 3])
        peer.expect_high_watermark("pair", 3, [2, 3])
        wait_until(lambda: self._transaction_state(2) == "CompleteCommit", "the commit")
        self._look("orders", "single")

    def _assignments_while_a_node_is_down(self):
        peer = self._peer
        for topic, replicas in {"dead": [1], "half": [1, 3], "wide": 3}.items():
            peer.transcript[f"{peer.stage}: {topic}"] = error_codes(peer.call(2, requests.create(topic, replicas)))
        peer.expect(half=(3, {3}))
        self._describe("half", "half")
        steps = [[], [4], [2, 2], None, [1, 3], None, [1], [1, 2], None]
        for number, replicas in enumerate(steps):
            peer.ask(f"{number}. to {replicas}", 3, requests.reassign("moved", replicas), 1)
            peer.expect(moved=(2, {2, 3} if replicas == [1, 3] else {2}))
            peer.ask(f"{number}. to {replicas}", 2, ListPartitionReassignmentsRequest(topics=None), 0)
            self._describe(f"{number}. to {replicas}", "moved")
        peer.ask("same factor", 3, requests.reassign("moved", [2, 3], allow_replication_factor_change=False), 1)

    def _node_3_is_killed(self):
        peer = self._peer
        peer.kill(3)
        peer.expect(orders=(2, {2}), pair=(2, {2}))
        peer.ask("too few", 2, requests.produce("orders", 7), 11)
        peer.ask("repeated", 2, self._repeated, 11)
        peer.ask("acks=1", 2, requests.produce("orders", 8, acks=1), 11)
        peer.ask("log end", 2, requests.list_offset("orders", _LATEST, replica_id=DEBUGGING_REPLICA), 9)
        peer.ask("beyond the high watermark", 2, requests.delete_records("orders", 3), 2)
        peer.ask("to be lost", 2, requests.produce("pair", 9), 11)
        peer.ask("commit", 2, requests.commit("orders", 2), 9)
        peer.ask("too few", 2, requests.add_partition("pair", self._producer), 3)
        self._look("orders", "pair")

    def _only_stale_replicas_run(self):
        peer = self._peer
        peer.stop(2)
        peer.start(3)
        peer.expect(orders=_NO_LEADER, pair=_NO_LEADER, half=(3, {3}))
        peer.ask("no leader", 3, requests.produce("orders", 10), 11)
        peer.ask("preferred is down", 3, requests.elect(PREFERRED, "pair"), 2)
        for topic, find in _COORDINATORS.items():
            peer.ask_all(topic, find, 6)
        peer.ask("no coordinator", 3, requests.committed(), 9)
        peer.ask("no leader", 3, requests.list_offset("pair", _LATEST), 9)
        peer.ask("no leader", 3, requests.end_of_epoch("pair", 0), 4)
        # No fetch, since Kafka's high watermarks are now those of the last checkpoint before the kill.
        self._look()

    def _unclean_election(self):
        peer = self._peer
        peer.ask("elect", 3, requests.elect(UNCLEAN, "orders", "pair", "moved"), 2)
        peer.expect(orders=(3, {3}), pair=(3, {3}))
        for stamp_ms in (11, 12):
            peer.ask(f"write {stamp_ms}", 3, requests.produce("pair", stamp_ms), 11)
        peer.ask("acks=1", 3, requests.produce("orders", 13, acks=1), 11)
        # Kafka's high watermark of `orders` depends on whether a checkpoint was written before the kill.
        self._look("pair")
        peer.ask("a consumer that read the lost record", 3, requests.fetch("pair", 4, last_epoch=0), 12)

    def _the_old_leader_returns(self):
        peer = self._peer
        peer.start(2)
        peer.expect(orders=(3, {2, 3}), pair=(3, {2, 3}), moved=(2, {2}), __consumer_offsets=(2, {2, 3}))
        peer.expect_high_watermark("orders", 3, [2, 3])
        peer.expect_high_watermark("pair", 5, [2, 3])
        self._look("orders", "pair")
        peer.ask_all("offsets", requests.committed(), 9)
        peer.ask("preferred", 3, requests.elect(PREFERRED, "orders", "pair"), 2)
        peer.expect(pair=(2, {2, 3}))
        peer.stage += " and leads"
        self._look("pair")

    def _reassignment(self):
        peer = self._peer
        for number, (replicas, leader) in enumerate([([3], 3), ([2, 3], 3), ([3, 2], 3), ([2], 2)]):
            peer.ask(f"{number}. to {replicas}", 2, requests.reassign("moved", replicas), 1)
            peer.expect(moved=(leader, set(replicas)))
            peer.ask(f"{number}. to {replicas}", 2, ListPartitionReassignmentsRequest(topics=None), 0)
            self._describe(f"{number}. to {replicas}", "moved")
        peer.ask_all("moved", requests.fetch("moved"), 12)

    def _transaction_state(self, node_id):
        reply = self._peer.call(node_id, DescribeTransactionsRequest([TRANSACTIONAL_ID]))
        return reply.transaction_states[0].transaction_state

    def _describe(self, what, *topics):
        self._peer.ask_all(what, DescribeTopicPartitionsRequest([TopicRequest(topic) for topic in topics]), 0)

    def _look(self, *topics):
        """Asks every running node about the cluster, and about the logs of these topics."""
        peer = self._peer
        metadata = MetadataRequest([MetadataRequestTopic(name=name) for name in _TOPICS], False)
        for version in (0, 7):
            peer.ask_all("topics", MetadataRequest(metadata.topics), version)
        peer.ask_all("brokers", DescribeClusterRequest(include_fenced_brokers=True), 2)
        self._describe("topics", *_TOPICS)
        described = {topic.name: topic for topic in peer.ask("topics", min(peer.wires), metadata, 12).topics}
        for topic in topics:
            current = described[topic].partitions[0].leader_epoch
            for epoch in sorted({-1, current - 1, current, current + 1}):
                what = f"{topic} in epoch {epoch}"
                peer.ask_all(what, requests.fetch(topic, epoch=epoch, topic_id=described[topic].topic_id), 17)
                peer.ask_all(what, requests.list_offset(topic, _LATEST, epoch), 9)
                peer.ask_all(what, requests.end_of_epoch(topic, 0, epoch), 4)
            for epoch in range(1, current + 2):
                peer.ask_all(f"end of epoch {epoch} of {topic}", requests.end_of_epoch(topic, epoch), 4)
            for timestamp in (_EARLIEST, _MAX_TIMESTAMP, 5, 8):
                peer.ask_all(f"{topic} at {timestamp}", requests.list_offset(topic, timestamp), 9)
            for offset in (3, 100):
                peer.ask_all(f"{topic} from {offset}", requests.fetch(topic, offset), 12)
