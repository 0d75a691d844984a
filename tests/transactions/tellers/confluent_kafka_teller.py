"""Books transfers exactly once with confluent-kafka. It exits at any error, to be started again."""

import itertools
import json
import sys

from confluent_kafka import Consumer, KafkaException, Producer

connection = {"bootstrap.servers": sys.argv[1], "reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 10}
connection |= {"retry.backoff.ms": 10, "log_level": 0}
# Otherwise librdkafka discards its handle of a broker that is down, and then waits on that handle to commit offsets.
connection["metadata.recovery.strategy"] = "none"
producer = Producer(connection | {"transactional.id": "teller", "linger.ms": 0})
producer.init_transactions()
membership = {"group.id": "tellers", "group.instance.id": "teller", "enable.auto.commit": False}
consumer = Consumer(connection | membership | {"auto.offset.reset": "earliest", "isolation.level": "read_committed"})
consumer.subscribe(["transfers"])


def book(number, account, amount):
    producer.produce("ledger", json.dumps([number, amount]), partition=account)
    producer.flush()


for turn in itertools.count():
    message = consumer.poll()
    if message.error():
        raise KafkaException(message.error())
    number, payer, payee, amount = json.loads(message.value())
    if turn % 5 == 0:
        producer.begin_transaction()
        book(number, payee, amount)
        producer.abort_transaction()
    producer.begin_transaction()
    book(number, payer, -amount)
    book(number, payee, amount)
    positions = consumer.position(consumer.assignment())
    producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
    producer.commit_transaction()
