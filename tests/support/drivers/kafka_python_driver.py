"""kafka-python, from 2.0.2 on, behind the drivers' protocol."""

from pkgutil import resolve_name

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import NewTopic
from serving import POLL_TIMEOUT_MS, Rebalances, incoming, outgoing, serve

ASSIGNORS = {
    "range": "range:RangePartitionAssignor",
    "roundrobin": "roundrobin:RoundRobinPartitionAssignor",
    "cooperative-sticky": "cooperative_sticky:CooperativeStickyAssignor",
}


def keywords(settings):
    translated = {key.replace(".", "_"): value for key, value in settings.items()}
    if name := settings.get("partition.assignment.strategy"):
        translated["partition_assignment_strategy"] = [resolve_name(f"kafka.coordinator.assignors.{ASSIGNORS[name]}")]
    return translated


class Listener(Rebalances, ConsumerRebalanceListener):
    pass


class Admin:
    def __init__(self, settings):
        self._admin = KafkaAdminClient(**keywords(settings))
        self.close = self._admin.close

    def create_topic(self, topic, partitions, settings):
        self._admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=settings)])

    def delete_topic(self, topic):
        self._admin.delete_topics([topic])

    def topics(self):
        return list(self._admin.list_topics())


class Producer:
    def __init__(self, settings):
        self._producer = KafkaProducer(**keywords(settings))
        self.close = self._producer.close

    def send(self, topic, records):
        futures = [
            self._producer.send(topic, partition=each["partition"], timestamp_ms=each["timestamp_ms"], **outgoing(each))
            for each in records
        ]
        self._producer.flush()
        return [future.get().offset for future in futures]


class Consumer:
    def __init__(self, settings, topic):
        self._consumer = KafkaConsumer(**keywords(settings))
        self._topic = topic
        self._listener = Listener()
        self.close = self._consumer.close
        self.commit = self._consumer.commit

    def subscribe(self):
        # 3.0 drops its assignment for good if a poll times out during a rejoin that new metadata caused, on Apache
        # Kafka too. So joins outlast polls here, as they do in 2.0.2.
        coordinator = self._consumer._coordinator
        join = coordinator.ensure_active_group
        coordinator.ensure_active_group = lambda timeout_ms=None: join()
        self._consumer.subscribe([self._topic], listener=self._listener)

    def assign(self, partitions):
        self._consumer.assign([TopicPartition(self._topic, each) for each in partitions])

    def seek(self, partition, offset):
        self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def poll(self):
        polled = [each for records in self._consumer.poll(POLL_TIMEOUT_MS).values() for each in records]
        return self._listener.report(
            [
                incoming(r.partition, r.offset, r.timestamp, r.timestamp_type == 1, r.key, r.value, r.headers)
                for r in polled
            ]
        )

    def offset_for_time(self, partition, timestamp_ms):
        key = TopicPartition(self._topic, partition)
        found = self._consumer.offsets_for_times({key: timestamp_ms})[key]
        return found and found.offset

    def offset_range(self, partition):
        key = TopicPartition(self._topic, partition)
        return self._consumer.beginning_offsets([key])[key], self._consumer.end_offsets([key])[key]

    def commit_async(self):
        self._consumer.commit_async()

    def committed(self, partition):
        return self._consumer.committed(TopicPartition(self._topic, partition))


serve(Admin, Producer, Consumer)
