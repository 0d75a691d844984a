"""Transactions of one 100-byte record, one after another on one connection, in each of the two flows.

Each request waits for the one before it, as a producer's do. A broker that is still completing the last transaction is
asked again at once, without the 20 ms or more that a client would back off. Kafka's own back-off under version 2 is
left as it comes. The clock includes encoding and decoding, which is the same work for both brokers.
"""

import time
from functools import partial

from kbroker_protocol.errors import ErrorCode
from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import AtLeast, Row
from tests.support.transactions import WireProducer, last_stable_offset
from tests.support.waiting import wait_until

VALUE = bytes(100)


def commits_per_second(contender: Contender, duration_s: float, *, version_2: bool) -> float:
    with contender.fresh_topic() as (wire, topic):
        producer = WireProducer(wire, version_2=version_2).start()
        commits = 0
        started = time.perf_counter()
        while (elapsed_s := time.perf_counter() - started) < duration_s:
            commit_one_record(producer, topic)
            commits += 1
        wait_until(lambda: last_stable_offset(wire, topic) == 2 * commits, "a record and a marker for each commit")
    return commits / elapsed_s


def commit_one_record(producer: WireProducer, topic: str) -> None:
    if not producer.version_2:
        while (code := producer.add(topic, 0)[0]) == ErrorCode.CONCURRENT_TRANSACTIONS:
            pass
        assert code == ErrorCode.NONE, code
    while (code := producer.produce(topic, VALUE)) == ErrorCode.CONCURRENT_TRANSACTIONS:
        pass
    assert (code, producer.commit()) == (ErrorCode.NONE, ErrorCode.NONE)


ROWS = [
    Row(
        name="transactions",
        title="Transactions of one record, older flow",
        unit="commits/s",
        measure=partial(commits_per_second, version_2=False),
        target=AtLeast(2),
        against_earlier=AtLeast(0.97),
        measurement_s=0.5,
        usual_s=20,
    ),
    Row(
        name="transactions-v2",
        title="Transactions of one record, transaction version 2",
        unit="commits/s",
        measure=partial(commits_per_second, version_2=True),
        target=AtLeast(2),
        against_earlier=AtLeast(0.97),
        measurement_s=0.5,
        usual_s=20,
    ),
]
