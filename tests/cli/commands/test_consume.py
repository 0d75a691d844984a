import subprocess
import time
from datetime import UTC, datetime

import confluent_kafka
import pytest

from kbroker.client.admin import topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from kbroker.client.records.consumer import Consumer
from kbroker.client.records.positions import Edge, Last, Offset, Time, parse_position
from tests.cli.running import KBROKER
from tests.support.waiting import PATIENCE_S, wait_until

MINUTE_MS = 60_000


@pytest.fixture
def hour_of_records(kbroker, topic):
    """Values 0 to 5, ten minutes apart and the last five minutes old, taking turns between two partitions."""
    kbroker("topics", "create", topic, "-p", 2)
    times_ms = [time.time_ns() // 1_000_000 - (55 - 10 * n) * MINUTE_MS for n in range(6)]
    kbroker.produce(topic, [{"value": str(n), "partition": n % 2, "timestamp": times_ms[n]} for n in range(6)])
    return times_ms


def test_each_kind_of_start_gives_its_records_in_order_of_time(kbroker, topic, hour_of_records):
    date = datetime.fromtimestamp(hour_of_records[3] // 1000, UTC).isoformat()
    expected = {"beginning": "012345", "end": "", "2": "45", "3": "", "-3": "345", "-99": "012345", "-0": ""}
    expected |= {"20m": "45", "1s": "", "2h ago": "012345", date: "345"}
    assert {start: "".join(kbroker.values(topic, "--from", start)) for start in expected} == expected


def test_count_and_partition_narrow_what_is_read(kbroker, topic, hour_of_records):
    assert kbroker.values(topic, "--count", 3) == ["0", "1", "2"]
    assert kbroker.values(topic, "--count", 0, "--follow") == []
    assert kbroker.values(topic, "-p", 1, "--from", "-2") == ["3", "5"]
    assert "has partitions 0 to 1" in kbroker.error("consume", topic, "-p", 2)
    assert "offset 4 is past the end, which is 3" in kbroker.error("consume", topic, "--from", 4)


def test_a_time_in_the_table_can_be_given_to_from(kbroker, topic, hour_of_records):
    heading, *rows = kbroker.rows("consume", topic, "--table")
    assert heading == ["PARTITION", "OFFSET", "TIME", "KEY", "VALUE"]
    assert rows[3][:2] + rows[3][3:] == ["1", "1", "null", "3"]
    assert kbroker.values(topic, "--from", rows[3][2]) == ["3", "4", "5"]


def test_a_pipe_gets_the_bytes_of_each_value(kbroker, topic):
    kbroker.produce(topic, [{"value_base64": "/xs="}, {"key": "gone", "value": None}])
    assert kbroker.attempt("consume", topic).stdout_bytes == b"\xff\x1b\n\n"


def test_a_reader_that_a_purge_overtakes_goes_on_from_the_new_start(kbroker, topic):
    kbroker("produce", topic, input="a\nb\n")
    kbroker("topics", "purge", topic)
    kbroker("produce", topic, input="c\n")
    with ClusterConnection(kbroker.address) as connection:
        received = Consumer(connection, topics.get(connection, topic), committed=True).read({0: range(3)})
        assert [record.value for _, record in received] == [b"c"]


def test_only_committed_records_are_shown_unless_all_are_asked_for(kbroker, topic):
    kbroker("topics", "create", topic)
    producer = confluent_kafka.Producer({"bootstrap.servers": kbroker.address, "transactional.id": topic})
    producer.init_transactions(PATIENCE_S)
    # Later than the markers, which a search by time finds too.
    opened_at = datetime.fromtimestamp(int(time.time()) + 1800, UTC)
    endings = [producer.commit_transaction, producer.abort_transaction] * 2 + [producer.flush]
    for value, end in zip(["kept", "aborted", "kept too", "aborted too", "open"], endings, strict=True):
        producer.begin_transaction()
        producer.produce(topic, value, timestamp=int(opened_at.timestamp()) * 1000 - (value != "open"))
        producer.flush(PATIENCE_S)
        end(PATIENCE_S)

    assert kbroker.values(topic) == ["kept", "kept too"]
    assert "--uncommitted shows them" in kbroker.attempt("consume", topic).stderr
    assert kbroker.values(topic, "--from", "-1") == ["kept too"]
    assert kbroker.values(topic, "--from", 3) == ["kept too"]
    assert kbroker.values(topic, "--uncommitted") == ["kept", "aborted", "kept too", "aborted too", "open"]
    [move] = kbroker.json("groups", "reset", topic, "-t", topic, "--to", opened_at.isoformat(), "--dry-run")
    assert move["new_offset"] == 8
    producer.commit_transaction(PATIENCE_S)
    wait_until(lambda: kbroker.values(topic, "--from", "-2") == ["kept too", "open"], "the commit to show")


@pytest.mark.parametrize(
    ("text", "position"),
    [
        (" Earliest", Edge.BEGINNING),
        ("latest", Edge.END),
        ("20250131", Offset(20250131)),
        ("last 5", Last(5)),
        ("2025-01-31 10:00+01:00", Time(1738314000000)),
        ("2025-01-31 09:00:00 UTC", Time(1738314000000)),
        ("2025-01-31t09:00z", Time(1738314000000)),
        ("1969-01-01T00:00Z", Time(0)),
        ("9999w", Time(0)),
    ],
)
def test_a_position_is_read(text, position):
    assert parse_position(text) == position


@pytest.mark.parametrize(("text", "day"), [("1969-01-01", 0), ("1970-01-01", 0), ("9999-01-01", 2_932_532)])
def test_a_local_date_may_be_one_that_the_system_cannot_convert(text, day):
    assert parse_position(text).timestamp_ms / (24 * 60 * MINUTE_MS) == pytest.approx(day, abs=0.6)


@pytest.mark.parametrize("text", ["90m", "-90m", "1h30m", "1.5 hours ago", "5400s"])
def test_a_time_ago_is_read(text):
    earliest_ms = time.time() * 1000 - 1
    assert earliest_ms <= parse_position(text).timestamp_ms + 90 * MINUTE_MS <= time.time() * 1000 + 1


@pytest.mark.parametrize("text", ["", "yesterday", "01/02/2025", "3 months", "1.5", "2025-13-01"])
def test_an_unclear_position_is_refused_with_the_forms_that_work(text):
    with pytest.raises(ValueError, match="expected beginning, end, an offset"):
        parse_position(text)


def test_a_new_topic_of_the_same_name_is_not_taken_for_the_old_one(kbroker, topic):
    kbroker("produce", topic, input="old\n")
    with ClusterConnection(kbroker.address) as connection:
        consumer = Consumer(connection, topics.get(connection, topic), committed=True)
        kbroker("topics", "delete", topic)
        kbroker("produce", topic, input="would be skipped\nnew\n")
        with pytest.raises(ClientError, match="was deleted"):
            consumer.poll({0: 1})


def test_a_busy_partition_does_not_keep_anothers_large_batch_waiting(kbroker, topic):
    kbroker("topics", "create", topic, "-p", 2, "-c", "max.message.bytes=3000000")
    kbroker("produce", topic, "-p", 1, input="x" * 2_000_000)
    positions, served = {0: 0, 1: 0}, set()
    with ClusterConnection(kbroker.address) as connection:
        consumer = Consumer(connection, topics.get(connection, topic), committed=True)
        for _ in range(2):
            kbroker("produce", topic, "-p", 0, input="busy\n")
            served |= {partition for partition, _ in consumer.poll(positions)}
    assert served == {0, 1}


def test_until_stops_before_a_position(kbroker, topic, hour_of_records):
    expected = {"2": "0123", "99": "012345", "20m": "0123", "-1": "01234", "beginning": "", "2999-01-01": "012345"}
    assert {stop: "".join(kbroker.values(topic, "--until", stop)) for stop in expected} == expected
    assert kbroker.values(topic, "--from", "40m", "--until", "20m") == ["2", "3"]
    assert kbroker.values(topic, "--from", 2, "--until", 1) == []
    assert "pass only one" in kbroker.error("consume", topic, "--until", 2, "--follow")


def test_records_are_chosen_by_key_and_by_text(kbroker, topic):
    records = [
        {"key": "ann", "value": "Frau MÜLLER"},
        {"key": "anna", "value": {"name": "Müller"}},
        {"key_hex": "ff00", "value": "binary", "headers": {"trace": "Timeout"}},
        {"value": "null"},
        {"key": "ann", "value": None},
        {"value": r'{"mood": "\ud83d\ude00"}'},
    ]
    kbroker.produce(topic, records)

    def offsets(*flags):
        return [record["offset"] for record in kbroker.records(topic, *flags)]

    assert offsets("-k", "ann") == [0, 4]
    assert offsets("-k", "anna", "-k", r"\xff\x00", "-k", "null") == [1, 2]
    assert offsets("--contains", "müller") == [0, 1]
    assert offsets("--contains", "\N{GRINNING FACE}") == [5]
    assert offsets("--contains", "müller", "-k", "ann") == [0]
    assert offsets("--contains", "timeout", "-n", 1, "--follow") == [2]


def test_several_topics_are_merged_by_time_and_named(kbroker, topic, hour_of_records):
    other = f"{topic}-other"
    kbroker.produce(other, [{"value": "x", "timestamp": hour_of_records[1] + 1}])
    assert "".join(kbroker.values(topic, other, topic)) == "01x2345"
    assert [record["topic"] for record in kbroker.records(topic, other, "--from", "-1")] == [other, topic]
    heading, *rows = kbroker.rows("consume", topic, other, "--table")
    assert (heading[:2], rows[2][:3]) == (["TOPIC", "PARTITION"], [other, "0", "0"])
    assert "does not exist" in kbroker.error("consume", topic, "never-made")


def test_several_topics_are_followed_through_a_filter(kbroker, topic):
    names = topic, f"{topic}-other"
    kbroker("produce", topic, input="wanted first\n")
    kbroker("topics", "create", names[1])
    command = [*KBROKER, "consume", *names, "-f", "-n", "3", "--contains", "wanted", "-b", kbroker.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "wanted first\n"
            for name in reversed(names):
                kbroker("produce", name, input=f"other\nwanted in {name}\n")
                assert process.stdout.readline() == f"wanted in {name}\n"
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
