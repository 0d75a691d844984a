"""Real consumers find their way through all that compaction leaves: gaps, delete horizons and empty batches."""

import time

from kbroker_protocol.compression import Compression
from kbroker_protocol.records import Record, build_batch
from tests.support.clients import Client


def test_a_consumer_reads_what_compaction_kept_at_its_offsets_and_times(driver, broker, wire):
    now_ms = time.time_ns() // 1_000_000

    def put(*pairs, **options):
        batch = build_batch([Record(key, value, timestamp_ms=now_ms) for key, value in pairs], **options)
        assert not wire.produce("orders", batch).error_code

    wire.create_topic("orders", configs={"cleanup.policy": "compact"})
    put((b"a", b"1"), producer_id=1, producer_epoch=0, base_sequence=0)
    put((b"a", b"2"), (b"b", b"1"), (b"a", b"3"), compression=Compression.GZIP)
    put((b"c", b"1"))
    put((b"c", None), (b"a", b"4"), (b"d", b"1"), compression=Compression.LZ4)
    put((b"d", b"2"))
    broker.run(broker.server.cluster.topics.get("orders").partitions[0].leader.roll)
    put((b"e", b"1"))
    broker.run(broker.server.cluster.housekeeping.run_all)

    with Client(driver, broker.address) as client:
        received = client.consume("orders", 5)
    expected = [(2, "b", "1"), (5, "c", None), (6, "a", "4"), (8, "d", "2"), (9, "e", "1")]
    assert [(record.offset, record.key, record.value) for record in received] == expected
    assert {record.timestamp_ms for record in received} == {now_ms}
