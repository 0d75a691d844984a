import pytest

from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker_protocol.messages.metadata import MetadataRequest
from kbroker_protocol.messages.produce import PartitionProduceData
from kbroker_protocol.records import Record, build_batch
from tests.support.batches import batch_of, records_in, values_in
from tests.support.wire import produce_request


@pytest.fixture(autouse=True)
def _orders(wire):
    wire.create_topic("orders", partitions=2)


def test_every_version_appends_at_the_log_end(wire):
    versions = wire.versions[0][3:13]  # later ones name a topic by its id
    offsets = [wire.produce("orders", batch_of(b"a", b"b"), version=version).base_offset for version in versions]
    assert offsets == list(range(0, 2 * len(versions), 2))


def test_a_bad_batch_fails_alone_and_stores_nothing(wire):
    request = produce_request("orders", batch_of(b"bad")[:-1] + b"!")
    request.topic_data[0].partition_data += [PartitionProduceData(n, batch_of(b"good")) for n in (1, 2)]
    results = wire.call(request, 11).responses[0].partition_responses
    assert [(result.error_code, result.base_offset) for result in results] == [
        (ErrorCode.CORRUPT_MESSAGE, -1),
        (ErrorCode.NONE, 0),
        (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1),
    ]
    assert [values_in(wire.fetch("orders", partition=n)) for n in (0, 1)] == [[], [b"good"]]


@pytest.mark.parametrize(
    ("batch", "options", "code"),
    [
        (None, {}, ErrorCode.INVALID_RECORD),
        (batch_of(b"a"), {"acks": 2}, ErrorCode.INVALID_REQUIRED_ACKS),
        (batch_of(b"a"), {"partition": -1}, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        (batch_of(bytes(2**20 + 1)), {}, ErrorCode.MESSAGE_TOO_LARGE),
        (batch_of(b"a", compression=Compression.ZSTD), {"version": 6}, ErrorCode.UNSUPPORTED_COMPRESSION_TYPE),
        (
            batch_of(b"a", producer_id=5, producer_epoch=0, base_sequence=0, transactional=True),
            {},
            ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        ),
    ],
    ids=lambda value: value.name if isinstance(value, ErrorCode) else "",
)
def test_a_refused_request_gets_kafkas_code(wire, batch, options, code):
    assert wire.produce("orders", batch, **options).error_code == code
    assert wire.fetch("orders").high_watermark == 0


def test_refused_records_are_named_by_index(wire):
    wire.create_topic("compacted", configs={"cleanup.policy": "compact"})
    result = wire.produce("compacted", build_batch([Record(key=b"k"), Record(key=None)]))
    assert result.error_code == ErrorCode.INVALID_RECORD
    assert [error.batch_index for error in result.record_errors] == [1]


def test_produce_never_creates_a_topic(wire):
    assert wire.produce("new", batch_of(b"a")).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert [topic.name for topic in wire.call(MetadataRequest(None)).topics] == ["orders"]


def test_clients_cannot_write_to_an_internal_topic(wire):
    wire.create_topic("__consumer_offsets")
    assert wire.produce("__consumer_offsets", batch_of(b"a")).error_code == ErrorCode.INVALID_TOPIC_EXCEPTION


def test_acks_0_gets_no_reply(wire):
    wire.send(produce_request("orders", batch_of(b"a"), acks=0), 11, expect_reply=False)
    assert values_in(wire.fetch("orders")) == [b"a"]


def test_a_failure_with_acks_0_closes_the_connection(wire, caplog):
    wire.send(produce_request("missing", batch_of(b"a"), acks=0), 11, expect_reply=False)
    assert wire.is_closed_by_broker()
    assert "acks=0 to 'missing'" in caplog.text


def test_log_append_time_replaces_the_producers_timestamps(broker, wire):
    wire.create_topic("stamped", configs={"message.timestamp.type": "LogAppendTime"})
    before_ms = broker.clock.wall_ms()
    stamp_ms = wire.produce("stamped", batch_of(b"a", b"b")).log_append_time_ms
    assert before_ms <= stamp_ms <= broker.clock.wall_ms()
    assert [record.timestamp_ms for record in records_in(wire.fetch("stamped"))] == [stamp_ms, stamp_ms]


@pytest.mark.parametrize("crash", [False, True])
def test_retry_of_an_acknowledged_batch_keeps_its_offset_through_a_restart(broker, wire, crash):
    producer_id = wire.call(InitProducerIdRequest(None)).producer_id

    def send(wire, sequence):
        return wire.produce("orders", batch_of(b"a", producer_id=producer_id, producer_epoch=0, base_sequence=sequence))

    assert [send(wire, sequence).base_offset for sequence in (0, 1, 2)] == [0, 1, 2]
    wire = broker.restart(crash=crash)
    assert send(wire, 1).base_offset == 1
    assert send(wire, 9).error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert wire.fetch("orders").high_watermark == 3


def test_a_producer_id_is_never_handed_out_twice(broker, wire):
    before = [wire.call(InitProducerIdRequest(None)).producer_id for _ in range(3)]
    after = broker.restart(crash=True).call(InitProducerIdRequest(None)).producer_id
    assert len({*before, after}) == 4


@pytest.mark.parametrize("settings", [{}, {"replication.enforced": True}])
def test_min_insync_replicas_counts_only_up_to_the_replication_factor(wire):
    wire.create_topic("safe", configs={"min.insync.replicas": 2})
    assert wire.produce("safe", batch_of(b"a"), acks=-1).error_code == ErrorCode.NONE
    assert wire.produce("safe", batch_of(b"a"), acks=1).error_code == ErrorCode.NONE


@pytest.mark.parametrize(
    ("batch", "code", "log_start_offset"),
    [
        (batch_of(b"a", producer_id=1, producer_epoch=0, base_sequence=5), ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, 0),
        (batch_of(b"a", timestamp_ms=2**50), ErrorCode.INVALID_TIMESTAMP, 0),
        (batch_of(b"a")[:-1] + b"!", ErrorCode.CORRUPT_MESSAGE, -1),
        (batch_of(b"a") * 2, ErrorCode.INVALID_RECORD, -1),
    ],
)
def test_a_refusal_tells_the_log_start_if_the_batch_could_be_read(wire, batch, code, log_start_offset):
    wire.produce("orders", batch_of(b"a", producer_id=1, producer_epoch=0, base_sequence=0))
    refused = wire.produce("orders", batch)
    assert (refused.error_code, refused.log_start_offset) == (code, log_start_offset)


def test_an_unknown_topic_outranks_bad_acks_and_a_cut_batch_outranks_its_codec(wire):
    assert wire.produce("missing", batch_of(b"a"), acks=2).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    cut = batch_of(b"a", compression=Compression.ZSTD)[:-1]
    assert wire.produce("orders", cut, version=6).error_code == ErrorCode.INVALID_RECORD


def test_trailing_bytes_do_not_get_a_transactional_batch_past_the_coordinator(wire):
    batch = batch_of(b"a", producer_id=1, producer_epoch=0, base_sequence=0, transactional=True)
    refused = wire.produce("orders", batch + batch[:20], transactional_id="unknown")
    assert refused.error_code == ErrorCode.INVALID_PRODUCER_ID_MAPPING


def test_a_topic_without_partitions_is_left_out_of_the_reply(wire):
    request = produce_request("orders", None)
    request.topic_data[0].partition_data = []
    assert wire.call(request, 11).responses == []
