"""What a copy holds: records, settings and groups' offsets, and what it refuses."""

import time
from datetime import timedelta

import confluent_kafka

from kbroker.client.admin import configs, groups, share_offsets, topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker_protocol.compression import Compression
from kbroker_protocol.topic_partition import TopicPartition
from tests.support.batches import batch_of
from tests.support.copying import Copier, commit, contents, settings_of, topic_names, values
from tests.support.transactions import WireProducer
from tests.support.wire import Wire

HOUR_MS = 3_600_000
COMPACTED = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01", "segment.ms": "1000"}


def now_ms():
    return time.time_ns() // 1_000_000


def alter(broker, topic, changes):
    with ClusterConnection(broker.bootstrap_servers) as connection:
        configs.alter(connection, topic, changes)


def test_records_keep_all_but_their_offsets(source, target, copy):
    source.create_topic("a", 3, {"segment.ms": 123456})
    source.create_topic("empty", 2)
    source.produce("other", "x")
    source.produce("a", b"\xff\n", "k", headers=[("h", b"1"), ("h", None)], partition=2, timestamp_ms=now_ms() - 5000)
    source.produce("a", None, "k", partition=2)
    source.produce("a", b"", partition=0)
    before = topic_names(source)
    assert copy("a", "empty") == "Copied 3 records of 'a'.\nCopied 0 records of 'empty'.\n"
    assert contents(target, "a") == contents(source, "a")
    assert settings_of(target, "a") == {"segment.ms": "123456"}
    assert topic_names(target) == ["_kbroker_copy", "a", "empty"]
    assert topic_names(source) == before


def test_only_committed_records_are_copied_and_groups_go_on_at_the_same_record(source, target, copy):
    source.create_topic("a")
    with Wire(source.bootstrap_servers) as wire:
        producer = WireProducer(wire).start()
        for value, committed in (b"first", True), (b"aborted", False), (b"second", True):
            producer.write("a", value)
            producer.end(committed)
        producer.write("a", b"open")
        for offset in range(8):
            commit(source, f"at-{offset}", "a", offset)
        assert "An open transaction holds back" in copy("a")
        assert values(target, "a") == [b"first", b"second"]
        assert [target.committed(f"at-{offset}")["a", 0] for offset in range(8)] == [0, 1, 1, 1, 1, 2, 2, 2]
        producer.commit()
    copy("a")
    assert values(target, "a") == [b"first", b"second", b"open"]
    assert [target.committed(f"at-{offset}")["a", 0] for offset in (6, 7)] == [2, 3]


def test_offsets_are_translated_after_the_source_was_compacted_between_runs(source, target, copy):
    source.create_topic("a", 1, COMPACTED)
    for index, key in enumerate("xyxz"):
        source.produce("a", str(index), key)
    copy("a")
    for index, key in enumerate("yvvw", start=4):
        source.produce("a", str(index), key)
    source.advance_time(timedelta(minutes=1))
    source.produce("a", "8", "u")
    source.advance_time(timedelta(minutes=1))
    assert [record.offset for record in source.records("a")] == [2, 3, 4, 6, 7, 8]
    commit(source, "early", "a", 3)
    commit(source, "late", "a", 7)
    copy("a")
    assert values(target, "a") == [b"0", b"1", b"2", b"3", b"4", b"6", b"7", b"8"]
    assert (target.committed("early"), target.committed("late")) == ({("a", 0): 3}, {("a", 0): 6})


def test_the_last_records_are_chosen_once_and_a_second_run_adds_the_new_ones(source, target, copy):
    source.create_topic("a", 2)
    start_ms = now_ms() - 1000
    for index in range(6):
        source.produce("a", str(index), partition=index % 2, timestamp_ms=start_ms + index)
    commit(source, "behind", "a", 0, 2)
    copy("a", "--last", 3)
    assert values(target, "a") == [b"4", b"3", b"5"]
    assert target.committed("behind") == {("a", 0): 0, ("a", 1): 1}
    with ClusterConnection(source.bootstrap_servers) as connection:
        topics.add_partitions(connection, "a", 3)
    for value in "6789":
        source.produce("a", value, partition=2)
    assert "Copied 4 records" in copy("a", "--last", 3)
    assert b"".join(values(target, "a")) == b"4356789"
    assert "was copied with --last 3; ask for that again" in copy.error("a")


def test_since_a_time(source, target, copy):
    for hours in 3, 1, 0:
        source.produce("a", str(hours), timestamp_ms=now_ms() - hours * HOUR_MS)
    copy("a", "--since", "2h")
    assert values(target, "a") == [b"1", b"0"]


def test_groups_can_be_chosen(source, target, copy):
    source.produce("a", "0")
    source.produce("b", "0")
    for group, topic in ("one", "a"), ("one", "b"), ("two", "a"):
        commit(source, group, topic, 1)
    with ClusterConnection(source.bootstrap_servers) as connection:
        share_offsets.alter(connection, "shared", {TopicPartition("a", 0): 1})
    assert "no offsets of group 'two'" in copy.error("b", "--group", "two")
    with ClusterConnection(target.bootstrap_servers) as connection:
        copy("a", "--no-groups")
        assert groups.find_all(connection) == []
        copy("a", "--group", "one", "--group", "shared")
        found = [(group.name, group.protocol, group.offsets) for group in groups.find_all(connection)]
    assert found == [("one", "classic", {("a", 0): 1}), ("shared", "share", {("a", 0): 1})]


def test_a_group_that_has_moved_in_the_target_keeps_its_offsets(source, target, copy):
    for value in "0123":
        source.produce("a", value)
    for offset in 1, 2:
        for group in "moved", "idle":
            commit(source, group, "a", offset)
        printed = copy("a")
        commit(target, "moved", "a", 4)
    assert "Kept the offsets of group 'moved'" in printed
    copy("a")
    assert (target.committed("moved"), target.committed("idle")) == ({("a", 0): 4}, {("a", 0): 2})
    with ClusterConnection(target.bootstrap_servers) as connection:
        groups.delete(connection, "moved")
    copy("a")
    assert target.committed("moved") == {("a", 0): 2}


def test_a_copy_is_not_written_back_to_its_original(source, target, copy):
    source.create_topic("a")
    copy("a")
    target.produce("a", "mine")
    assert "swap --from and --to" in Copier(target.bootstrap_servers, source.bootstrap_servers).error("a")
    assert (topic_names(source), values(source, "a")) == (["a"], [])


def test_a_group_that_runs_in_the_target_is_refused(source, target, copy):
    source.produce("a", "0")
    commit(source, "busy", "a", 1)
    target.create_topic("a")
    with confluent_kafka.Consumer({"bootstrap.servers": target.bootstrap_servers, "group.id": "busy"}) as consumer:
        consumer.subscribe(["a"])
        target.wait_for_group("busy")
        assert "group 'busy' has members in the target" in copy.error("a")
    assert values(target, "a") == []


def test_settings_that_would_restamp_or_refuse_records_are_set_afterwards(source, target, copy):
    source.create_topic("a")
    source.produce("a", "old", timestamp_ms=now_ms() - 5 * HOUR_MS)
    with Wire(source.bootstrap_servers) as wire:
        assert not wire.produce(
            "a", batch_of(bytes(3_000_000), timestamp_ms=now_ms(), compression=Compression.GZIP)
        ).error_code
    strict = {
        "message.timestamp.type": "LogAppendTime",
        "message.timestamp.before.max.ms": "1000",
        "max.message.bytes": "5000",
    }
    alter(source, "a", strict)
    for _ in range(2):
        source.produce("a", "stamped", timestamp_ms=1)
        copy("a")
        assert contents(target, "a") == contents(source, "a")
        assert settings_of(target, "a") == strict


def test_records_past_retention_stay(source, target, copy):
    source.create_topic("a", 1, {"retention.ms": HOUR_MS, "retention.bytes": 100})
    source.produce("a", "x" * 200, timestamp_ms=now_ms() - 5 * HOUR_MS)
    printed = copy("a")
    assert "Set retention.ms=-1 on 'a'" in printed
    assert "Set retention.bytes=-1 on 'a'" in printed
    copy("a")
    target.advance_time(timedelta(hours=1))
    assert values(target, "a") == [b"x" * 200]


def test_settings_from_the_brokers_are_copied_and_those_that_do_not_fit_are_named(kafka_broker_factory, target):
    source = kafka_broker_factory.cluster({"log.cleanup.policy": "compact"})
    settings = {"min.insync.replicas": 2, "local.retention.ms": 1000, "leader.replication.throttled.replicas": "0:1"}
    source.create_topic("a", 3, settings, replication_factor=3)
    for index in range(9):
        source.produce("a", "v", str(index))
    printed = Copier(source.bootstrap_servers, target.bootstrap_servers)("a")
    assert all(f"Left out {name}={value} of 'a'" in printed for name, value in settings.items())
    assert settings_of(target, "a") == {"cleanup.policy": "compact"}
    assert contents(target, "a") == contents(source, "a")
    assert topic_names(source) == ["a"]


def test_a_setting_that_the_target_refuses_is_named_and_the_rest_are_copied(source, target, copy):
    source.create_topic("a", 1, {"min.compaction.lag.ms": 5000, "segment.ms": 9000})
    target.create_topic("a", 1, {"max.compaction.lag.ms": 1000})
    assert "Left out min.compaction.lag.ms=5000 of 'a': the target refuses it" in copy("a")
    assert settings_of(target, "a") == {"max.compaction.lag.ms": "1000", "segment.ms": "9000"}


def test_keyless_records_from_before_compaction_are_counted(source, target, copy):
    source.produce("a", "keyless")
    source.produce("a", "keyed", "k")
    alter(source, "a", {"cleanup.policy": "compact"})
    assert "Left out 1 record of 'a' without a key" in copy("a")
    assert values(target, "a") == [b"keyed"]


def test_a_target_with_other_records_is_refused_before_any_topic_is_written(source, target, copy):
    source.produce("a", "0")
    source.produce("b", "0")
    target.produce("b", "mine")
    assert "topic 'b' holds records that were not copied there" in copy.error("a", "b")
    assert topic_names(target) == ["b"]
    copy("a")
    target.produce("a", "mine")
    assert "topic 'a' holds records that were not copied there" in copy.error("a")


def test_a_topic_that_was_made_again_in_the_source_is_refused(source, target, copy):
    source.produce("a", "old")
    copy("a")
    source.delete_topic("a")
    source.produce("a", "new")
    assert "an earlier topic of that name" in copy.error("a")
    target.delete_topic("a")
    copy("a")
    assert values(target, "a") == [b"new"]


def test_purges_on_either_side(source, target, copy):
    def purge(broker):
        with ClusterConnection(broker.bootstrap_servers) as connection:
            topics.purge(connection, topics.get(connection, "a"))

    source.produce("a", "0")
    copy("a")
    source.produce("a", "1")
    purge(source)
    source.produce("a", "2")
    assert "The source deleted offsets 1 to 1 of 'a', partition 0" in copy("a")
    purge(target)
    commit(source, "g", "a", 2)
    copy("a")
    assert [(record.offset, record.value) for record in target.records("a")] == [(2, b"2")]
    assert target.committed("g") == {("a", 0): 2}


def test_bad_requests_change_nothing(source, target, copy):
    source.create_topic("orders")
    commit(source, "g", "orders", 0)
    target.create_topic("orders", 2)
    for arguments, message in [
        (["order"], "did you mean 'orders'?"),
        (["orders"], "has 2 partitions, and the source's has 1"),
        (["__consumer_offsets"], "is internal"),
        (["orders", "--since", "42"], "--since takes a time ago"),
        (["orders", "--since", "1h", "--last", "1"], "pass only one"),
        (["orders", "--group", "g", "--no-groups"], "pass only one"),
        (["orders", "--to", source.bootstrap_servers], "the same cluster"),
        (["orders", "--to", "127.0.0.1:port"], "--to"),
        (["orders", "--from-user", "ann"], "--from: expected the user as NAME:PASSWORD"),
    ]:
        assert message in copy.error(*arguments)
    assert (topic_names(source), topic_names(target)) == (["__consumer_offsets", "orders"], ["orders"])
