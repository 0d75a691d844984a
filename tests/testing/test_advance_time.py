from datetime import timedelta

import pytest
from confluent_kafka import KafkaException
from hypothesis import given
from hypothesis import strategies as st

from kbroker.clock import Clock, Jump
from tests.support.strategies import numbers
from tests.support.waiting import PATIENCE_S

DAY = timedelta(days=1)


def values(broker, topic="orders"):
    return [record.value for record in broker.records(topic)]


def test_a_jump_ages_only_the_records_that_exist(kafka_broker):
    kafka_broker.produce("orders", b"old")
    kafka_broker.advance_time(4 * DAY)
    kafka_broker.produce("orders", b"new")
    assert values(kafka_broker) == [b"old", b"new"]
    kafka_broker.advance_time(4 * DAY)
    assert values(kafka_broker) == [b"new"]


def test_jumps_outlast_a_restart_and_a_snapshot(kafka_broker, kafka_broker_factory, commit):
    kafka_broker.create_topic("orders")
    kafka_broker.produce("orders", b"old")
    commit("early", "orders", 1)
    kafka_broker.advance_time(3 * DAY)
    kafka_broker.crash()
    kafka_broker.start()
    kafka_broker.advance_time(3 * DAY)
    kafka_broker.produce("orders", b"new")
    commit("late", "orders", 1)
    copy = kafka_broker_factory(snapshot=kafka_broker.snapshot())
    assert (values(copy), copy.committed("early")) == ([b"old", b"new"], {("orders", 0): 1})
    copy.advance_time(2 * DAY)
    assert (values(copy), copy.committed("early"), copy.committed("late")) == ([b"new"], {}, {("orders", 0): 1})


def test_one_jump_compacts_and_a_later_one_drops_the_tombstones(kafka_broker):
    kafka_broker.create_topic("orders", config={"cleanup.policy": "compact"})
    for key, value in [("a", "1"), ("b", "1"), ("a", "2"), ("b", None)]:
        kafka_broker.produce("orders", value, key=key)
    kafka_broker.advance_time(timedelta(seconds=1))
    assert values(kafka_broker) == [b"2", None]
    kafka_broker.advance_time(2 * DAY)
    assert values(kafka_broker) == [b"2"]


def test_a_jump_times_out_an_open_transaction_and_not_the_next(kafka_broker, transactional):
    kafka_broker.create_topic("orders")
    kafka_broker.advance_time(DAY)
    transactional.begin_transaction()
    transactional.produce("orders", b"doomed")
    transactional.flush(PATIENCE_S)
    kafka_broker.produce("orders", b"behind it")
    kafka_broker.advance_time(timedelta(0))
    assert values(kafka_broker) == []
    kafka_broker.advance_time(timedelta(minutes=2))
    assert values(kafka_broker) == [b"behind it"]
    with pytest.raises(KafkaException):
        transactional.commit_transaction(PATIENCE_S)


def test_live_members_stay_and_keep_their_offsets(kafka_broker, consume):
    kafka_broker.produce("orders", b"a")
    consume("orders")
    kafka_broker.wait_until_caught_up("billing")
    kafka_broker.advance_time(365 * DAY)
    kafka_broker.wait_for_group("billing", members=1, timeout=0)
    assert kafka_broker.committed("billing") == {("orders", 0): 1}


class StoppedClock(Clock):
    def wall_ms(self):
        return 100


@given(st.lists(st.builds(Jump, numbers(0, 99), numbers(0, 50))), numbers(0, 300))
def test_the_cutoff_is_the_latest_stamp_of_that_age(jumps, age_ms):
    clock = StoppedClock()
    clock.jumps = tuple(sorted(jumps))
    cutoff_ms = clock.cutoff_ms(age_ms)
    assert clock.age_ms(cutoff_ms) >= age_ms > clock.age_ms(cutoff_ms + 1)
