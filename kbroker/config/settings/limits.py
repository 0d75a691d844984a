"""How much clients may ask of the broker. Each default is above what real clients need."""

from kbroker.config.setting import MIB, Setting
from kbroker.config.value_types import Int, Long


class LimitSettings:
    """Limits"""

    max_connections = Setting(
        "max.connections",
        Int(at_least=0),
        10_000,
        "The most open connections. Any new one beyond that is closed at once. Kafka has no default limit.",
    )
    queued_max_request_bytes = Setting(
        "queued.max.request.bytes",
        Long(),
        512 * MIB,
        "Memory for all partly received and waiting requests. Above it, the connections that have been idle longest "
        "are closed. -1 means no limit.",
    )
    queued_max_response_bytes = Setting(
        "queued.max.response.bytes",
        Long(),
        512 * MIB,
        "Memory for all unsent replies. Above it, the connections that have been idle longest are closed. kbroker "
        "only.",
    )
    socket_request_max_bytes = Setting(
        "socket.request.max.bytes",
        Int(at_least=1),
        100 * MIB,
        "The largest request. The broker closes a connection that sends a larger one.",
    )
    request_max_elements = Setting(
        "request.max.elements",
        Int(at_least=1),
        120_000,
        "The most array elements in one request. The broker closes a connection that sends more. kbroker only.",
    )
    request_max_repeats = Setting(
        "request.max.repeats",
        Int(at_least=0),
        100,
        "The most duplicate entries, such as groups or partitions, in one describe or commit request. kbroker only.",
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
        "fetch.max.bytes",
        Int(at_least=1024),
        55 * MIB,
        "The most bytes that one fetch returns. The first batch is returned even if it is larger.",
    )
    fetch_sessions_max_partitions = Setting(
        "fetch.sessions.max.partitions",
        Int(at_least=0),
        200_000,
        "The most partitions in all fetch sessions. Above it, a consumer fetches without a session. kbroker only.",
    )
