import os

import pytest

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker_protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from tests.support.batches import batch_of, values_in
from tests.support.wire import fetch_request

FOR_EVER_MS = 600_000


@pytest.fixture(autouse=True)
def topic_id(wire):
    return wire.create_topic("orders", partitions=3).topic_id


def fetch_of(partitions, partition_max_bytes=2**20, **fields):
    wanted = [FetchPartition(index, partition_max_bytes=partition_max_bytes) for index in partitions]
    return FetchRequest(topics=[FetchTopic("orders", partitions=wanted)], **fields)


def park(broker, request):
    consumer = broker.connect()
    consumer.send(request, 12)
    broker.settle()
    return consumer


def values_by_partition(response):
    return [values_in(partition) for partition in response.responses[0].partitions]


def test_every_version_starts_with_the_batch_that_holds_the_offset(wire, topic_id):
    for values in (b"ab", b"cd", b"ef"):
        wire.produce("orders", batch_of(values[:1], values[1:]))
    request = fetch_request("orders", offset=3)
    request.topics[0].topic_id = topic_id
    for version in range(4, 18):
        [fetched] = wire.call(request, version).responses[0].partitions
        assert (values_in(fetched), fetched.high_watermark) == ([b"c", b"d", b"e", b"f"], 6)


def test_the_log_end_is_empty_and_beyond_it_is_out_of_range(wire):
    wire.produce("orders", batch_of(b"a"))
    at_end = wire.fetch("orders", 1)
    assert (at_end.error_code, at_end.records, at_end.last_stable_offset, at_end.log_start_offset) == (0, b"", 1, 0)
    for offset in (-1, 2):
        failed = wire.fetch("orders", offset, min_bytes=1, max_wait_ms=FOR_EVER_MS)
        assert (failed.error_code, failed.high_watermark) == (ErrorCode.OFFSET_OUT_OF_RANGE, -1)


@pytest.mark.parametrize("limit", [{"max_bytes": 1}, {"partition_max_bytes": 1}])
def test_only_the_first_batch_of_the_reply_ignores_the_limits(wire, limit):
    for partition in (1, 1, 2):
        wire.produce("orders", batch_of(b"a"), partition)
    assert values_by_partition(wire.call(fetch_of([0, 1, 2], **limit), 12)) == [[], [b"a"], []]


def test_partitions_are_filled_in_request_order(wire):
    for partition in (0, 1, 2):
        wire.produce("orders", batch_of(b"%d" % partition), partition)
    response = wire.call(fetch_of([2, 0, 1], max_bytes=2 * len(batch_of(b"0"))), 12)
    assert values_by_partition(response) == [[b"2"], [b"0"], []]


def test_a_fetch_larger_than_the_socket_buffer_arrives_whole(wire):
    values = [os.urandom(900_000) for _ in range(12)]
    for index, value in enumerate(values):
        wire.produce("orders", batch_of(value), index // 4)
    response = wire.call(fetch_of([0, 1, 2], partition_max_bytes=2**30), 12)
    assert values_by_partition(response) == [values[:4], values[4:8], values[8:]]


def test_an_append_wakes_a_parked_fetch(broker, wire):
    consumer = park(broker, fetch_of([0, 1], min_bytes=1, max_wait_ms=FOR_EVER_MS))
    wire.produce("orders", batch_of(b"a"), 1)
    assert values_by_partition(consumer.receive()) == [[], [b"a"]]


def test_min_bytes_adds_up_over_appends_and_partitions(broker, wire):
    wire.produce("orders", batch_of(b"a"), 0)
    consumer = park(broker, fetch_of([0, 1], min_bytes=3 * len(batch_of(b"a")), max_wait_ms=FOR_EVER_MS))
    wire.produce("orders", batch_of(b"b"), 0)
    broker.settle()
    wire.produce("orders", batch_of(b"c"), 1)
    assert values_by_partition(consumer.receive()) == [[b"a", b"b"], [b"c"]]


def test_a_parked_fetch_gives_what_there_is_when_its_time_is_up(broker, wire):
    consumer = park(broker, fetch_of([0, 9], min_bytes=10_000, max_wait_ms=FOR_EVER_MS))
    wire.produce("orders", batch_of(b"a"))
    broker.advance(FOR_EVER_MS)
    known, unknown = consumer.receive().responses[0].partitions
    assert (values_in(known), unknown.error_code) == ([b"a"], ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)


def test_deleting_the_topic_wakes_a_parked_fetch(broker, wire):
    consumer = park(broker, fetch_of([0], min_bytes=1, max_wait_ms=FOR_EVER_MS))
    wire.call(DeleteTopicsRequest(topic_names=["orders"]), 5)
    assert consumer.receive().responses[0].partitions[0].error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def test_an_unknown_topic_id_has_its_own_code(wire):
    request = FetchRequest(topics=[FetchTopic(topic_id=b"?" * 16, partitions=[FetchPartition()])])
    assert wire.call(request, 15).responses[0].partitions[0].error_code == ErrorCode.UNKNOWN_TOPIC_ID


@pytest.mark.parametrize(
    ("epoch", "code"), [(0, ErrorCode.NONE), (1, ErrorCode.UNKNOWN_LEADER_EPOCH), (-2, ErrorCode.NONE)]
)
def test_the_leader_epoch_is_checked(wire, epoch, code):
    request = fetch_of([0])
    request.topics[0].partitions[0].current_leader_epoch = epoch
    assert wire.call(request, 12).responses[0].partitions[0].error_code == code


def test_a_partition_named_twice_is_answered_once_as_its_last_mention_asks(wire):
    for value in (b"a", b"b"):
        wire.produce("orders", batch_of(value))
    request = fetch_of([0, 1, 0])
    request.topics[0].partitions[2].fetch_offset = 1
    assert values_by_partition(wire.call(request, 12)) == [[b"b"], []]


@pytest.mark.parametrize(
    ("offset", "last_fetched_epoch", "code", "diverging"),
    [(0, 0, ErrorCode.NONE, (-1, -1)), (5, 0, ErrorCode.NONE, (0, 1)), (0, 1, ErrorCode.OFFSET_OUT_OF_RANGE, (-1, -1))],
)
def test_a_consumer_that_has_read_past_the_log_end_is_told_where_its_epoch_ends(
    wire, offset, last_fetched_epoch, code, diverging
):
    wire.produce("orders", batch_of(b"a"))
    request = fetch_request("orders", offset, min_bytes=1, max_wait_ms=FOR_EVER_MS)
    request.topics[0].partitions[0].last_fetched_epoch = last_fetched_epoch
    [fetched] = wire.call(request, 12).responses[0].partitions
    assert fetched.error_code == code
    assert (fetched.diverging_epoch.epoch, fetched.diverging_epoch.end_offset) == diverging
