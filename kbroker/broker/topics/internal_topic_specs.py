"""How the coordinators' topics are created, from the broker's settings."""

import msgspec

from kbroker.config import BrokerConfig
from kbroker.config.setting import MIB
from kbroker.topics.names import CONSUMER_OFFSETS, SHARE_GROUP_STATE, TRANSACTION_STATE

JOURNAL_CONFIGS = {"cleanup.policy": "compact", "compression.type": "producer"}


class InternalTopicSpec(msgspec.Struct, frozen=True):
    name: str
    partition_count: int
    replication_factor: int
    configs: dict[str, str]
    timeout_ms: int
    """How long a write waits for the in-sync replicas."""


def internal_topic_specs(config: BrokerConfig) -> list[InternalTopicSpec]:
    def spec(
        name: str, partitions: int, factor: int, segment_bytes: int, min_in_sync: int | None = None
    ) -> InternalTopicSpec:
        size_setting = "segment.bytes" if segment_bytes >= MIB else "internal.segment.bytes"
        configs = JOURNAL_CONFIGS | {size_setting: str(segment_bytes)}
        if min_in_sync and config.cluster_brokers > 1:
            configs |= {"min.insync.replicas": str(min_in_sync), "unclean.leader.election.enable": "false"}
        return InternalTopicSpec(
            name, partitions, min(factor, config.cluster_brokers), configs, config.offsets_commit_timeout_ms
        )

    return [
        spec(
            CONSUMER_OFFSETS,
            config.offsets_topic_num_partitions,
            config.offsets_topic_replication_factor,
            config.offsets_topic_segment_bytes,
        ),
        spec(
            TRANSACTION_STATE,
            config.transaction_state_log_num_partitions,
            config.transaction_state_log_replication_factor,
            config.transaction_state_log_segment_bytes,
            config.transaction_state_log_min_isr,
        ),
        spec(
            SHARE_GROUP_STATE,
            config.share_coordinator_state_topic_num_partitions,
            config.share_coordinator_state_topic_replication_factor,
            config.share_coordinator_state_topic_segment_bytes,
            config.share_coordinator_state_topic_min_isr,
        ),
    ]
