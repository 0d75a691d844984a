import random
import re

import pytest

from kbroker_protocol.compression import Compression
from tests.storage.disk import NOW_MS, overwrite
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
