"""confluent-kafka, and so librdkafka, behind the drivers' protocol."""

import confluent_kafka
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from serving import POLL_TIMEOUT_MS, Rebalances, incoming, outgoing, serve


def checked(message):
    if message.error():
        raise KafkaException(message.error())
    return message


def received(message):
    kind, timestamp_ms = checked(message).timestamp()
    place = message.partition(), message.offset()
    content = message.key(), message.value(), message.headers()
    return incoming(*place, timestamp_ms, kind == TIMESTAMP_LOG_APPEND_TIME, *content)


def known(offset):
    return offset if offset >= 0 else None


class Admin:
    def __init__(self, settings):
        self._admin = AdminClient(settings)

    def create_topic(self, topic, partitions, settings):
        self._admin.create_topics([NewTopic(topic, partitions, 1, config=settings)])[topic].result()

    def delete_topic(self, topic):
        self._admin.delete_topics([topic])[topic].result()

    def topics(self):
        return list(self._admin.list_topics().topics)

    def close(self):
        del self._admin


class Producer:
    def __init__(self, settings):
        self._producer = confluent_kafka.Producer(settings)

    def send(self, topic, records):
        delivered = [None] * len(records)
        for index, each in enumerate(records):
            self._producer.produce(
                topic,
                partition=each["partition"],
                timestamp=each["timestamp_ms"] or 0,
                on_delivery=lambda error, message, index=index: delivered.__setitem__(index, message),
                **outgoing(each),
            )
        self._producer.flush()
        return [checked(message).offset() for message in delivered]

    def close(self):
        del self._producer


class Consumer:
    def __init__(self, settings, topic):
        # This library insists on a group even where none is used.
        settings = {"group.id": "unused", "enable.auto.commit": "group.id" in settings} | settings
        if "fetch.max.wait.ms" in settings:
            settings["fetch.wait.max.ms"] = settings.pop("fetch.max.wait.ms")
        self._consumer = confluent_kafka.Consumer(settings)
        self._topic = topic
        self._rebalances = Rebalances()
        self.close = self._consumer.close

    def subscribe(self):
        self._consumer.subscribe(
            [self._topic],
            on_assign=lambda _, partitions: self._rebalances.on_partitions_assigned(partitions),
            on_revoke=lambda _, partitions: self._rebalances.on_partitions_revoked(partitions),
        )

    def assign(self, partitions):
        self._consumer.assign([TopicPartition(self._topic, each) for each in partitions])

    def seek(self, partition, offset):
        # seek() is refused until fetching has begun; assigning with an offset is how this library starts somewhere.
        self._consumer.assign([TopicPartition(self._topic, partition, offset)])

    def poll(self):
        return self._rebalances.report([received(each) for each in self._consumer.consume(500, POLL_TIMEOUT_MS / 1000)])

    def offset_for_time(self, partition, timestamp_ms):
        return known(self._consumer.offsets_for_times([TopicPartition(self._topic, partition, timestamp_ms)])[0].offset)

    def offset_range(self, partition):
        return self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition))

    def commit(self):
        self._consumer.commit(asynchronous=False)

    def commit_async(self):
        self._consumer.commit(asynchronous=True)

    def committed(self, partition):
        return known(self._consumer.committed([TopicPartition(self._topic, partition)])[0].offset)


serve(Admin, Producer, Consumer)
