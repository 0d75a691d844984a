"""The same admin requests, valid and not, go to kbroker and to Apache Kafka, and the replies must be the same.

Left out of the comparison: the wording of messages, ids and addresses, and the order of what Kafka keeps in hash maps.
"""

import msgspec
import pytest

from kbroker_protocol.messages import alter_partition_reassignments as reassignments
from kbroker_protocol.messages import describe_topic_partitions as paging
from kbroker_protocol.messages.create_acls import AclCreation, CreateAclsRequest
from kbroker_protocol.messages.create_topics import (
    CreatableReplicaAssignment,
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from kbroker_protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from kbroker_protocol.messages.describe_acls import DescribeAclsRequest
from kbroker_protocol.messages.describe_cluster import DescribeClusterRequest
from kbroker_protocol.messages.describe_quorum import DescribeQuorumRequest, RequestPartitionData, RequestTopicData
from kbroker_protocol.messages.elect_leaders import ElectLeadersRequest, TopicPartitions
from kbroker_protocol.messages.list_config_resources import ListConfigResourcesRequest
from kbroker_protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from tests.support.admin_requests import (
    APPEND,
    BROKER,
    BROKER_LOGGER,
    CLIENT_METRICS,
    DELETE,
    GROUP,
    SET,
    SUBTRACT,
    TOPIC,
    describe,
    edit,
    find_quotas,
    grow,
    replace,
    set_quotas,
)
from tests.support.waiting import wait_until
from tests.support.wire import Wire

pytestmark = [pytest.mark.full, pytest.mark.timeout(300)]

OWN_TO_EACH = {"error_message", "topic_id", "cluster_id", "port"}
UNORDERED = {"configs", "entries", "entity", "values"}


def comparable(value, field=None):
    if isinstance(value, msgspec.Struct):
        return {k: comparable(v, k) for k, v in msgspec.structs.asdict(value).items() if k not in OWN_TO_EACH}
    if not isinstance(value, list):
        return value
    items = list(map(comparable, value))
    return sorted(items, key=repr) if field in UNORDERED else items


@pytest.fixture
def settings():
    return {"replication.enforced": True}


@pytest.fixture
def compare(wire, apache_kafka):
    def ask_both(*requests):
        for request in requests:
            assert comparable(wire.call(request)) == comparable(kafka.call(request)), request
            let_kafka_catch_up()

    def let_kafka_catch_up():
        """Kafka acknowledges a change before it shows. Changes show in order, so a later one marks the place."""
        nonlocal marker
        marker += 1
        kafka.call(set_quotas({"ip": "127.0.0.2"}, {"connection_creation_rate": marker}))
        shown = find_quotas(("ip", 0, "127.0.0.2"))
        wait_until(lambda: [e.values[0].value for e in kafka.call(shown).entries] == [marker], "the marker")

    marker = 1000
    with Wire(apache_kafka.address) as kafka:
        yield ask_both


def create(name, partitions=1, configs=None, assignments=()):
    configs = [CreatableTopicConfig(*each) for each in (configs or {}).items()]
    replicas = [CreatableReplicaAssignment(*each) for each in enumerate(assignments)]
    return CreateTopicsRequest([CreatableTopic(name, partitions, -1, replicas, configs)])


def twice(request, field):
    return msgspec.structs.replace(request, **{field: getattr(request, field) * 2})


def page(names, limit=2000, cursor=None):
    topics = [paging.TopicRequest(name) for name in names]
    return paging.DescribeTopicPartitionsRequest(topics, limit, cursor and paging.Cursor(*cursor))


def test_partitions_are_added_and_paged_through_as_in_kafka(compare, topic):
    a, b, missing = f"{topic}-a", f"{topic}-b", f"{topic}-missing"
    compare(create(a, 2), create(b, 3, {"retention.ms": " 0100"}))
    compare(*(create(missing, -1, assignments=bad) for bad in ([[2]], [[]], [[1, 1]], [[1], [1, 2]], [[-1]])))
    compare(*(grow(a, count) for count in (-1, 1, 2, 20_000)), grow(missing, 2), grow("a/b", 2))
    compare(*(grow(a, 3, bad) for bad in ([], [[1], [1]], [[2]], [[]], [[1, 1]])), twice(grow(a, 3), "topics"))
    compare(grow(a, 9, validate_only=True), grow(a, 3), grow(a, 4, [[1]]))
    compare(*(page([b, missing, a, a, "a/b"], limit) for limit in (-1, 0, 3, 4, 5, 7, 8)))
    compare(*(page([a, b], 3, cursor) for cursor in [(a, 1), (a, 3), (a, 9), (b, 0), (a, -1), (missing, 0)]))


def test_topic_settings_are_altered_and_described_as_in_kafka(compare, topic):
    show = describe(TOPIC, topic)
    compare(create(topic, 1, {"retention.ms": "5"}), show, describe(TOPIC, topic, "flush.ms", "nonsense"))
    compare(*(describe(TOPIC, name) for name in ("missing", "a/b", "")), twice(show, "resources"), describe(99, "x"))
    for change in [
        ("cleanup.policy", APPEND, "compact"),
        ("cleanup.policy", APPEND, "compact,delete"),
        ("cleanup.policy", SUBTRACT, "delete"),
        ("cleanup.policy", APPEND, "shred"),
        ("cleanup.policy", SUBTRACT, "compact"),
        ("leader.replication.throttled.replicas", APPEND, "0:1,1:1"),
        ("min.cleanable.dirty.ratio", SET, "1"),
        ("preallocate", SET, "TRUE"),
        ("retention.ms", DELETE, None),
        ("retention.ms", APPEND, "1"),
        ("retention.ms", SET, None),
        ("retention.ms", SET, "soon"),
        ("segment.bytes", SET, "100"),
        ("remote.storage.enable", SET, "true"),
        ("nonsense", SET, "1"),
        ("nonsense", DELETE, None),
        ("nonsense", APPEND, "1"),
    ]:
        compare(edit(TOPIC, topic, change), show)
    good = ("segment.ms", SET, "1000")
    compare(edit(TOPIC, topic, good, good), twice(edit(TOPIC, topic, good), "resources"), edit(99, "x", good))
    compare(edit(TOPIC, topic, good, ("flush.ms", SET, "x")), edit(TOPIC, topic, good, validate_only=True), show)
    compare(*(edit(TOPIC, name, good) for name in ("missing", "a/b", "")), edit(TOPIC, "missing", ("x", SET, "1")))
    for values in [{"flush.ms": None}, {"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"}, {"flush.ms": "7"}]:
        compare(replace(TOPIC, topic, values), show)


def test_broker_settings_are_altered_and_inherited_as_in_kafka(compare, topic):
    # The Kafka is shared with other tests, so these change only what makes no difference to them, and change it back.
    names = ["log.roll.jitter.ms", "log.roll.jitter.hours", "log.index.interval.bytes", "plug.in"]
    show = [describe(BROKER, "1", *names), describe(BROKER, ""), describe(TOPIC, topic)]
    compare(create(topic), *show, describe(BROKER, "1", "num.partitions", "log.retention.ms", "message.max.bytes"))
    compare(*(describe(kind, name) for kind in (BROKER, BROKER_LOGGER) for name in ("2", "x")))
    compare(describe(BROKER_LOGGER, ""), describe(GROUP, ""), describe(CLIENT_METRICS, ""))
    changes = [("", "log.roll.jitter.ms", "1"), ("1", "log.roll.jitter.ms", "2"), ("1", "plug.in", "secret")]
    for scope, name, value in [*changes, ("", "log.index.interval.bytes", "4000")]:
        compare(edit(BROKER, scope, (name, SET, value)), *show)
    compare(edit(BROKER, "", ("log.cleaner.threads", SET, "1")), describe(BROKER, ""))
    for bad in [
        ("log.roll.ms", SET, "x"),
        ("log.roll.ms", APPEND, "1"),
        ("log.roll.hours", SET, "1"),
        ("log.dirs", SET, "elsewhere"),
        ("log.cleaner.threads", SET, "x"),
        ("queued.max.requests", SET, "9"),
        ("message.max.bytes", SET, "-1"),
    ]:
        compare(edit(BROKER, "1", bad), edit(BROKER, "", bad))
    compare(
        edit(BROKER, "2"), edit(BROKER, "x"), edit(GROUP, "g", ("nonsense", SET, "1")), replace(BROKER, "1", {}), *show
    )
    compare(edit(BROKER, "", *((name, DELETE, None) for name in [*names, "log.cleaner.threads"])), *show)


def test_settings_that_have_no_effect_here_are_accepted_and_described_as_in_kafka(compare):
    relogin = "sasl.kerberos.min.time.before.relogin"
    values = {relogin: "58000", "sasl.login.refresh.buffer.seconds": "200", "cordoned.log.dirs": ""}
    prefixed = {f"listener.name.plaintext.{name}": "58000" for name in (relogin, "max.connections")}
    compare(describe(BROKER, "1", *values, "num.io.threads", "metric.reporters", "advertised.listeners"))
    for name, value in (values | prefixed).items():
        compare(*(edit(BROKER, scope, (name, SET, value), validate_only=True) for scope in ("", "1")))
    compare(
        edit(BROKER, "1", (relogin, SET, "x")), edit(BROKER, "1", ("sasl.login.refresh.buffer.seconds", SET, "40000"))
    )
    for change in [(relogin, SET, "58000"), (relogin, DELETE, None)]:
        compare(edit(BROKER, "1", change), describe(BROKER, "1", relogin))


def test_the_cluster_of_one_answers_as_one_node_of_kafka(compare, topic):
    compare(create(topic), *(DescribeClusterRequest(True, endpoint) for endpoint in range(4)), DescribeClusterRequest())
    places = [TopicPartitions(topic, [0, 1]), TopicPartitions("missing", [0])]
    compare(*(ElectLeadersRequest(kind, places) for kind in range(3)), ElectLeadersRequest(0, []))
    for name, index, replicas in [(topic, 1, [1]), ("missing", 0, [1]), *((topic, 0, r) for r in ([1], [2], [], None))]:
        wanted = reassignments.ReassignableTopic(name, [reassignments.ReassignablePartition(index, replicas)])
        compare(reassignments.AlterPartitionReassignmentsRequest(30_000, False, [wanted]))
    compare(ListPartitionReassignmentsRequest(), *(ListConfigResourcesRequest([kind]) for kind in (4, 8, 16, 99)))
    for name, index in [(topic, 0), ("__cluster_metadata", 1)]:
        compare(DescribeQuorumRequest([RequestTopicData(name, [RequestPartitionData(index)])]))
    compare(DescribeQuorumRequest([]), DescribeAclsRequest(1, None, 1, None, None, 1, 1))
    compare(CreateAclsRequest([AclCreation(2, topic, 3, "User:a", "*", 3, 3)] * 2))
    compare(DeleteAclsRequest([DeleteAclsFilter(1, None, 1, None, None, 1, 1)] * 2))


def test_quotas_are_stored_and_found_as_in_kafka(compare, group):
    user, rate = {"user": group}, {"producer_byte_rate": 1e9}
    entities = [user, user | {"client-id": "c"}, user | {"client-id": None}]
    compare(*(set_quotas(entity, rate) for entity in entities), set_quotas(user, {"request_percentage": 99.5}))
    bad_entities = [{}, {"user": ""}, {"team": "a"}, user | {"ip": "127.0.0.3"}, {"ip": "127.0.0.3"}]
    compare(*(set_quotas(entity, rate) for entity in bad_entities), twice(set_quotas(user, rate), "entries"))
    compare(*(set_quotas(user, {"consumer_byte_rate": value}) for value in (0, -1, 1.5, 1e30)))
    compare(set_quotas(user, {"x": 1}), set_quotas(user, {"x": None}))
    compare(set_quotas(user, {"consumer_byte_rate": 5}, validate_only=True))
    mine = ("user", 0, group)
    compare(find_quotas(mine), find_quotas(mine, strict=True), find_quotas(mine, mine), find_quotas(strict=True))
    compare(*(find_quotas(mine, ("client-id", match, name)) for match in range(4) for name in ("c", None)))
    compare(*(find_quotas(mine, (entity_type, 2, None)) for entity_type in ("ip", "team", "")))
    compare(*(set_quotas(entity, {"producer_byte_rate": None}) for entity in entities), find_quotas(mine))


def test_a_groups_internal_settings_are_accepted_and_listed_only_once_set_as_in_kafka(compare, topic):
    values = {f"{kind}.assignor.offload.enable": ["maybe", "false"] for kind in ("consumer", "share", "streams")}
    values["streams.num.warmup.replicas"] = ["-1", "21", "20"]
    values["streams.acceptable.recovery.lag"] = ["5"]
    values["streams.task.offset.interval.ms"] = ["15000"]
    values["streams.rack.aware.assignment.tags"] = ["zone,zone", "zone,rack"]
    show = msgspec.structs.replace(describe(GROUP, topic, *values, "streams.assignor.name"), include_synonyms=False)
    compare(show, *(edit(GROUP, topic, (name, SET, value)) for name in values for value in values[name]), show)
    compare(replace(GROUP, topic, {}), show)


def test_a_brokers_internal_settings_and_its_lists_can_be_edited_as_in_kafka(compare):
    edits = [(f"group.{kind}.assignor.offload.enable", SET, "false") for kind in ("consumer", "share", "streams")]
    edits += [("sasl.kerberos.principal.to.local.rules", operation, "DEFAULT") for operation in (APPEND, SUBTRACT)]
    compare(*(edit(BROKER, "1", each, validate_only=True) for each in edits))
