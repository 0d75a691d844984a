import base64
import json
import random

import confluent_kafka
import pytest

from kbroker.cli import lines
from tests.support.waiting import PATIENCE_S


def contents(records):
    return [{name: value for name, value in record.items() if name != "topic"} for record in records]


def test_lines_become_records_with_the_given_key_and_headers(kbroker, topic, tmp_path):
    (tmp_path / "lines").write_text("a:1\nb:2:3\n")
    kbroker("produce", topic, tmp_path / "lines", "-K", ":", "-H", "source=file")
    kbroker("produce", topic, "--key", "k", input="c:4")
    header = {"key": "source", "value": "file"}
    found = [(record["key"], record["value"], record["headers"]) for record in kbroker.records(topic)]
    assert found == [("a", "1", [header]), ("b", "2:3", [header]), ("k", "c:4", [])]


@pytest.mark.parametrize(("flags", "line"), [([], "{}"), (["--json"], '{{"value": "{}"}}')])
def test_a_bom_crlf_and_blank_lines_change_nothing(kbroker, topic, flags, line):
    text = f"\ufeff{line.format('é')}\r\n\r\n  \r\n{line.format(' b ')}\r\n\r\n"
    kbroker("produce", topic, *flags, input=text.encode())
    assert kbroker.values(topic) == ["é", " b "]


def test_a_json_value_that_is_not_a_string_is_written_as_it_was_spelled(kbroker, topic):
    line = '{"key": 7, "value": {"n": 1.10}, "headers": {"a": "b", "c": null}, "timestamp": "2025-01-31T09:00:00Z"}'
    kbroker("produce", topic, "--json", input=line)
    [record] = kbroker.records(topic)
    assert (record["key"], record["value"], record["timestamp"]) == ("7", '{"n": 1.10}', 1738314000000)
    assert record["headers"] == [{"key": "a", "value": "b"}, {"key": "c", "value": None}]


def test_a_copy_of_another_clients_records_is_exact(kbroker, topic):
    kbroker("topics", "create", topic, f"{topic}-copy", "-p", 3)
    generator = random.Random(0)
    fields = [None, b"", b"\xff\x00\n", "é\u2028\x9b\x7f\ufeff\U000e0001".encode(), b"null", b'"x"', bytes(range(256))]
    producer = confluent_kafka.Producer({"bootstrap.servers": kbroker.address, "compression.type": "lz4"})
    sent = [(key, value) for key in fields for value in fields]
    for key, value in sent:
        headers = [("same", generator.choice(fields)), ("same", generator.choice(fields))]
        producer.produce(topic, value, key, partition=generator.randrange(3), headers=headers)
    assert producer.flush(PATIENCE_S) == 0

    kbroker("produce", f"{topic}-copy", "--json", input=kbroker("consume", topic, "--json"))

    def field(record, name):
        if f"{name}_base64" in record:
            return base64.b64decode(record[f"{name}_base64"])
        return None if record[name] is None else record[name].encode()

    copied = kbroker.records(f"{topic}-copy")
    assert contents(copied) == contents(kbroker.records(topic))
    assert sorted(((field(r, "key"), field(r, "value")) for r in copied), key=repr) == sorted(sent, key=repr)


def test_keys_go_where_another_clients_murmur2_puts_them(kbroker, topic):
    kbroker("topics", "create", topic, "-p", 5)
    keys = [f"key-{'é' * n}" for n in range(30)]
    producer = confluent_kafka.Producer({"bootstrap.servers": kbroker.address, "partitioner": "murmur2_random"})
    for key in keys:
        producer.produce(topic, "theirs", key)
    assert producer.flush(PATIENCE_S) == 0
    kbroker.produce(topic, [{"key": key, "value": "ours"} for key in keys])
    assert len({(record["key"], record["partition"]) for record in kbroker.records(topic)}) == len(keys)


def test_much_input_is_split_into_batches_that_the_topic_accepts(kbroker, topic):
    kbroker("topics", "create", topic, "-c", "max.message.bytes=20000")
    text = "".join(f"{n:0300}\n" for n in range(2000))
    kbroker("produce", topic, input=text)
    assert kbroker("consume", topic) == text


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"key": "k", "value": ', "each line must be one whole JSON object"),
        ('{"key": "k", "valeu": 1}', "unknown field 'valeu'; did you mean 'value'?"),
        ('{"id": 1}', "to write each line as it is, leave out --json"),
        ('[{"key": "k"}]', "it is an array"),
        ("{}", "needs a key or a value"),
        ('{"key": "k", "value_base64": "?"}', "value_base64 is not base64"),
        ('{"key": "k", "value": "a", "value_base64": "YQ=="}', "not both"),
        ('{"key": "k", "timestamp": "01/02/2025"}', "timestamp '01/02/2025' is neither"),
        ('{"key": "k", "partition": 3}', "has partitions 0 to 2; add partitions, or pass --ignore-partitions"),
        ('{"key": "k", "partition": -1}', "`partition`"),
        ('{"key": "\\ud800"}', ""),
        ('{"key": "\udce9"}', "it is not UTF-8"),
        ('{"value": "keyless"}', "is compacted, so every record needs a key"),
        (json.dumps({"key": "k", "value": "v" * 1000}), "max.message.bytes=1000"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_line_is_named_and_exactly_the_lines_before_it_are_written(kbroker, topic, line, reason):
    kbroker("topics", "create", topic, "-p", 3, "-c", "cleanup.policy=compact", "-c", "max.message.bytes=1000")
    good = [json.dumps({"key": str(n), "value": str(n)}) for n in range(6)]
    text = "\n".join([*good[:3], "", line, *good[3:]])
    error = kbroker.error("produce", topic, "--json", input=text.encode(errors="surrogateescape"))
    assert error.startswith("Error: line 5: ")
    assert reason in error
    assert error.endswith(" 3 records were written.")
    assert sorted(kbroker.values(topic)) == ["0", "1", "2"]


def test_a_record_that_only_the_broker_can_refuse_is_found_within_its_batch(kbroker, topic):
    kbroker("topics", "create", topic, "-p", 3)
    records = [{"value": str(n), "partition": n % 3} for n in range(1, 10)]
    records[4]["timestamp"] = "2999-01-01"
    error = kbroker.error("produce", topic, "--json", input="\n".join(map(json.dumps, records)) + "\n")
    assert error.startswith("Error: line 5: the broker refused the record: ")
    assert error.endswith("5 records were written, some of them from later lines.")
    assert sorted(kbroker.values(topic)) == ["1", "2", "3", "4", "7"]


def test_a_number_may_be_quoted_or_end_in_a_point(kbroker, topic):
    kbroker("topics", "create", topic, "-p", 2, "-c", "retention.ms=-1")
    kbroker.produce(topic, [{"key": "a", "partition": number, "timestamp": number} for number in ("1", 1.0)])
    assert [(record["partition"], record["timestamp"]) for record in kbroker.records(topic)] == [(1, 1), (1, 1)]


def test_partitions_in_the_input_can_be_ignored(kbroker, topic):
    kbroker("produce", topic, "--json", "--ignore-partitions", input='{"value": "a", "partition": 7}')
    assert kbroker.values(topic) == ["a"]


def test_an_endless_line_is_refused(kbroker, topic, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 2**20)
    error = kbroker.error("produce", topic, input=b"a\n" + b"x" * 2**21)
    assert error == "Error: line 2: it is longer than 1 MiB. 1 record was written."


def test_a_topic_that_produce_creates_is_mentioned_with_its_near_miss(kbroker, topic):
    kbroker("topics", "create", topic)
    remarks = kbroker.attempt("produce", f"{topic}s", input="a\n").stderr
    assert f"Created topic '{topic}s' with 1 partition; did you mean '{topic}'?" in remarks


@pytest.mark.parametrize("settings", [{"auto.create.topics.enable": "false"}])
def test_no_topic_is_created_on_a_broker_that_creates_none(commands_at, broker):
    assert "topic 'orders' does not exist" in commands_at(broker.address).error("produce", "orders", input="a\n")


def test_an_internal_topic_is_neither_written_to_nor_created(commands_at, broker):
    kbroker = commands_at(broker.address)
    assert "only the broker writes to it" in kbroker.error("produce", "__transaction_state", "-k", "k", input="a\n")
    assert kbroker.json("topics", "list", "--all") == []


@pytest.mark.parametrize(
    ("setting", "warns"),
    [
        ("retention.ms=86400000", True),
        ("retention.ms=-1", False),
        ("cleanup.policy=compact", False),
        ("message.timestamp.type=LogAppendTime", False),
    ],
)
def test_records_that_are_already_past_retention_get_a_warning(kbroker, topic, setting, warns):
    kbroker("topics", "create", topic, "-c", setting)
    records = [{"key": "k", "timestamp": when} for when in ("2020-01-01", "2020-01-02", -1, None)]
    result = kbroker.attempt("produce", topic, "--json", input="\n".join(map(json.dumps, records)))
    assert result.exit_code == 0
    assert ("Warning" in result.stderr) == warns
    assert ("2 records are already older than retention.ms=86400000" in result.stderr) == warns


@pytest.mark.parametrize("data", [b"\x0a\x03ann\r\n\xff\n", b"\xef\xbb\xbfa", b""])
def test_a_whole_file_is_one_record_byte_for_byte(kbroker, topic, data):
    kbroker("produce", topic, "--whole-file", "-k", "ann", input=data)
    assert kbroker.attempt("consume", topic).stdout_bytes == data + b"\n"
    assert [record["key"] for record in kbroker.records(topic)] == ["ann"]


def test_a_whole_file_may_be_json_on_several_lines_and_has_a_limit(kbroker, topic, monkeypatch):
    text = '\ufeff{\r\n  "key": "k",\r\n  "value": 1\r\n}\r\n'.encode()
    kbroker("produce", topic, "--whole-file", "--json", input=text)
    kbroker("produce", topic, "--whole-file", "--key-field", "value", input=text)
    assert [record["key"] for record in kbroker.records(topic)] == ["k", "1"]
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 2**20)
    assert "the file: it is longer than 1 MiB" in kbroker.error("produce", topic, "--whole-file", input=b"x" * 2**21)


def test_a_key_is_taken_from_a_json_field(kbroker, topic):
    texts = ['{"user": {"id": "é"}}', '{"user": {"id": 1.10}}', '{"user.id": "flat"}', '{"user": {"id": null}}']
    kbroker("produce", topic, "--key-field", "user.id", input="\n".join(texts))
    found = [(record["key"], record["value"]) for record in kbroker.records(topic)]
    assert found == list(zip(["é", "1.10", "flat", None], texts, strict=True))
    for line, reason in ('{"user": {"ID": 1}}', "did you mean 'ID'?"), ('{"user": 7}', "JSON object"), ("x", "JSON"):
        assert reason in kbroker.error("produce", topic, "--key-field", "user.id", input=line)


@pytest.mark.parametrize(("source", "count"), [("here", 4), ("elsewhere", 3)])
def test_a_missing_topic_gets_the_partitions_that_a_copy_needs(kbroker, topic, source, count):
    kbroker("topics", "create", topic, "-p", 4)
    kbroker.produce(topic, [{"value": str(n), "partition": n} for n in range(3)])
    printed = kbroker("consume", topic, "--json")
    if source == "elsewhere":
        printed = printed.replace(topic, "on-another-cluster")
    result = kbroker.attempt("produce", f"{topic}-copy", "--json", input=printed)
    assert contents(kbroker.records(f"{topic}-copy")) == contents(kbroker.records(topic))
    assert kbroker.json("topics", "describe", f"{topic}-copy")["partitions"] == count
    assert ("If their source has more" in result.stderr) == (source == "elsewhere")


def test_empty_input_creates_the_topic(kbroker, topic):
    kbroker("produce", topic, "--json", input="")
    assert kbroker.records(topic) == []


def test_input_that_is_refused_leaves_no_topic_behind(kbroker, topic):
    assert "line 1" in kbroker.error("produce", topic, "--json", input="not JSON")
    assert "create it first" in kbroker.error("produce", topic, "--json", input='{"value": "a", "partition": 2}')
    assert "create it first" in kbroker.error("produce", topic, "-p", 2, input="a")
    assert topic not in kbroker("topics", "list", "-q")
