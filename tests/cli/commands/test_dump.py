import json
import struct

import confluent_kafka
import msgspec
import pytest
from click.testing import CliRunner

from kbroker.cli import main
from kbroker_protocol.batch import read_header, write_header
from tests.support.batches import batch_of
from tests.support.waiting import PATIENCE_S, wait_until

FIRST = "00000000000000000000"


def dump(*arguments):
    return CliRunner().invoke(main, ["dump", *map(str, arguments)], catch_exceptions=False)


def findings(path, kind):
    return [found for found in map(json.loads, dump(path, "--json").stdout.splitlines()) if found["type"] == kind]


@pytest.fixture
def folder(broker, wire):
    """Of a stopped broker: ten batches of two records, in several segments."""
    wire.create_topic("orders", configs={"internal.segment.bytes": 400, "index.interval.bytes": 1, "retention.ms": -1})
    for n in range(10):
        wire.produce("orders", batch_of(b"a%d" % n, b"\x1b%d" % n, timestamp_ms=1000 * n))
    broker.stop()
    return broker.data_dir / "orders-0"


def test_a_sound_folder_is_printed_and_left_as_it_was(folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = dump(folder)
    assert result.exit_code == 0
    assert f"{FIRST}.log\nbatch at byte 0: offsets 0 to 1," in result.stdout
    assert r"key=key  value=\x1b9" in result.stdout
    assert "Nothing is wrong" in result.stderr
    assert [record["offset"] for batch in findings(folder, "batch") for record in batch["records"]] == list(range(20))
    assert dump(folder, "--quiet").stdout == ""
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_index_is_printed_with_absolute_offsets(folder):
    segment = sorted(folder.glob("*.log"))[1]
    second_batch = findings(segment, "batch")[1]
    entry = findings(segment.with_suffix(".index"), "entry")[0]
    assert (entry["offset"], entry["position"]) == (second_batch["last_offset"], second_batch["position"])
    assert f"offset {entry['offset']}\n" in dump(segment.with_suffix(".timeindex")).stdout


def flip(position):
    return lambda data: data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage", "problem"),
    [
        (".log", flip(70), "problem at byte 0: the batch at offset 0 fails its checksum"),
        (".log", flip(16), "problem at byte 0: no batch of format 2 begins here"),
        (".log", flip(6), "offset 2 comes where 258 or more is expected"),
        (".log", lambda data: data[:-1], "bytes into a batch"),
        (".index", flip(7), "and its batch begins at"),
        (".index", flip(1), "names no batch of the log"),
        (".index", lambda data: data[:-1], "ends in part of an entry"),
        (".index", lambda data: data + data, "follows that for"),
        (".timeindex", flip(7), "gives timestamp"),
    ],
)
def test_damage_is_located_and_later_segments_are_still_read(folder, suffix, damage, problem):
    path = folder / f"{FIRST}{suffix}"
    path.write_bytes(damage(path.read_bytes()))
    result = dump(folder)
    assert result.exit_code == 1
    assert problem in result.stdout
    assert "value=a9" in result.stdout
    assert findings(folder, "problem")[0]["file"] == path.name


def test_a_wrong_path_is_told_what_to_give(folder):
    assert f"give one partition's folder, such as {folder}" in dump(folder.parent).stderr
    assert "is not a segment or an index" in dump(folder / "partition.metadata").stderr


def test_transactions_and_compression_are_shown_in_a_running_brokers_files(request, kbroker, topic):
    if "apache-kafka" in request.node.name:
        folder = request.getfixturevalue("apache_kafka").data_dir / "logs" / f"{topic}-0"
    else:
        folder = request.getfixturevalue("shared_broker").data_dir / f"{topic}-0"
    kbroker("topics", "create", topic, "-c", "index.interval.bytes=1")
    settings = {"bootstrap.servers": kbroker.address, "transactional.id": topic, "compression.type": "zstd"}
    producer = confluent_kafka.Producer(settings)
    producer.init_transactions(PATIENCE_S)
    for end in (producer.abort_transaction, producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(topic, "v" * 1000)
        producer.flush(PATIENCE_S)
        end(PATIENCE_S)
    wait_until(lambda: kbroker.values(topic), "the commit to show")

    batches = [(batch["compression"], batch["marker"]) for batch in findings(folder, "batch")]
    assert batches == [("zstd", None), ("none", "abort"), ("zstd", None), ("none", "commit")]
    [aborted] = findings(folder / f"{FIRST}.txnindex", "entry")
    assert (aborted["first_offset"], aborted["last_offset"]) == (0, 1)
    assert dump(folder).exit_code == 0


def test_an_index_entry_may_point_at_an_earlier_batch_of_the_same_append(folder):
    _, second, third, *_ = findings(folder / f"{FIRST}.log", "batch")
    (folder / f"{FIRST}.index").write_bytes(struct.pack(">ii", third["last_offset"], second["position"]))
    assert dump(folder).exit_code == 0


def test_a_record_beyond_its_batchs_last_offset_is_a_problem(tmp_path):
    batch = bytearray(batch_of(b"a", b"b"))
    write_header(batch, msgspec.structs.replace(read_header(batch), last_offset_delta=0))
    (tmp_path / f"{FIRST}.log").write_bytes(batch)
    [problem] = findings(tmp_path, "problem")
    assert "offsets do not rise" in problem["description"]
