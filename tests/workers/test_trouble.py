"""What needs a broker of the test's own: faults, restarts, forced rebalances and compaction."""

import threading
import time
from datetime import timedelta

import kafka
import pytest

from tests.support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.kafka_config({"group.min.session.timeout.ms": 100})
# kafka-python 2 forgets its member id after some errors, and the group then waits a session for that member.
SHORT_SESSION = {"session_timeout_ms": 1500}


@pytest.mark.kafka_chaos(runs=2)
@pytest.mark.parametrize("ordering", ["partition", "key"])
def test_under_chaos_every_record_is_handled_in_order(kafka_broker, own_scene, ordering):
    scene = own_scene
    kafka_broker.create_topic(scene.topic, partitions=3)
    for number in range(150):
        record = kafka_broker.produce(scene.topic, "job", key=f"k{number % 7}", partition=number % 3)
        scene.written.append((record.partition, record.key, record.offset))
    options = {"ordering": ordering, "max_in_flight": 20, **SHORT_SESSION}
    for _ in range(2):
        scene.start(lambda record: time.sleep(record.offset % 3 / 200), **options)
    kafka_broker.wait_until_caught_up(scene.group, timeout=PATIENCE_S)
    scene.assert_all_handled_in_order(ordering)


@pytest.mark.kafka_config({"auto.create.topics.enable": False})
def test_a_join_that_outlasts_a_poll_still_takes_effect(kafka_broker, own_scene):
    """The leader joins again when it learns of its topic's partitions, and that join is the one at risk."""
    own_scene.start(metadata_max_age_ms=100)
    kafka_broker.wait_for_group(own_scene.group)
    with kafka_broker.faults.delay("SyncGroup", timedelta(milliseconds=130)):
        own_scene.create(records=3)
        own_scene.wait_for_commits()


def test_a_handler_that_overruns_a_rebalance_is_not_overtaken_in_its_own_process(kafka_broker, own_scene):
    scene = own_scene
    scene.create()
    scene.write(0, [b"stuck", b"stuck", b"free"])
    gate, tries = scene.gate(), []

    def handle(record):
        tries.append(record.offset)
        if record.offset == 0:
            gate.wait(PATIENCE_S)

    scene.start(handle, ordering="key", drain_timeout_ms=10)
    wait_until(lambda: sorted(tries) == [0, 2], "both keys to start")
    kafka_broker.rebalance(scene.group)
    wait_until(lambda: tries.count(2) >= 2, "the partition to come back")
    assert [offset for offset in tries if offset != 2] == [0]
    gate.set()
    scene.wait_for_commits()
    assert [offset for offset in tries if offset != 2] == [0, 0, 1]


def test_a_member_that_lost_its_generation_joins_again_and_loses_nothing(kafka_broker, own_scene):
    scene = own_scene
    scene.create(records=5)
    started, gate = threading.Event(), scene.gate()
    scene.start(lambda _: (started.set(), gate.wait(PATIENCE_S)), drain_timeout_ms=10, **SHORT_SESSION)
    assert started.wait(PATIENCE_S)
    fault = kafka_broker.faults.error("Heartbeat", "ILLEGAL_GENERATION")
    wait_until(lambda: fault.fired, "the heartbeat")
    gate.set()
    scene.wait_for_commits()
    scene.assert_all_handled_in_order("partition")


def test_it_carries_on_after_the_broker_crashes(kafka_broker, own_scene):
    scene = own_scene
    scene.create(records=30)
    scene.start(lambda _: time.sleep(0.005), max_in_flight=5)
    wait_until(lambda: scene.handled, "the first record")
    kafka_broker.crash()
    kafka_broker.start()
    kafka_broker.wait_until_caught_up(scene.group, timeout=PATIENCE_S)
    scene.assert_all_handled_in_order("partition")


@pytest.mark.full
def test_a_stop_ends_the_run_while_the_broker_is_down(kafka_broker, own_scene):
    scene = own_scene
    scene.create(records=2)
    started, gate = threading.Event(), scene.gate()
    member = scene.start(lambda _: (started.set(), gate.wait(PATIENCE_S)), max_poll_interval_ms=4000)
    assert started.wait(PATIENCE_S)
    kafka_broker.crash()
    member.consumer.stop()
    gate.set()
    if kafka.__version__.startswith("2.0."):  # it waits for the broker, as the manual says
        kafka_broker.start()
    member.stop()
    assert scene.handled == scene.written[:1]


def test_a_commit_that_can_never_succeed_ends_the_run(kafka_broker, own_scene):
    own_scene.create(records=1)
    with (
        kafka_broker.faults.error("OffsetCommit", "GROUP_AUTHORIZATION_FAILED"),
        pytest.raises(Exception, match="GroupAuthorizationFailed"),
    ):
        own_scene.consumer().run()


def test_without_a_reset_policy_records_lost_to_retention_end_the_run(kafka_broker, own_scene):
    scene = own_scene
    scene.create(records=1, configs={"retention.ms": 3_600_000})
    member = scene.start()
    scene.wait_for_commits()
    member.stop()
    scene.write(0, [b"never read"])
    kafka_broker.advance_time(timedelta(hours=2))
    with pytest.raises(kafka.errors.OffsetOutOfRangeError):
        scene.consumer(auto_offset_reset="none").run()


def test_compaction_gaps_do_not_hold_back_the_commit(kafka_broker, own_scene):
    scene = own_scene
    scene.create(configs={"cleanup.policy": "compact", "segment.ms": 1000, "min.cleanable.dirty.ratio": 0})
    for key in "abbbcb":
        kafka_broker.produce(scene.topic, "job", key=key)
    kafka_broker.advance_time(timedelta(hours=1))
    kafka_broker.produce(scene.topic, "job", key="d")
    kafka_broker.advance_time(timedelta(hours=1))
    scene.start()
    scene.wait_for_commits({0: 7})
    assert [offset for _, _, offset in scene.handled] == [0, 4, 5, 6]
