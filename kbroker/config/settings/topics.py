"""How topics are made and deleted, and their replication settings."""

from kbroker.config.setting import Setting
from kbroker.config.value_types import Boolean, Int


class TopicsSettings:
    """Topics"""

    auto_create_topics_enable = Setting(
        "auto.create.topics.enable", Boolean(), True, "Whether a topic is created when a client first asks for it."
    )
    delete_topic_enable = Setting("delete.topic.enable", Boolean(), True, "Whether topics can be deleted.")
    num_partitions = Setting("num.partitions", Int(at_least=1), 1, "The default number of partitions of a new topic.")
    max_partitions = Setting(
        "max.partitions", Int(at_least=1), 100_000, "The most partitions, over all topics. kbroker only."
    )
    default_replication_factor = Setting(
        "default.replication.factor",
        Int(at_least=1),
        1,
        "The default replication factor of a new topic. In a cluster it is 3, or 2 with two brokers.",
    )
    min_insync_replicas = Setting(
        "min.insync.replicas",
        Int(at_least=1),
        1,
        "The in-sync replicas that `acks=all` needs, up to the replication factor. So it has no effect on one broker.",
    )
    replication_enforced = Setting(
        "replication.enforced",
        Boolean(),
        False,
        "Makes one broker refuse replication factors above 1, as Kafka does. A cluster always enforces replication. "
        "kbroker only.",
    )
    unclean_leader_election_enable = Setting(
        "unclean.leader.election.enable",
        Boolean(),
        False,
        "Whether a replica that is out of sync may become the leader when no other can. Records may then be lost.",
    )
