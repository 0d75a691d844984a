"""The topic that `produce` writes to. A missing one is created once a record shows how many partitions it needs."""

from collections.abc import Callable

from kbroker.cli.rendering.output import counted, remark, warn
from kbroker.client.admin import configs, topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import NoSuchPartition, Refused, did_you_mean
from kbroker.client.records.producer import Producer
from kbroker_protocol.errors import ErrorCode


class Destination:
    def __init__(self, connection: ClusterConnection, name: str) -> None:
        """Raises NotFound if the topic is missing, and the broker creates none on demand."""
        self._connection, self.name = connection, name
        self._guessed_origin: str | None = None
        """The topic, on some other cluster, whose partitions ours has to match."""
        self.producer: Producer | None = None
        """None while the topic is missing."""
        if topics.find(connection, [name]) or not configs.creates_topics_on_demand(connection):
            self.producer = Producer(connection, topics.get(connection, name))

    @property
    def written_count(self) -> int:
        return self.producer.written_count if self.producer else 0

    def producer_for(self, partition: int | None, find_origin: Callable[[], str | None] = lambda: None) -> Producer:
        """Raises ValueError, having created nothing, if the partition is missing and the record is no copy."""
        if self.producer is None:
            self.producer = Producer(self._connection, self._create(partition, find_origin()))
        placement = self.producer.placement
        if partition is not None and partition >= placement.partition_count:
            if not self._guessed_origin:
                raise NoSuchPartition(self.name, partition, placement.partition_count)
            topics.add_partitions(self._connection, self.name, partition + 1)
            placement.partition_count = partition + 1
        return self.producer

    def report(self) -> None:
        """However the command ends."""
        if self.producer is None:
            return
        if self._guessed_origin:
            size = counted(self.producer.placement.partition_count, "partition")
            remark(
                f"Topic '{self.name}' has {size}, as many as these records need. If their source has more, "
                f"add them with `kbroker topics alter {self.name} -p N`, so that new keys go where they did."
            )
        warn(self.producer.overdue.warning)

    def _create(self, partition: int | None, origin: str | None) -> topics.Topic:
        count = topics.BROKER_DEFAULT if partition is None else self._partition_count_for(partition, origin)
        suggestion = None if origin else did_you_mean(self.name, topics.names(self._connection))
        try:
            topic = topics.create(self._connection, self.name, count)
        except Refused as error:
            if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
                raise
            self._guessed_origin = None
            return topics.get(self._connection, self.name)
        aside = f"; {suggestion}" if suggestion else "."
        remark(f"Created topic '{self.name}' with {counted(len(topic.partitions), 'partition')}{aside}")
        return topic

    def _partition_count_for(self, partition: int, origin: str | None) -> int:
        if origin is None:
            default = int(configs.of_broker(self._connection, "num.partitions") or 1)
            if partition >= default:
                raise ValueError(
                    f"topic '{self.name}' does not exist, and would be created without a partition {partition}; "
                    f"create it first with `kbroker topics create {self.name} -p N`"
                )
            return default
        [listed] = self._connection.look_up([origin]).topics
        if partition < len(listed.partitions):
            return len(listed.partitions)
        self._guessed_origin = origin
        return partition + 1
