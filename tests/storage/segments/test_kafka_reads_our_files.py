import random
import re

import pytest

from kbroker_protocol.compression import Compression
from kbroker_protocol.markers import Marker
from kbroker_protocol.records import Record, build_batch
from tests.storage.chores import compact, cut
from tests.storage.disks import NOW_MS, overwrite
from tests.support.java import run_kafka_tool

COMPLAINT = re.compile(r"mismatch|out of order|not found|invalid bytes|exception|corrupt", re.IGNORECASE)


def dump(paths, *options):
    finished = run_kafka_tool("DumpLogSegments", *options, "--files", ",".join(map(str, paths)))
    return finished.stdout + finished.stderr


@pytest.mark.full
def test_dump_log_segments_reads_the_segments_and_snapshots_and_finds_the_indexes_sound(new_disk):
    rng = random.Random(0)
    disk = new_disk(segment_bytes=8000, index_interval_bytes=500)
    for number in range(150):
        disk.append(
            *(b"value-%d" % (2 * number + half) for half in range(2)),
            timestamp_ms=NOW_MS + number + rng.randrange(20),
            compression=rng.choice(list(Compression)),
            producer_id=42,
            producer_epoch=1,
            base_sequence=2 * number,
        )
        if number in (40, 90):
            (disk.manager.close if number == 40 else disk.manager.abandon)()
            disk.start()
    disk.manager.close()
    indexes = disk.files("index")
    assert len(indexes) == 2 * len(disk.files(".log")) > 2

    output = dump([*disk.files(".log"), *indexes, *disk.files(".snapshot")], "--print-data-log")
    assert re.findall(r"\| offset: (\d+) .* payload: value-(\d+)", output) == [(str(n), str(n)) for n in range(300)]
    assert re.findall(r"isvalid: (\w+)", output) == ["true"] * 150
    assert len(re.findall(r"^offset: \d+ position: \d+", output, re.MULTILINE)) > 20
    assert len(re.findall(r"^timestamp: \d+ offset: \d+", output, re.MULTILINE)) > 10
    assert re.search(r"producerId: 42 producerEpoch: 1 .* firstSequence: 298 lastSequence: 299 lastOffset: 299", output)
    assert not COMPLAINT.search(output)

    # The tool does complain when there is cause.
    overwrite(indexes[0], 3, b"\x00")
    assert COMPLAINT.search(dump(indexes[:1]))


@pytest.mark.full
def test_dump_log_segments_reads_compacted_and_transactional_segments(new_disk):
    disk = new_disk(segment_bytes=1000, index_interval_bytes=100)

    def put(*pairs, **options):
        records = [Record(key, value, timestamp_ms=NOW_MS + disk.log.log_end_offset) for key, value in pairs]
        disk.log.append(build_batch(records, **options), 0, NOW_MS)

    for codec in Compression:  # offsets 0 to 14
        put((b"shared", b"old"), (b"own%d" % codec, b"kept"), (b"gone%d" % codec, None), compression=codec)
    for producer_id, committed in ((1, True), (2, False), (3, None)):  # 15 to 19
        put(
            (b"shared", b"of%d" % producer_id),
            producer_id=producer_id,
            producer_epoch=0,
            base_sequence=0,
            transactional=True,
        )
        if committed is not None:
            disk.log.append_marker(producer_id, 1, Marker(committed, 7), 0, NOW_MS + 100)
    disk.log.roll(NOW_MS)
    compact(disk.log, delete_retention_ms=5000)
    disk.manager.close()

    output = dump([*disk.files(".log"), *disk.files("index"), disk.files(".snapshot")[-1]], "--print-data-log")
    kept = re.findall(r"\| offset: (\d+) CreateTime: (\d+) .* key: (\w+)(?: payload: (\w+))?", output)
    expected = [
        found
        for codec in Compression
        for found in (
            (3 * codec + 1, 3 * codec, f"own{codec:d}", "kept"),
            (3 * codec + 2, 3 * codec, f"gone{codec:d}", ""),
        )
    ]
    expected += [(15, 15, "shared", "of1"), (19, 19, "shared", "of3")]
    assert [(int(offset), int(stamp) - NOW_MS, key, value) for offset, stamp, key, value in kept] == expected
    assert re.findall(r"endTxnMarker: (\w+) coordinatorEpoch: 7", output) == ["COMMIT", "ABORT"]
    assert output.count(f"deleteHorizonMs: OptionalLong[{NOW_MS + 5000}]") == len(Compression) + 1
    assert set(re.findall(r"isvalid: (\w+)", output)) == {"true"}
    assert "producerId: 2 firstOffset: 17 lastOffset: 18 lastStableOffset: 19" in output
    assert re.search(
        r"producerId: 1 producerEpoch: 1 coordinatorEpoch: 7 currentTxnFirstOffset: OptionalLong.empty", output
    )
    assert re.search(r"producerId: 3 producerEpoch: 0 .* currentTxnFirstOffset: OptionalLong\[19\]", output)
    assert not COMPLAINT.search(output)


@pytest.mark.full
def test_dump_log_segments_reads_a_replica_with_gaps_that_was_truncated(new_node):
    node = new_node(segment_bytes=1000, index_interval_bytes=100)
    for offset in range(0, 80, 2):
        node.follow(offset, offset // 20, b"old")
    cut(node.log, 34)
    for offset in range(34, 44, 2):
        node.follow(offset, 5, b"new")
    node.manager.close()

    output = dump([*node.files(".log"), *node.files("index")], "--print-data-log")
    found = re.findall(r"baseOffset: (\d+) .* partitionLeaderEpoch: (\d+) .* isvalid: true", output)
    assert found == [(str(offset), str(offset // 20 if offset < 34 else 5)) for offset in range(0, 44, 2)]
    assert not COMPLAINT.search(output)
