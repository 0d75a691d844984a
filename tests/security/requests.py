"""A request to every API, and how it is refused to a user with no rights. An API with no row fails the tests."""

from typing import NamedTuple

from kbroker.api.dispatch.catalog import all_handlers
from kbroker_protocol.codec.layout import layout_of
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from tests.support.batches import batch_of

TOPIC = ErrorCode.TOPIC_AUTHORIZATION_FAILED
GROUP = ErrorCode.GROUP_AUTHORIZATION_FAILED
CLUSTER = ErrorCode.CLUSTER_AUTHORIZATION_FAILED
TRANSACTION = ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
NOTHING_SHOWN = None
"""It is answered, with nothing that the user may not see."""

LOGIN_APIS = {ApiKey.SASL_HANDSHAKE, ApiKey.SASL_AUTHENTICATE}
"""Every user in these tests has sent them, with no rights, to log in."""


class Row(NamedTuple):
    request: object
    refusal: ErrorCode | None
    since: int

    def versions(self, *wires):
        """Those that all of these brokers serve."""
        served = [set(wire.versions[self.request.API_KEY]) for wire in wires]
        return sorted(version for version in set.intersection(*served) if version >= self.since)


def row(api_key, refusal, since=0, **fields):
    request_type = all_handlers()[api_key].request_type
    return Row(_build(layout_of(request_type, request_type.VERSIONS[-1]), fields), refusal, since)


def _build(shape, value):
    if isinstance(value, list):
        return [_build(shape.parts[0], each) for each in value]
    if isinstance(value, dict):
        shapes = {field.name: field.shape for field in shape.fields}
        return shape.struct(**{name: _build(shapes[name], each) for name, each in value.items()})
    return value


def rows(name, topic_id):
    """`name` is that of a topic, a group and a transactional id. Whatever else is named begins with it.

    Those that destroy something come last.
    """
    return [
        *_records(name, topic_id),
        *_groups(name, topic_id),
        *_share_groups(name, topic_id),
        *_transactions(name, topic_id),
        *_cluster(name),
        *_topics(name, topic_id),
        row(ApiKey.DELETE_GROUPS, GROUP, groups_names=[name]),
        row(ApiKey.DELETE_TOPICS, TOPIC, 6, topics=[{"name": None, "topic_id": topic_id}], timeout_ms=9000),
        row(ApiKey.DELETE_TOPICS, TOPIC, topic_names=[name], topics=[{"name": name}], timeout_ms=9000),
    ]


def _records(name, topic_id):
    def writing(batch):
        return [{"name": name, "topic_id": topic_id, "partition_data": [{"records": batch}]}]

    in_transaction = batch_of(b"x", transactional=True, producer_id=999, producer_epoch=0, base_sequence=0)
    reading = [{"topic": name, "topic_id": topic_id, "partitions": [{"partition_max_bytes": 999}]}]
    return [
        row(ApiKey.PRODUCE, TOPIC, acks=1, topic_data=writing(batch_of(b"x"))),
        row(ApiKey.PRODUCE, TRANSACTION, 3, transactional_id=name, acks=-1, topic_data=writing(in_transaction)),
        row(ApiKey.FETCH, TOPIC, topics=reading),
        row(ApiKey.LIST_OFFSETS, TOPIC, replica_id=-1, topics=[{"name": name, "partitions": [{"timestamp": -1}]}]),
        row(ApiKey.OFFSET_FOR_LEADER_EPOCH, TOPIC, topics=[{"topic": name, "partitions": [{}]}]),
        row(ApiKey.DESCRIBE_PRODUCERS, TOPIC, topics=[{"name": name, "partition_indexes": [0]}]),
        row(ApiKey.DELETE_RECORDS, TOPIC, topics=[{"name": name, "partitions": [{}]}]),
    ]


def _groups(name, topic_id):
    partition = [{"name": name, "partitions": [{}]}]
    asked = [{"name": name, "partition_indexes": [0]}]
    committed, batched = ([each | {"topic_id": topic_id}] for [each] in (partition, asked))
    joining = {"session_timeout_ms": 9000, "protocol_type": "consumer", "protocols": [{"name": "range"}]}
    subscribing = {"rebalance_timeout_ms": 9000, "subscribed_topic_names": [name], "topic_partitions": []}
    streaming = {"rebalance_timeout_ms": 9000, "topology": {"subtopologies": [{"source_topics": [name]}]}}
    streaming |= {"active_tasks": [], "standby_tasks": [], "warmup_tasks": []}
    return [
        row(ApiKey.FIND_COORDINATOR, GROUP, key=name, coordinator_keys=[name]),
        row(ApiKey.JOIN_GROUP, GROUP, group_id=name, member_id="m", **joining),
        row(ApiKey.SYNC_GROUP, GROUP, group_id=name, member_id="m", protocol_type="consumer", protocol_name="range"),
        row(ApiKey.HEARTBEAT, GROUP, group_id=name, member_id="m"),
        row(ApiKey.LEAVE_GROUP, GROUP, group_id=name, member_id="m", members=[{"member_id": "m"}]),
        row(ApiKey.OFFSET_COMMIT, GROUP, group_id=name, topics=committed),
        row(ApiKey.OFFSET_FETCH, GROUP, group_id=name, topics=asked, groups=[{"group_id": name, "topics": batched}]),
        row(ApiKey.OFFSET_FETCH, GROUP, 2, group_id=name, topics=None, groups=[{"group_id": name, "topics": None}]),
        row(ApiKey.DESCRIBE_GROUPS, GROUP, groups=[name], include_authorized_operations=True),
        row(ApiKey.LIST_GROUPS, NOTHING_SHOWN),
        row(ApiKey.OFFSET_DELETE, GROUP, group_id=name, topics=partition),
        row(ApiKey.CONSUMER_GROUP_HEARTBEAT, GROUP, group_id=f"{name}-consumer", member_id="m", **subscribing),
        row(ApiKey.CONSUMER_GROUP_DESCRIBE, GROUP, group_ids=[name], include_authorized_operations=True),
        row(ApiKey.STREAMS_GROUP_HEARTBEAT, GROUP, group_id=f"{name}-streams", member_id="m", **streaming),
        row(ApiKey.STREAMS_GROUP_DESCRIBE, GROUP, group_ids=[f"{name}-streams"], include_authorized_operations=True),
    ]


def _share_groups(name, topic_id):
    group = {"group_id": f"{name}-share"}
    member, reading = group | {"member_id": "m"}, [{"topic_id": topic_id, "partitions": [{}]}]
    acknowledging = [{"topic_id": topic_id, "partitions": [{"acknowledgement_batches": [{"acknowledge_types": [1]}]}]}]
    asked = [{"topic_name": name, "partitions": [0]}]
    return [
        row(ApiKey.ALTER_SHARE_GROUP_OFFSETS, GROUP, **group, topics=[{"topic_name": name, "partitions": [{}]}]),
        row(ApiKey.DESCRIBE_SHARE_GROUP_OFFSETS, GROUP, groups=[group | {"topics": asked}]),
        row(ApiKey.DESCRIBE_SHARE_GROUP_OFFSETS, GROUP, groups=[group | {"topics": None}]),
        row(ApiKey.DELETE_SHARE_GROUP_OFFSETS, GROUP, **group, topics=[{"topic_name": name}]),
        row(ApiKey.SHARE_GROUP_DESCRIBE, GROUP, group_ids=[group["group_id"]], include_authorized_operations=True),
        row(ApiKey.SHARE_GROUP_HEARTBEAT, GROUP, **member, subscribed_topic_names=[name]),
        row(ApiKey.SHARE_FETCH, GROUP, **member, topics=reading),
        row(ApiKey.SHARE_ACKNOWLEDGE, GROUP, **member, share_session_epoch=1, topics=acknowledging),
    ]


def _transactions(name, topic_id):
    producer = {"transactional_id": name, "producer_id": 999}
    adding = {"v3_and_below_transactional_id": name, "v3_and_below_topics": [{"name": name, "partitions": [0]}]}
    return [
        row(ApiKey.FIND_COORDINATOR, TRANSACTION, 1, key=name, coordinator_keys=[name], key_type=1),
        row(ApiKey.DESCRIBE_TRANSACTIONS, TRANSACTION, transactional_ids=[name]),
        row(ApiKey.LIST_TRANSACTIONS, NOTHING_SHOWN),
        row(ApiKey.ADD_PARTITIONS_TO_TXN, TRANSACTION, v3_and_below_producer_id=999, **adding),
        row(ApiKey.ADD_OFFSETS_TO_TXN, TRANSACTION, group_id=name, **producer),
        row(
            ApiKey.TXN_OFFSET_COMMIT,
            TRANSACTION,
            group_id=name,
            topics=[{"name": name, "topic_id": topic_id, "partitions": [{}]}],
            **producer,
        ),
        row(ApiKey.END_TXN, TRANSACTION, **producer),
        row(ApiKey.INIT_PRODUCER_ID, TRANSACTION, transactional_id=name, transaction_timeout_ms=9000),
        row(ApiKey.INIT_PRODUCER_ID, CLUSTER, transactional_id=None),
    ]


def _cluster(name):
    partition = [{"topic": name, "partitions": [0]}]
    other = {"principal": "User:other", "host": "*", "operation": 3, "permission_type": 3}
    of_other = {"resource_type_filter": 2, "resource_name_filter": "other", "operation": 3, "permission_type": 3}
    quota = {
        "entity": [{"entity_type": "user", "entity_name": name}],
        "ops": [{"key": "request_percentage", "value": 9.0}],
    }
    return [
        row(ApiKey.API_VERSIONS, NOTHING_SHOWN, client_software_name="test", client_software_version="1"),
        row(ApiKey.DESCRIBE_CLUSTER, NOTHING_SHOWN, include_cluster_authorized_operations=True),
        row(ApiKey.DESCRIBE_QUORUM, CLUSTER, topics=[{"topic_name": "__cluster_metadata", "partitions": [{}]}]),
        row(ApiKey.DESCRIBE_ACLS, CLUSTER, **of_other),
        row(ApiKey.CREATE_ACLS, CLUSTER, creations=[{"resource_type": 2, "resource_name": "other", **other}]),
        row(ApiKey.DELETE_ACLS, CLUSTER, filters=[{"principal_filter": None, "host_filter": None, **of_other}]),
        row(ApiKey.DESCRIBE_LOG_DIRS, CLUSTER, 3, topics=partition),
        row(
            ApiKey.ALTER_REPLICA_LOG_DIRS,
            CLUSTER,
            dirs=[{"path": "/none", "topics": [{"name": name, "partitions": [0]}]}],
        ),
        row(ApiKey.ELECT_LEADERS, CLUSTER, topic_partitions=partition),
        row(ApiKey.ALTER_PARTITION_REASSIGNMENTS, CLUSTER, topics=[{"name": name, "partitions": [{"replicas": None}]}]),
        row(ApiKey.LIST_PARTITION_REASSIGNMENTS, CLUSTER),
        row(ApiKey.DESCRIBE_CLIENT_QUOTAS, CLUSTER),
        row(ApiKey.ALTER_CLIENT_QUOTAS, CLUSTER, entries=[quota], validate_only=True),
        row(ApiKey.DESCRIBE_USER_SCRAM_CREDENTIALS, CLUSTER, users=[{"name": name}]),
        row(ApiKey.ALTER_USER_SCRAM_CREDENTIALS, CLUSTER, deletions=[{"name": name, "mechanism": 1}]),
        row(ApiKey.LIST_CONFIG_RESOURCES, CLUSTER, resource_types=[2]),
        *_configs(TOPIC, 2, name),
        *_configs(CLUSTER, 4, ""),
        *_configs(GROUP, 32, name),
    ]


def _configs(refusal, resource_type, name):
    resources = [{"resource_type": resource_type, "resource_name": name}]
    return [
        row(ApiKey.DESCRIBE_CONFIGS, refusal, resources=resources),
        row(ApiKey.ALTER_CONFIGS, refusal, resources=resources, validate_only=True),
        row(ApiKey.INCREMENTAL_ALTER_CONFIGS, refusal, resources=resources, validate_only=True),
    ]


def _topics(name, topic_id):
    with_rights = {"include_topic_authorized_operations": True, "include_cluster_authorized_operations": True}
    new = {"name": f"{name}-made", "num_partitions": 1, "replication_factor": 1}
    return [
        row(ApiKey.METADATA, NOTHING_SHOWN, 1, topics=None),
        row(ApiKey.METADATA, TOPIC, topics=[{"name": name}], **with_rights),
        row(ApiKey.METADATA, TOPIC, 12, topics=[{"name": None, "topic_id": topic_id}], **with_rights),
        row(ApiKey.METADATA, TOPIC, topics=[{"name": f"{name}-named"}], allow_auto_topic_creation=True),
        row(ApiKey.METADATA, TOPIC, 4, topics=[{"name": f"{name}-missing"}], allow_auto_topic_creation=False),
        row(ApiKey.METADATA, TOPIC, topics=[{"name": f"{name}?"}, {"name": "__consumer_offsets"}]),
        row(ApiKey.DESCRIBE_TOPIC_PARTITIONS, NOTHING_SHOWN),
        row(ApiKey.DESCRIBE_TOPIC_PARTITIONS, TOPIC, topics=[{"name": name}]),
        row(ApiKey.CREATE_TOPICS, TOPIC, topics=[new], validate_only=True),
        row(ApiKey.CREATE_TOPICS, TOPIC, topics=[new | {"name": name}]),
        row(
            ApiKey.CREATE_PARTITIONS,
            TOPIC,
            topics=[{"name": name, "count": 2, "assignments": None}],
            validate_only=True,
        ),
        row(
            ApiKey.DELETE_TOPICS,
            TOPIC,
            topic_names=[f"{name}-missing"],
            topics=[{"name": f"{name}-missing"}],
            timeout_ms=9000,
        ),
    ]
