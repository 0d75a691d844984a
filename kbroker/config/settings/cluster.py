"""A local cluster: how many brokers it has, and how they replicate. With one broker, only the first has any effect."""

from kbroker.config.setting import Setting
from kbroker.config.value_types import Boolean, Int, ListOf, Long, OrUnset, Text

MAX_BROKERS = 9


class ClusterSettings:
    """Local cluster"""

    cluster_brokers = Setting(
        "cluster.brokers", Int(at_least=1, at_most=MAX_BROKERS), 1, "How many brokers the process runs. kbroker only."
    )
    cluster_port_step = Setting(
        "cluster.port.step",
        OrUnset(Int(at_least=1)),
        None,
        "How far each broker's ports lie above the previous broker's. If unset, the smallest step that works. "
        "kbroker only.",
    )
    cluster_racks = Setting("cluster.racks", ListOf(Text()), "", "Racks, which the brokers take in turn. kbroker only.")
    replica_selector_class = Setting(
        "replica.selector.class",
        OrUnset(Text()),
        None,
        "Kafka's `RackAwareReplicaSelector` sends a consumer to a replica in its `client.rack`. That is the default "
        "when `cluster.racks` is set.",
    )
    replica_lag_time_max_ms = Setting(
        "replica.lag.time.max.ms", Long(), 30_000, "How long a follower may lag before it leaves the in-sync set."
    )
    broker_session_timeout_ms = Setting(
        "broker.session.timeout.ms", Int(), 9000, "How long an isolated broker keeps its leaderships."
    )
    auto_leader_rebalance_enable = Setting(
        "auto.leader.rebalance.enable", Boolean(), True, "Whether partitions return to their preferred leaders."
    )
    leader_imbalance_check_interval_seconds = Setting(
        "leader.imbalance.check.interval.seconds", Long(at_least=1), 300, "How often they do."
    )
    offsets_commit_timeout_ms = Setting(
        "offsets.commit.timeout.ms",
        Int(at_least=1),
        5000,
        "How long a coordinator's write waits for the in-sync replicas.",
    )
    offsets_topic_replication_factor = Setting(
        "offsets.topic.replication.factor",
        Int(at_least=1),
        3,
        "Replicas of `__consumer_offsets`, but no more than there are brokers.",
    )
    transaction_state_log_replication_factor = Setting(
        "transaction.state.log.replication.factor", Int(at_least=1), 3, "The same for `__transaction_state`."
    )
    transaction_state_log_min_isr = Setting(
        "transaction.state.log.min.isr", Int(at_least=1), 2, "Its `min.insync.replicas`. With two brokers, 1."
    )
    share_coordinator_state_topic_replication_factor = Setting(
        "share.coordinator.state.topic.replication.factor", Int(at_least=1), 3, "The same for `__share_group_state`."
    )
    share_coordinator_state_topic_min_isr = Setting(
        "share.coordinator.state.topic.min.isr", Int(at_least=1), 2, "Its `min.insync.replicas`. With two brokers, 1."
    )

    @property
    def reads_by_rack(self) -> bool:
        if self.replica_selector_class is None:
            return bool(self.cluster_racks)
        return self.replica_selector_class.endswith("RackAwareReplicaSelector")
