"""Seeded sequences of requests get the same replies from kbroker as from Apache Kafka.

DIFFERENTIAL_SEEDS=100-600 plays those seeds in place of the usual few, and DIFFERENTIAL_SEEDS=123 only that one.
"""

import os
import re
import time
from collections import defaultdict

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.api_versions import ApiVersionsRequest
from kbroker_protocol.messages.describe_cluster import DescribeClusterRequest
from tests.conformance.differential import throttling
from tests.conformance.differential.consumer_groups import ConsumerGroups
from tests.conformance.differential.groups import Groups
from tests.conformance.differential.mixed_groups import MixedGroups, RollingRestart
from tests.conformance.differential.peers import KAFKA_SETTINGS, KBROKER_SETTINGS, Peer, common_versions, error_codes
from tests.conformance.differential.records import Records
from tests.conformance.differential.search import compare
from tests.conformance.differential.share_groups import ShareGroups, ShareGroupsThatReadCommitted
from tests.conformance.differential.streams_groups import StreamsGroups
from tests.conformance.differential.topics import Topics
from tests.conformance.differential.transactions import TransactionsVersion1, TransactionsVersion2
from tests.support.embedded import BrokerThread
from tests.support.processes import ApacheKafka

CHOSEN_SEEDS = os.environ.get("DIFFERENTIAL_SEEDS")
SEED_COUNTS = {
    Topics: 16,
    Records: 24,
    Groups: 24,
    ConsumerGroups: 24,
    MixedGroups: 10,
    RollingRestart: 1,
    ShareGroups: 10,
    ShareGroupsThatReadCommitted: 5,
    StreamsGroups: 20,
    TransactionsVersion1: 16,
    TransactionsVersion2: 16,
}

pytestmark = [pytest.mark.full, pytest.mark.timeout(0 if CHOSEN_SEEDS else 900)]


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    with ApacheKafka(tmp_path_factory.mktemp("apache-kafka"), KAFKA_SETTINGS) as kafka:
        peer = Peer(kafka.address)
        with peer.wire:
            yield peer


@pytest.fixture
def ours(tmp_path, settings):
    with BrokerThread(tmp_path / "data", KBROKER_SETTINGS | settings) as broker:
        peer = Peer(broker.address)
        with peer.wire:
            yield peer


@pytest.mark.parametrize("scenario", SEED_COUNTS, ids=lambda scenario: scenario.__name__)
def test_replies_are_the_same_as_kafkas(ours, theirs, scenario):
    if CHOSEN_SEEDS:
        first, _, last = CHOSEN_SEEDS.partition("-")
        compare(ours, theirs, scenario, range(int(first), int(last or first) + 1))
        return
    exchanges = compare(ours, theirs, scenario, range(SEED_COUNTS[scenario]))

    # Agreement means little if the sequences miss a version, or are only ever refused.
    versions, outcomes = defaultdict(set), defaultdict(set)
    for exchange in exchanges:
        versions[exchange.request.API_KEY].add(exchange.version)
        outcomes[exchange.request.API_KEY].add(error_codes(exchange.theirs) == {ErrorCode.NONE})
    served = common_versions(ours, theirs)
    for key in scenario.SUBJECTS:
        assert (versions[key], outcomes[key]) == (set(served[key]), {True, False}), key


@pytest.mark.parametrize("settings", [{"message.max.bytes": "500"}])
def test_a_planted_difference_is_found_and_its_sequence_shrunk(ours, theirs):
    with pytest.raises(AssertionError, match=r"Records differs at seed \d+") as failure:
        compare(ours, theirs, Records, range(100))
    story = str(failure.value)
    opening = ["CreateTopics", "Metadata", "InitProducerId"]
    assert re.findall(r"^\d+\. v\d+ (\w+)Request", story, re.MULTILINE) == [*opening, "Produce"], story
    assert f"error_code: kbroker {ErrorCode.MESSAGE_TOO_LARGE.value}, Kafka " in story


@pytest.mark.parametrize("settings", [{"kafka.release": "4.4"}])
def test_as_kafka_4_4_it_advertises_the_same_versions_and_features(ours, theirs):
    # Calls between brokers are not served.
    unequal = {key for key, versions in ours.wire.versions.items() if versions != theirs.wire.versions[key]}
    assert unequal == {ApiKey.ADD_PARTITIONS_TO_TXN}

    def features(peer, version):
        reply = peer.wire.call(ApiVersionsRequest("a", "1"), version)
        every = reply.supported_features + reply.finalized_features
        return {repr(each) for each in every if each.name not in ("kraft.version", "share.version")}

    def codes(peer):
        cluster_ids = None, "", peer.wire.call(DescribeClusterRequest()).cluster_id
        requests = (ApiVersionsRequest("a", "1", each, node) for each in cluster_ids for node in (-5, -1, 1, 2))
        return [peer.wire.call(request, 5).error_code for request in requests]

    assert [features(ours, version) for version in (3, 4, 5)] == [features(theirs, version) for version in (3, 4, 5)]
    assert codes(ours) == codes(theirs)


@pytest.mark.parametrize("client_id", ["billing", ""])
def test_quotas_have_kafkas_order_of_precedence(ours, theirs, client_id):
    held = throttling.precedence(ours, client_id)
    assert held == throttling.precedence(theirs, client_id)
    assert all(held) == bool(client_id)


def test_a_producer_is_throttled_and_muted_for_as_long_as_by_kafka(ours, theirs):
    (our_times, our_burst_ms, our_wait_ms), (times, burst_ms, wait_ms) = map(
        throttling.producer_throttles, (ours, theirs)
    )
    # A rate falls as time passes, so the time that a burst took is the margin.
    assert our_times == pytest.approx(times, abs=max(our_burst_ms, burst_ms) + 1)
    assert our_times[0] == times[0] == 0
    assert (our_wait_ms >= our_times[1] - 1, wait_ms >= times[1] - 1) == (True, True)


def test_a_consumer_beyond_its_quota_gets_an_empty_reply_as_from_kafka(ours, theirs):
    started_s = time.monotonic()
    own, kafkas = map(throttling.consumer_throttles, (ours, theirs))
    assert [each[:2] for each in own] == [each[:2] for each in kafkas] == [(1, True), (0, False), (0, False)]
    # Until ten windows have passed, only the part of the latest one counts.
    margin_ms = min((time.monotonic() - started_s) * 1000, 1000)
    assert [each[2] for each in own] == pytest.approx([each[2] for each in kafkas], abs=margin_ms)
