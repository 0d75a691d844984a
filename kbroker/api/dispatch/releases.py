"""What earlier releases of Kafka lack of the APIs that are served here, by the definitions in their own jars."""

from collections.abc import Mapping

from kbroker.api.dispatch.served import SERVED
from kbroker.config.settings.node import Release
from kbroker_protocol.messages import ApiKey

_ABSENT = -1

_NEWEST_IN_3_9: Mapping[int, int] = {
    ApiKey.PRODUCE: 11,
    ApiKey.FETCH: 17,
    ApiKey.LIST_OFFSETS: 9,
    ApiKey.METADATA: 12,
    ApiKey.OFFSET_COMMIT: 9,
    ApiKey.OFFSET_FETCH: 9,
    ApiKey.DESCRIBE_GROUPS: 5,
    ApiKey.API_VERSIONS: 4,
    ApiKey.END_TXN: 4,
    ApiKey.TXN_OFFSET_COMMIT: 4,
    ApiKey.DESCRIBE_LOG_DIRS: 4,
    ApiKey.DELETE_GROUPS: 2,
    ApiKey.ALTER_PARTITION_REASSIGNMENTS: 0,
    ApiKey.DESCRIBE_CLUSTER: 1,
    ApiKey.LIST_TRANSACTIONS: 1,
    ApiKey.LIST_CONFIG_RESOURCES: 0,
    # It has these two only as a preview, and refuses them unless that is turned on.
    ApiKey.CONSUMER_GROUP_HEARTBEAT: _ABSENT,
    ApiKey.CONSUMER_GROUP_DESCRIBE: _ABSENT,
    **{key: _ABSENT for key in SERVED if key > ApiKey.DESCRIBE_TOPIC_PARTITIONS},
}
_NEWEST_IN_2_8: Mapping[int, int] = {
    **_NEWEST_IN_3_9,
    ApiKey.PRODUCE: 9,
    ApiKey.FETCH: 12,
    ApiKey.LIST_OFFSETS: 6,
    ApiKey.METADATA: 11,
    ApiKey.OFFSET_COMMIT: 8,
    ApiKey.OFFSET_FETCH: 7,
    ApiKey.FIND_COORDINATOR: 3,
    ApiKey.JOIN_GROUP: 7,
    ApiKey.LEAVE_GROUP: 4,
    ApiKey.LIST_GROUPS: 4,
    ApiKey.API_VERSIONS: 3,
    ApiKey.INIT_PRODUCER_ID: 4,
    ApiKey.ADD_OFFSETS_TO_TXN: 3,
    ApiKey.END_TXN: 3,
    ApiKey.TXN_OFFSET_COMMIT: 3,
    ApiKey.DESCRIBE_ACLS: 2,
    ApiKey.CREATE_ACLS: 2,
    ApiKey.DELETE_ACLS: 2,
    ApiKey.DESCRIBE_LOG_DIRS: 2,
    ApiKey.DESCRIBE_CLUSTER: 0,
    ApiKey.DESCRIBE_QUORUM: _ABSENT,  # it runs with ZooKeeper
    **{key: _ABSENT for key in SERVED if key > ApiKey.DESCRIBE_PRODUCERS},
}
NEWEST_VERSIONS = {Release.KAFKA_2_8: _NEWEST_IN_2_8, Release.KAFKA_3_9: _NEWEST_IN_3_9}
"""By API key, where the release lacks the newest version that is served here."""
