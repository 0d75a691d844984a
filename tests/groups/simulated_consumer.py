"""A member with the consumer protocol, for the simulations."""

from functools import partial

from kbroker.groups.consumer.member import flattened
from kbroker.groups.consumer.membership import Heartbeat
from kbroker.groups.migration.upgrade import heartbeat
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest, TopicPartitions
from kbroker_protocol.topic_partition import by_topic
from tests.groups.shell import GROUP

REBALANCE_MS = 20_000
NAMES = ["a1", "a2", "b1"]
SUBSCRIPTIONS = [(NAMES, ""), (["a1"], ""), (["a2", "b1"], ""), ([], "a."), (["b1"], ".1")]


class Client:
    """It takes up new partitions at once, and takes its time over giving any up."""

    def __init__(self, broker, member_id, instance_id, subscription):
        self.broker, self.member_id, self.instance_id, self.subscription = broker, member_id, instance_id, subscription
        self.epoch, self.owned, self.assigned, self.sends_everything = 0, frozenset(), frozenset(), True

    def beat(self, loses_reply=False):
        """Returns whether it can go on."""
        request = self._request(self.epoch)
        if self.sends_everything:
            request.rebalance_timeout_ms = REBALANCE_MS
            request.subscribed_topic_names, request.subscribed_topic_regex = SUBSCRIPTIONS[self.subscription]
        self.sends_everything = True
        try:
            reply = self.broker.run(partial(heartbeat, Heartbeat(request, "client", "/host", lambda _: True)))
        except KafkaError as error:
            if error.code in (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_MEMBER_EPOCH):
                self.epoch, self.owned, self.assigned = 0, frozenset(), frozenset()
            return error.code not in (
                ErrorCode.UNRELEASED_INSTANCE_ID,
                ErrorCode.FENCED_INSTANCE_ID,
                ErrorCode.GROUP_ID_NOT_FOUND,
            )
        if not loses_reply:
            assert reply.member_epoch >= max(self.epoch, 1)
            self.epoch, self.sends_everything = reply.member_epoch, False
            if reply.assignment:
                self.assigned = flattened(reply.assignment.topic_partitions)
                self.owned |= self.assigned
        return True

    def let_go(self):
        self.owned = self.assigned

    def leave(self):
        request = self._request(-2 if self.instance_id else -1)
        try:
            self.broker.run(partial(heartbeat, Heartbeat(request, "client", "/host", lambda _: True)))
        except KafkaError as error:
            assert error.code != ErrorCode.INVALID_REQUEST  # noqa: PT017

    def _request(self, epoch):
        owned = [TopicPartitions(*topic) for topic in by_topic(self.owned)]
        return ConsumerGroupHeartbeatRequest(GROUP, self.member_id, epoch, self.instance_id, topic_partitions=owned)
