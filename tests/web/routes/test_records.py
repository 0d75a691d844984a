import json
import random

import pytest

from kbroker_protocol.compression import Compression
from kbroker_protocol.records import Record, build_batch
from tests.support.batches import batch_of
from tests.support.transactions import WireProducer

RECORDS = "/api/topics/t/records"


def every_page(console, **query):
    page = console.get(RECORDS, **query)
    yield from page["records"]
    while page["next"]:
        page = console.get(RECORDS, **query, cursor=page["next"])
        yield from page["records"]


def texts(records):
    return [record["value"]["text"] for record in records]


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_pages_give_each_matching_record_once_and_in_order_of_time(console, wire, order):
    wire.create_topic("t", 3, {"segment.bytes": 2**20, "retention.ms": -1})
    generator, written = random.Random(0), []
    for _ in range(60):
        numbers = range(len(written), len(written) + generator.choice([1, 2, 40]))
        records = [Record(b"k%d" % (n % 70), b"Value %d." % n, [("pad", bytes(5000))], n) for n in numbers]
        compression = generator.choice([Compression.NONE, Compression.NONE, Compression.GZIP])
        assert not wire.produce("t", build_batch(records, compression=compression), generator.randrange(3)).error_code
        written += numbers
    written.sort(reverse=order == "newest")
    assert texts(every_page(console, order=order, limit=37)) == [f"Value {n}." for n in written]
    assert texts(every_page(console, order=order, key="k3", limit=4)) == [f"Value {n}." for n in written if n % 70 == 3]
    assert texts(every_page(console, order=order, text="vALUE 77.")) == ["Value 77."]


def test_a_page_starts_at_an_offset_a_time_or_the_end_of_an_earlier_one(console, wire):
    wire.create_topic("t", configs={"retention.ms": -1})
    wire.produce("t", build_batch(Record(value=b"%d" % n, timestamp_ms=10 * n) for n in range(4)))
    assert texts(every_page(console, offset=2, order="oldest")) == ["2", "3"]
    assert texts(every_page(console, offset=1)) == ["1", "0"]
    assert texts(every_page(console, time_ms=15, order="oldest")) == ["2", "3"]
    assert texts(every_page(console, time_ms=10)) == ["1", "0"]
    end = console.get(RECORDS)["end"]
    console.post(RECORDS, value="new")
    assert texts(every_page(console, since=end)) == ["new"]


def test_records_say_how_their_transaction_ended(console, wire):
    wire.create_topic("t")
    producer = WireProducer(wire).start()
    for value, end in [(b"committed", producer.commit), (b"aborted", producer.abort), (b"committed", producer.commit)]:
        producer.write("t", value)
        end()
    producer.write("t", b"open")
    records = list(every_page(console))
    assert [each["transaction"] for each in records] == texts(records) == ["open", "committed", "aborted", "committed"]


def test_a_huge_value_is_cut_between_characters_and_downloads_whole(console, wire):
    value = "€".encode() * 100_000
    wire.create_topic("t")
    wire.produce("t", batch_of(value))
    [record] = every_page(console)
    assert record["value"] == {"size_bytes": 300_000, "text": "€" * 5461, "is_cut": True}
    assert console.send("GET", f"{RECORDS}/0/0/value") == (200, value)


def test_binary_goes_in_and_comes_out_as_hex(console):
    console.post(RECORDS, value=None, key={"hex": "00ff"}, headers=[{"name": "h", "value": "v"}])
    [record] = every_page(console)
    assert (record["key"], record["value"]) == ({"size_bytes": 2, "hex": "00ff"}, None)
    assert record["headers"] == [{"name": "h", "value": {"size_bytes": 1, "text": "v"}}]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"text": "müller"}, [2, 1, 0]),
        ({"text": "MÜLLERS"}, []),
        ({"shown_key": "00 FF"}, [1, 0]),
        ({"shown_key": "41"}, []),
        ({"key": "00 FF"}, [1]),
    ],
)
def test_a_search_matches_what_the_reader_sees(console, wire, query, found):
    values = ["MÜLLER", "Mu\N{COMBINING DIAERESIS}ller", json.dumps("Müller")]
    wire.create_topic("t")
    wire.produce(
        "t", build_batch(Record(key, v.encode()) for key, v in zip([b"\0\xff", b"00 FF", b"A"], values, strict=True))
    )
    assert [each["offset"] for each in console.get(RECORDS, **query)["records"]] == found
