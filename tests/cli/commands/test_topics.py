import pytest


def test_a_created_topic_is_listed_and_described_at_once(kbroker, topic):
    created = kbroker("topics", "create", topic, "-p", 2, "-c", "retention.ms=600000")
    assert created == f"Created topic '{topic}' with 2 partitions.\n"
    kbroker("produce", topic, "-p", 1, input="a\nb\nc\n")

    assert [topic, "2", "3"] in kbroker.rows("topics", "list")
    assert topic in kbroker("topics", "list", "-q").splitlines()
    assert {"name": topic, "partitions": 2, "records": 3, "internal": False} in kbroker.json("topics", "list")
    described = kbroker.json("topics", "describe", topic)
    assert described["config"] == {"retention.ms": "600000"}
    assert [(p["start_offset"], p["end_offset"]) for p in described["offsets"]] == [(0, 0), (0, 3)]
    rows = kbroker.rows("topics", "describe", topic, "--all")
    assert ["retention.ms", "topic", "600000"] in rows
    assert ["cleanup.policy", "broker", "delete"] in rows


def test_internal_topics_are_listed_only_when_asked_for(kbroker, topic, group):
    kbroker("topics", "create", topic)
    kbroker("groups", "reset", group, "-t", topic, "--to", "end")
    assert "__consumer_offsets" not in kbroker("topics", "list")
    assert "__consumer_offsets" in kbroker("topics", "list", "--all")


def test_creating_a_topic_twice_fails_unless_that_is_accepted(kbroker, topic):
    kbroker("topics", "create", topic)
    assert "already exists; pass --if-not-exists" in kbroker.error("topics", "create", f"{topic}-new", topic)
    results = kbroker.json("topics", "create", topic, f"{topic}-new", "-p", 3, "--if-not-exists")
    assert [(result["created"], result["partitions"]) for result in results] == [(False, 1), (True, 3)]


def test_the_brokers_reason_for_a_refusal_is_shown(kbroker, topic):
    assert "Unknown topic config name: retention" in kbroker.error("topics", "create", topic, "-c", "retention=1")
    assert "cannot create topic 'a b'" in kbroker.error("topics", "create", "a b")


@pytest.mark.parametrize(
    "command", ["topics describe", "topics delete", "topics purge", "topics alter -p 2", "consume"]
)
def test_a_misspelt_topic_gets_a_suggestion_and_is_not_created(kbroker, topic, command):
    kbroker("topics", "create", topic)
    error = kbroker.error(*command.split(), topic[1:])
    assert error == f"Error: topic '{topic[1:]}' does not exist; did you mean '{topic}'?"
    assert topic[1:] not in kbroker("topics", "list", "-q").splitlines()


def test_delete_changes_nothing_if_one_name_is_wrong(kbroker, topic):
    kbroker("topics", "create", topic)
    kbroker.error("topics", "delete", topic, "no-such-topic")
    assert kbroker("topics", "delete", topic, "no-such-topic", "--if-exists") == f"Deleted topic '{topic}'.\n"
    assert topic not in kbroker("topics", "list")


def test_alter_adds_partitions_and_sets_and_unsets_settings(kbroker, topic):
    kbroker("topics", "create", topic, "-p", 2, "-c", "retention.ms=600000", "-c", "segment.ms=700000")
    altered = kbroker.json("topics", "alter", topic, "-p", 3, "-c", "retention.bytes=9999", "--unset", "retention.ms")
    assert (altered["partitions"], altered["config"]) == (3, {"retention.bytes": "9999", "segment.ms": "700000"})
    assert "can only be added" in kbroker.error("topics", "alter", topic, "-p", 2)
    assert "did you mean 'segment.ms'?" in kbroker.error("topics", "alter", topic, "--unset", "segmnt.ms")
    assert "nothing to change" in kbroker.error("topics", "alter", topic)


def test_altering_to_what_is_already_so_succeeds(kbroker, topic):
    same = ["-p", 2, "-c", "min.cleanable.dirty.ratio=1", "-c", "cleanup.policy=compact, delete"]
    kbroker("topics", "create", topic, *same)
    assert kbroker.json("topics", "alter", topic, *same, "--unset", "retention.ms")["partitions"] == 2


def test_purge_empties_a_topic_whose_offsets_then_go_on(kbroker, topic):
    kbroker("produce", topic, input="a\nb\n")
    assert kbroker("topics", "purge", topic) == f"Purged 2 records from '{topic}'.\n"
    kbroker("produce", topic, input="c\n")
    assert [(record["offset"], record["value"]) for record in kbroker.records(topic)] == [(2, "c")]


def test_purging_a_compacted_topic_names_the_way_out(kbroker, topic):
    kbroker("topics", "create", topic, "-c", "cleanup.policy=compact")
    kbroker("produce", topic, "-k", "key", input="a\n")
    assert "set it to compact,delete" in kbroker.error("topics", "purge", topic)


def test_create_changes_nothing_if_one_name_is_wrong(kbroker, topic):
    assert "cannot create topic 'a b'" in kbroker.error("topics", "create", topic, "a b")
    assert topic not in kbroker("topics", "list", "--quiet").split()


def test_one_broker_is_described_without_leaders_and_replicas(kbroker, topic):
    kbroker("topics", "create", topic, "--replication-factor", 1)
    assert kbroker.json("topics", "describe", topic)["offsets"] == [
        {"partition": 0, "start_offset": 0, "end_offset": 0}
    ]
    assert "from 1 to 2^15-1" in kbroker.error("topics", "create", topic, "--replication-factor", 40_000)
