import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from kbroker.config import BrokerConfig, ConfigError, TopicConfig
from kbroker.config.broker import BROKER_SETTINGS
from kbroker.config.entry import as_text
from kbroker.config.topic import TOPIC_SETTINGS
from kbroker_storage.log_config import LogConfig
from tests.support.waiting import wait_until

DEFAULTS = BrokerConfig()

ACCEPTED = [
    {"cleanup.policy": ""},
    {"cleanup.policy": " compact , delete"},
    {"cleanup.policy": "compact,compact"},
    {"preallocate": " TRUE "},
    {"retention.ms": " +5 "},
    {"retention.bytes": "-7"},
    {"internal.segment.bytes": "100"},
    {"min.cleanable.dirty.ratio": "1e-1"},
    {"min.insync.replicas": "3"},
    {"local.retention.ms": "100", "retention.ms": "5"},
    {"leader.replication.throttled.replicas": "*"},
    {"leader.replication.throttled.replicas": "0:1, 1:1,,2:1"},
]
REFUSED = [
    ({"retention.m": "1"}, "Unknown topic config name: retention.m; did you mean retention.ms?"),
    ({"message.format.version": "3.0"}, "Unknown topic config name: message.format.version"),
    ({"cleanup.policy": "compact,"}, "each item compact or delete"),
    ({"cleanup.policy": "Compact"}, "each item compact or delete"),
    ({"retention.ms": ""}, "Invalid value '' for configuration retention.ms: expected a whole number from -1"),
    ({"segment.bytes": "100"}, "from 1048576"),
    ({"compression.type": "none"}, "producer, uncompressed, gzip, snappy, lz4 or zstd"),
    ({"compression.gzip.level": "0"}, "from -1 to 9, other than 0"),
    ({"leader.replication.throttled.replicas": "*,0:1"}, "partition:broker"),
    ({"min.compaction.lag.ms": "10", "max.compaction.lag.ms": "5"}, "(10) must not exceed max.compaction.lag.ms (5)"),
    ({"remote.storage.enable": "true"}, "no tiered storage"),
]


def is_accepted(overrides):
    try:
        TopicConfig(DEFAULTS, overrides)
    except ConfigError:
        return False
    return True


def test_a_topic_takes_from_the_broker_what_it_does_not_override():
    broker = BrokerConfig.from_mapping(
        {"log.roll.hours": 1, "log.segment.bytes": 100, "log.flush.interval.ms": 7, "message.max.decompressed.bytes": 9}
    )
    overrides = {"cleanup.policy": "delete,compact", "message.timestamp.type": "LogAppendTime", "flush.messages": "1"}
    topic = TopicConfig(broker, overrides)
    assert (topic.flush_messages, topic.flush_ms, topic.overrides) == (1, 7, overrides)
    assert topic.log_config() == LogConfig(
        segment_bytes=100,
        segment_ms=3_600_000,
        segment_jitter_ms=0,
        segment_index_bytes=10_485_760,
        index_interval_bytes=4096,
        max_message_bytes=1_048_588,
        max_decompressed_bytes=9,
        compact=True,
        log_append_time=True,
        timestamp_before_max_ms=2**63 - 1,
        timestamp_after_max_ms=3_600_000,
    )
    assert TopicConfig(broker, {}).flush_messages == 2**63 - 1


def test_one_topic_can_have_tiny_segments():
    assert TopicConfig(DEFAULTS, {"internal.segment.bytes": "100"}).log_config().segment_bytes == 100


@pytest.mark.parametrize("overrides", ACCEPTED, ids=str)
def test_what_kafka_accepts_is_accepted(overrides):
    assert is_accepted(overrides)


@pytest.mark.parametrize(("overrides", "message"), [*REFUSED, ({"retention.ms": None}, "is null")], ids=str)
def test_what_kafka_refuses_is_refused_with_the_cause(overrides, message):
    with pytest.raises(ConfigError) as caught:
        TopicConfig(DEFAULTS, overrides)
    assert message in str(caught.value)


@pytest.mark.parametrize("name", ["x" * 32_000, "retention.ms", "leader.replication.throttled.replicas"], ids=len)
def test_a_refusal_stays_short_however_long_the_input(name):
    with pytest.raises(ConfigError) as caught:
        TopicConfig(DEFAULTS, {name: "1:1" + ",  " * 10_000 + "x"})
    assert len(str(caught.value)) < 500


@pytest.fixture
def kafka_admin(apache_kafka):
    return AdminClient({"bootstrap.servers": apache_kafka.address})


@pytest.mark.full
def test_kafka_accepts_and_refuses_the_same_values(kafka_admin, topic):
    probes = ["-3", "-2", "-1", "0", "1", "3", "4", "10", "18", "23", "1048576", str(2**31), str(2**63), "0.5", "true"]
    public_names = [name for name in TOPIC_SETTINGS if not name.startswith("internal.")]
    cases = ACCEPTED + [overrides for overrides, _ in REFUSED]
    cases += [{name: probe} for name in public_names for probe in probes]
    topics = [NewTopic(f"{topic}-{number}", 1, 1, config=case) for number, case in enumerate(cases)]
    results = kafka_admin.create_topics(topics, validate_only=True)
    verdicts = [(case, results[new.topic].exception() is None) for case, new in zip(cases, topics, strict=True)]
    assert [(case, verdict) for case, verdict in verdicts if is_accepted(case) != verdict] == []


@pytest.mark.full
def test_kafka_has_the_same_topic_settings_and_defaults(kafka_admin, topic):
    kafka_admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    resource = ConfigResource("topic", topic)

    def described():
        future = kafka_admin.describe_configs([resource])[resource]
        return None if future.exception() else future.result()

    theirs = {name: entry.value for name, entry in wait_until(described, "the new topic's settings").items()}
    config = TopicConfig(DEFAULTS, {})
    ours = {name: as_text(getattr(config, row.attribute)) for name, row in TOPIC_SETTINGS.items()}
    del ours["internal.segment.bytes"]
    assert ours == theirs


@pytest.mark.full
def test_every_broker_setting_of_kafka_is_known_and_the_rest_are_marked_as_ours(kafka_admin):
    [node_id] = kafka_admin.list_topics().brokers
    resource = ConfigResource("broker", str(node_id))
    theirs = kafka_admin.describe_configs([resource])[resource].result()
    assert BrokerConfig.from_mapping(dict.fromkeys(theirs.keys() - BROKER_SETTINGS.keys(), "")).warnings() == []
    unmarked = {name for name, row in BROKER_SETTINGS.items() if "kbroker only" not in row.help}
    from_kafka_3 = {"zookeeper.connect", "zookeeper.session.timeout.ms", "reserved.broker.max.id"}
    hidden_by_kafka = {"producer.id.expiration.check.interval.ms", "group.consumer.regex.refresh.interval.ms"}
    hidden_by_kafka |= {"group.streams.task.offset.interval.ms", "group.streams.acceptable.recovery.lag"}
    read_by_kafkas_authorizer = {"super.users", "allow.everyone.if.no.acl.found"}
    assert unmarked - theirs.keys() == from_kafka_3 | hidden_by_kafka | read_by_kafkas_authorizer
