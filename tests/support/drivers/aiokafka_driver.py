"""aiokafka behind the drivers' protocol. All clients share one loop, which runs between calls too."""

import asyncio
import functools
import threading

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from serving import POLL_TIMEOUT_MS, Rebalances, incoming, outgoing, serve

ASSIGNORS = {"range": RangePartitionAssignor, "roundrobin": RoundRobinPartitionAssignor}
loop = asyncio.new_event_loop()


def blocking(method):
    @functools.wraps(method)
    def run(*arguments):
        return asyncio.run_coroutine_threadsafe(method(*arguments), loop).result()

    return run


@blocking
async def started(client_class, settings):
    # This library reconnects at the pace of its retries, and has no settings of its own for it.
    keywords = {key.replace(".", "_"): value for key, value in settings.items() if not key.startswith("reconnect.")}
    if name := settings.get("partition.assignment.strategy"):
        keywords["partition_assignment_strategy"] = [ASSIGNORS[name]]
    if "batch_size" in keywords:
        keywords["max_batch_size"] = keywords.pop("batch_size")
    client = client_class(**keywords)
    await client.start()
    return client


class Listener(Rebalances, ConsumerRebalanceListener):
    pass


class Admin:
    def __init__(self, settings):
        self._admin = started(AIOKafkaAdminClient, settings)
        self.close = blocking(self._admin.close)
        self.topics = blocking(self._admin.list_topics)

    @blocking
    async def create_topic(self, topic, partitions, settings):
        response = await self._admin.create_topics([NewTopic(topic, partitions, 1, topic_configs=settings)])
        assert response.topic_errors[0][1] == 0, response

    @blocking
    async def delete_topic(self, topic):
        response = await self._admin.delete_topics([topic])
        assert response.topic_error_codes[0][1] == 0, response


class Producer:
    def __init__(self, settings):
        self._producer = started(AIOKafkaProducer, settings)
        self.close = blocking(self._producer.stop)

    @blocking
    async def send(self, topic, records):
        futures = [
            await self._producer.send(
                topic, partition=each["partition"], timestamp_ms=each["timestamp_ms"], **outgoing(each)
            )
            for each in records
        ]
        return [sent.offset if sent else -1 for sent in await asyncio.gather(*futures)]


class Consumer:
    def __init__(self, settings, topic):
        self._consumer = started(AIOKafkaConsumer, settings)
        self._topic = topic
        self._listener = Listener()
        self.close = blocking(self._consumer.stop)
        self.commit = blocking(self._consumer.commit)

    @blocking
    async def subscribe(self):
        self._consumer.subscribe([self._topic], listener=self._listener)

    @blocking
    async def assign(self, partitions):
        self._consumer.assign([TopicPartition(self._topic, each) for each in partitions])

    @blocking
    async def seek(self, partition, offset):
        self._consumer.seek(TopicPartition(self._topic, partition), offset)

    @blocking
    async def poll(self):
        polled = [r for records in (await self._consumer.getmany(timeout_ms=POLL_TIMEOUT_MS)).values() for r in records]
        return self._listener.report(
            [
                incoming(r.partition, r.offset, r.timestamp, r.timestamp_type == 1, r.key, r.value, r.headers)
                for r in polled
            ]
        )

    @blocking
    async def offset_for_time(self, partition, timestamp_ms):
        key = TopicPartition(self._topic, partition)
        found = (await self._consumer.offsets_for_times({key: timestamp_ms}))[key]
        return found and found.offset

    @blocking
    async def offset_range(self, partition):
        key = TopicPartition(self._topic, partition)
        return (await self._consumer.beginning_offsets([key]))[key], (await self._consumer.end_offsets([key]))[key]

    def commit_async(self):
        asyncio.run_coroutine_threadsafe(self._consumer.commit(), loop)

    @blocking
    async def committed(self, partition):
        return await self._consumer.committed(TopicPartition(self._topic, partition))


threading.Thread(target=loop.run_forever, daemon=True).start()
serve(Admin, Producer, Consumer)
