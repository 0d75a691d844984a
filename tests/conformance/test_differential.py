"""Seeded sequences of requests get the same replies from kbroker as from Apache Kafka.

DIFFERENTIAL_SEEDS=100-600 plays those seeds in place of the usual few, and DIFFERENTIAL_SEEDS=123 only that one.
"""

import os
import re
from collections import defaultdict

import pytest

from kbroker_protocol.errors import ErrorCode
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
    MixedGroups: 16,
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
