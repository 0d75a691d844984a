"""How much clients may ask of the broker. Each default is above what real ones bring: see docs/limits.md."""

from kbroker.config.setting import MIB, Setting
from kbroker.config.value_types import Int, Long


class LimitSettings:
    """Limits"""

    max_connections = Setting(
        "max.connections",
        Int(at_least=0),
        10_000,
        "A further connection is closed at once. Kafka has no default limit.",
    )
    queued_max_request_bytes = Setting(
        "queued.max.request.bytes",
        Long(),
        512 * MIB,
        "Memory for all half-sent and waiting requests. Past it, the longest silent are closed. -1 is no limit.",
    )
    queued_max_response_bytes = Setting(
        "queued.max.response.bytes", Long(), 512 * MIB, "The same, for replies that are not being read. kbroker only."
    )
    socket_request_max_bytes = Setting(
        "socket.request.max.bytes", Int(at_least=1), 100 * MIB, "A larger request closes its connection."
    )
    request_max_elements = Setting(
        "request.max.elements",
        Int(at_least=1),
        120_000,
        "A request whose arrays hold more elements in all closes its connection. kbroker only.",
    )
    request_max_repeats = Setting(
        "request.max.repeats",
        Int(at_least=0),
        100,
        "How often in all a request may name again what it describes or commits. kbroker only.",
    )
    request_max_new_partitions = Setting(
        "request.max.new.partitions",
        Int(at_least=1),
        10_000,
        "The most partitions that one request may create. kbroker only.",
    )
    request_max_config_resources = Setting(
        "request.max.config.resources",
        Int(at_least=1),
        20_000,
        "The most topics, groups and brokers in one DescribeConfigs. kbroker only.",
    )
    max_request_partition_size_limit = Setting(
        "max.request.partition.size.limit",
        Int(at_least=1),
        2000,
        "The most partitions in one page of DescribeTopicPartitions.",
    )
    max_groups = Setting("max.groups", Int(at_least=1), 100_000, "The most groups, of all kinds. kbroker only.")
    fetch_max_bytes = Setting(
        "fetch.max.bytes", Int(at_least=1024), 55 * MIB, "The most that one fetch returns, beyond its first batch."
    )
    fetch_sessions_max_partitions = Setting(
        "fetch.sessions.max.partitions",
        Int(at_least=0),
        200_000,
        "The most partitions in all fetch sessions. Past it, a consumer's fetches are answered in full. kbroker only.",
    )
