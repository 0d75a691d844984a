"""One sequence of steps, played to both brokers until their replies differ."""

import time
import uuid
from contextlib import ExitStack, closing

import msgspec

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.conformance.differential.dialect import Dialect
from tests.conformance.differential.peers import SILENT, Line, common_versions, error_codes
from tests.conformance.differential.scenario import Draw
from tests.support.waiting import wait_until
from tests.support.wire import TIMEOUT_S

_MAY_PARK = {ApiKey.JOIN_GROUP, ApiKey.SYNC_GROUP}
_CHANGES_METADATA = {
    ApiKey.CREATE_TOPICS,
    ApiKey.DELETE_TOPICS,
    ApiKey.CREATE_PARTITIONS,
    ApiKey.INCREMENTAL_ALTER_CONFIGS,
}
_NOT_YET = {ErrorCode.CONCURRENT_TRANSACTIONS, ErrorCode.COORDINATOR_LOAD_IN_PROGRESS}
_WRITES_MARKERS = {ApiKey.END_TXN, ApiKey.INIT_PRODUCER_ID}


class Exchange(msgspec.Struct):
    """A request with each broker's neutral reply, which is None while the request is parked."""

    request: object
    version: int
    ours: object = None
    theirs: object = None


class Differs(Exception):
    pass


class LeftToChance(Exception):
    """The brokers made different choices where either is right, so nothing after it can be compared."""


class Play:
    """After `run`, `exchanges` holds what was said, and `difference` the one in which the brokers differed, if any."""

    def __init__(self, ours, theirs, scenario_type):
        self.prefix = f"{uuid.uuid4().hex[:12]}-"
        self.exchanges = []
        self.difference = None
        self._peers = self._ours, self._theirs = ours, theirs
        self._versions = common_versions(ours, theirs)
        started_ms = time.time_ns() // 1_000_000 - 1000
        self._scenario = scenario_type(self.prefix, started_ms)
        self._dialects = [Dialect(self.prefix, started_ms) for _ in self._peers]
        self._parked = []
        self._cleanup = ExitStack()

    def run(self, steps):
        with self._cleanup:
            self._cleanup.callback(self._delete_topics)
            self._lines = self._connect("differential")
            try:
                for request, version in self._scenario.opening():
                    self._send(request, version)
                for step in steps:
                    draw = Draw(step.seed, self._versions)
                    if request := step.action(self._scenario, draw):
                        self._send(request, draw.version_of(type(request)))
                for request, version in self._scenario.ending():
                    self._send(request, version)
            except Differs as differs:
                [self.difference] = differs.args
            except LeftToChance:
                pass
        return self

    def _connect(self, client_id):
        lines = [
            Line(peer.address, dialect, client_id) for peer, dialect in zip(self._peers, self._dialects, strict=True)
        ]
        return [self._cleanup.enter_context(closing(line)) for line in lines]

    def _send(self, request, version):
        exchange = Exchange(request, version)
        self.exchanges.append(exchange)
        if request.API_KEY in _MAY_PARK:
            self._park(exchange)
        else:
            self._call(exchange)
        self._collect_parked()

    def _call(self, exchange):
        request = exchange.request
        may_start_rebalance = request.API_KEY == ApiKey.LEAVE_GROUP and not self._ours.is_rebalancing(request.group_id)
        exchange.ours = self._lines[0].call(request, exchange.version)
        exchange.theirs = wait_until(lambda: self._ask_kafka(exchange), "Kafka's coordinator", interval_s=0.002)
        has_created = request.API_KEY == ApiKey.METADATA and self._await_auto_creation(exchange)
        self._compare(exchange)
        if created := self._scenario.topics_created_by(exchange.ours):
            self._theirs.await_topics(created)
        if may_start_rebalance:
            for peer in self._peers:
                peer.await_deserted_rebalance(request.group_id)
        if request.API_KEY in _WRITES_MARKERS and request.transactional_id:
            self._theirs.await_markers([request.transactional_id])
        if (
            has_created
            or created
            or (request.API_KEY in _CHANGES_METADATA and ErrorCode.NONE in error_codes(exchange.theirs))
        ):
            self._theirs.await_metadata()
            topics = [MetadataRequestTopic(name=name) for name in self._scenario.topics]
            self._send(MetadataRequest(topics, allow_auto_topic_creation=False), 12)

    def _ask_kafka(self, exchange):
        """None if Kafka says "not yet"."""
        reply = self._lines[1].call(exchange.request, exchange.version)
        if self._scenario.is_premature(exchange.request, reply):
            return None
        return None if _NOT_YET & (error_codes(reply) - error_codes(exchange.ours)) else reply

    def _await_auto_creation(self, exchange):
        """Kafka says "not yet" of a topic that it is creating, and kbroker only of one that was just deleted."""
        if exchange.version >= 4 and not exchange.request.allow_auto_topic_creation:
            return False
        named = {topic.name for topic in exchange.request.topics}
        if created := (named & set(self._scenario.topics)) - set(self._scenario.topic_ids):
            self._theirs.await_topics(created)
            self._theirs.await_metadata()
            exchange.theirs = self._ask_kafka(exchange)
            if ErrorCode.UNKNOWN_TOPIC_OR_PARTITION in error_codes(exchange.ours):
                exchange.ours = self._lines[0].call(exchange.request, exchange.version)
        return bool(created)

    def _park(self, exchange):
        # A new member's id begins with its client id, which thus tells apart those that appear in one reply.
        lines = self._connect(f"client{len(self.exchanges)}")
        for line in lines:
            line.send(exchange.request, exchange.version)
        self._parked.append((exchange, lines))
        self._scenario.parked.append(exchange.request)

    def _collect_parked(self):
        """What either broker has answered, the other must answer too."""
        if not self._parked:
            return
        for peer in self._peers:
            peer.await_arrival()
            peer.await_groups()
        for exchange, lines in [entry for entry in self._parked if any(line.has_reply() for line in entry[1])]:
            self._parked.remove((exchange, lines))
            self._scenario.parked.remove(exchange.request)
            exchange.ours = lines[0].receive()
            if self._scenario.kafka_may_never_answer(exchange) and not lines[1].has_reply():
                exchange.theirs = SILENT
                continue
            exchange.theirs = lines[1].receive()
            self._compare(exchange)

    def _compare(self, exchange):
        if self._scenario.is_left_to_chance(exchange):
            raise LeftToChance
        exchange.ours, exchange.theirs = map(self._scenario.comparable, (exchange.ours, exchange.theirs))
        if exchange.ours != exchange.theirs:
            raise Differs(exchange)
        if not isinstance(exchange.ours, str):
            self._scenario.learn(exchange.request, exchange.version, exchange.ours)

    def _delete_topics(self):
        for peer in self._peers:
            peer.wire.call(DeleteTopicsRequest(topic_names=self._scenario.topics, timeout_ms=TIMEOUT_S * 1000), 5)
