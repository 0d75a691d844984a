"""Books transfers exactly once with aiokafka. It exits at any error, to be started again."""

import asyncio
import itertools
import json
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition


async def main():
    connection = {"bootstrap_servers": sys.argv[1], "retry_backoff_ms": 10}
    producer = AIOKafkaProducer(transactional_id="teller", **connection)
    await producer.start()
    consumer = AIOKafkaConsumer(
        "transfers",
        group_id="tellers",
        group_instance_id="teller",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        **connection,
    )
    await consumer.start()

    async def book(number, account, amount):
        await producer.send_and_wait("ledger", json.dumps([number, amount]).encode(), partition=account)

    for turn in itertools.count():
        message = await consumer.getone()
        number, payer, payee, amount = json.loads(message.value)
        if turn % 5 == 0:
            await producer.begin_transaction()
            await book(number, payee, amount)
            await producer.abort_transaction()
        await producer.begin_transaction()
        await book(number, payer, -amount)
        await book(number, payee, amount)
        position = {TopicPartition(message.topic, message.partition): message.offset + 1}
        await producer.send_offsets_to_transaction(position, "tellers")
        await producer.commit_transaction()


asyncio.run(main())
