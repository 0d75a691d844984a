"""Topics: made, grown, configured, described and deleted."""

from kbroker_protocol.messages import ApiKey
from kbroker_protocol.messages.create_partitions import (
    CreatePartitionsAssignment,
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker_protocol.messages.create_topics import (
    CreatableReplicaAssignment,
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from kbroker_protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from kbroker_protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from kbroker_protocol.messages.describe_topic_partitions import Cursor, DescribeTopicPartitionsRequest, TopicRequest
from kbroker_protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from kbroker_protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from kbroker_protocol.schema import ZERO_UUID
from tests.conformance.differential.peers import TOPIC_RESOURCE
from tests.conformance.differential.scenario import LONG_MS, Scenario, action

_VALUES = {
    "retention.ms": ["86400000", "-1", " 86400000 ", "-2", "soon", "", None],
    "cleanup.policy": ["compact", "delete", "compact,delete", "delete, compact", "shred", ""],
    "compression.type": ["zstd", "producer", "GZIP"],
    "max.message.bytes": ["2000", "0", "-1", "2147483648"],
    "min.cleanable.dirty.ratio": ["0.25", "1", "1.5"],
    "message.timestamp.type": ["LogAppendTime", "logappendtime"],
    "preallocate": ["false", "FALSE", "no"],
    "no.such.setting": ["1"],
}
_SET, _DELETE, _APPEND, _SUBTRACT = range(4)


class Topics(Scenario):
    STEP_COUNT = 40
    SUBJECTS = (
        ApiKey.CREATE_TOPICS,
        ApiKey.DELETE_TOPICS,
        ApiKey.CREATE_PARTITIONS,
        ApiKey.METADATA,
        ApiKey.DESCRIBE_CONFIGS,
        ApiKey.INCREMENTAL_ALTER_CONFIGS,
    )

    def __init__(self, prefix, started_ms):
        super().__init__(prefix, started_ms)
        self.topics += [prefix + "c", prefix + "d"]

    def _names(self, draw):
        """Sometimes a name that is not allowed, or one name twice."""
        names = draw.some(self.topics + draw.mostly([], ["a b"], [""], [".."], ["x" * 250], odds=0.3))
        return names + draw.mostly([], names[:1])

    def _settings(self, draw):
        return [(name, draw.choice(_VALUES[name])) for name in draw.some(list(_VALUES))]

    def _replicas(self, draw):
        return draw.mostly([1], [], [2], [1, 1], [-1], odds=0.25)

    @action(6)
    def create_topics(self, draw):
        def topic(name):
            configs = [CreatableTopicConfig(*setting) for setting in draw.mostly([], self._settings(draw), odds=0.5)]
            if indexes := draw.mostly([], [0], [1, 0], [1], [0, 0], odds=0.25):
                assignments = [CreatableReplicaAssignment(index, self._replicas(draw)) for index in indexes]
                return CreatableTopic(name, draw.mostly(-1, 1), draw.mostly(-1, 1), assignments, configs)
            partitions, replicas = draw.mostly(2, 1, -1, 0, -2, odds=0.4), draw.mostly(1, -1, -1, 0, 2, -2, odds=0.3)
            return CreatableTopic(name, partitions, replicas, configs=configs)

        return CreateTopicsRequest([topic(name) for name in self._names(draw)], LONG_MS, draw.mostly(False, True))

    @action(4)
    def delete_topics(self, draw):
        def topic(name):
            by_name, by_id = DeleteTopicState(name), DeleteTopicState(None, self.id_of(name))
            return draw.mostly(
                draw.choice([by_name, by_id]), DeleteTopicState(name, by_id.topic_id), DeleteTopicState()
            )

        names = self._names(draw)
        if draw.version_of(DeleteTopicsRequest) < 6:
            return DeleteTopicsRequest(topic_names=names, timeout_ms=LONG_MS)
        return DeleteTopicsRequest([topic(name) for name in names], timeout_ms=LONG_MS)

    @action(3)
    def create_partitions(self, draw):
        def topic(name):
            assignments = [CreatePartitionsAssignment(self._replicas(draw)) for _ in range(draw.randrange(3))]
            return CreatePartitionsTopic(name, draw.randrange(-1, 6), draw.mostly(None, assignments, odds=0.3))

        return CreatePartitionsRequest([topic(name) for name in self._names(draw)], LONG_MS, draw.mostly(False, True))

    @action(6)
    def metadata(self, draw):
        version = draw.version_of(MetadataRequest)
        topics = [MetadataRequestTopic(ZERO_UUID, name) for name in self._names(draw)]
        if version >= 10 and draw.mostly(False, True, odds=0.3):
            topics = [MetadataRequestTopic(one, None) for one in dict.fromkeys(self.id_of(t.name) for t in topics)]
        if version == 0 and not topics:
            return None  # this asks for every topic, and so for those of other sequences
        return MetadataRequest(topics, draw.flip(), draw.flip(), draw.flip())

    @action(2)
    def describe_topic_partitions(self, draw):
        # With no name this asks for every topic, and Kafka stumbles over an empty one.
        if not (names := list(filter(None, self._names(draw)))):
            return None
        cursor = draw.mostly(None, Cursor(draw.choice(self.topics), draw.randrange(-1, 3)), odds=0.3)
        return DescribeTopicPartitionsRequest(list(map(TopicRequest, names)), draw.choice([1, 3, 2000]), cursor)

    @action(3)
    def alter_configs(self, draw):
        def resource(name):
            changes = [
                AlterableConfig(key, draw.mostly(_SET, _DELETE, *_list_operations(value), odds=0.4), value)
                for key, value in self._settings(draw)
            ]
            return AlterConfigsResource(TOPIC_RESOURCE, name, changes)

        return IncrementalAlterConfigsRequest([resource(name) for name in self._names(draw)], draw.mostly(False, True))

    @action(3)
    def describe_configs(self, draw):
        resources = [DescribeConfigsResource(TOPIC_RESOURCE, name, list(_VALUES)) for name in self._names(draw)]
        return DescribeConfigsRequest(resources, draw.flip(), draw.flip())


def _list_operations(value):
    """kbroker trims the items that it adds or removes, and skips empty ones. Kafka takes them as they are."""
    return [] if value == "" or " " in (value or "") else [_APPEND, _SUBTRACT]
