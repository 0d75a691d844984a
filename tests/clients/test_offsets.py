"""Real consumers seek, commit and resume."""

import time

import pytest

from tests.support.clients import Record
from tests.support.waiting import wait_until


def numbered(numbers):
    return [Record(str(number)) for number in numbers]


def offsets(records):
    return [record.offset for record in records]


def test_seeking_to_an_offset_inside_a_batch_starts_there(client, topic):
    client.create_topic(topic)
    client.produce(topic, numbered(range(100)), {"linger.ms": 20})
    consumer = client.consumer(topic)
    consumer.assign([0])

    assert consumer.offset_range(0) == [0, 100]
    for start in (57, 3):
        consumer.seek(0, start)
        assert [(r.offset, r.value) for r in consumer.take(100 - start)] == [(n, str(n)) for n in range(start, 100)]


def test_seeking_past_the_end_falls_back_on_the_reset_policy(client, topic):
    client.create_topic(topic)
    client.produce(topic, numbered(range(5)))
    consumer = client.consumer(topic)
    consumer.assign([0])

    consumer.seek(0, 1000)

    assert offsets(consumer.take(5)) == [0, 1, 2, 3, 4]


def test_seeking_by_time_finds_the_first_record_at_or_after_it(client, topic):
    start_ms = time.time_ns() // 1_000_000 - 60_000
    client.create_topic(topic)
    for codec, delays_ms in ((None, [0, 100, 300]), ("gzip", [200, 400, 500])):
        records = [Record("compressible " * 20, timestamp_ms=start_ms + delay_ms) for delay_ms in delays_ms]
        client.produce(topic, records, {"linger.ms": 20} | ({"compression.type": codec} if codec else {}))
    consumer = client.consumer(topic)
    consumer.assign([0])

    expected = {-1: 0, 100: 1, 101: 2, 200: 2, 301: 4, 500: 5, 501: None}
    assert {delay_ms: consumer.offset_for_time(0, start_ms + delay_ms) for delay_ms in expected} == expected
    consumer.seek(0, consumer.offset_for_time(0, start_ms + 301))
    assert offsets(consumer.take(2)) == [4, 5]


@pytest.mark.parametrize("how", ["automatic", "synchronous", "asynchronous"])
def test_a_group_resumes_after_its_commit(client, topic, group, how):
    client.create_topic(topic)
    producer = client.producer()
    producer.send(topic, numbered(range(10)))
    manual = {"group.id": group, "enable.auto.commit": False}
    automatic = {"group.id": group, "auto.commit.interval.ms": 100}
    # Another consumer does the asking, since a member may answer from its own memory.
    observer = client.consumer(topic, manual)
    assert observer.committed(0) is None

    first = client.consumer(topic, automatic if how == "automatic" else manual)
    first.subscribe()
    assert offsets(first.take(10)) == list(range(10))
    if how == "synchronous":
        first.commit()
        assert observer.committed(0) == 10
    elif how == "asynchronous":
        first.commit_async()
    wait_until(lambda: first.poll() and observer.committed(0) == 10, "the commit")
    first.close()

    producer.send(topic, numbered(range(10, 15)))
    second = client.consumer(topic, manual)
    second.subscribe()
    assert offsets(second.take(5)) == list(range(10, 15))
