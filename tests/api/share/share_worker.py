"""Does to each record what its value says, and prints each delivery. Arguments: address, group, topic."""

import sys

from confluent_kafka import AcknowledgeType, ShareConsumer


def verdict_on(value, count):
    kind = value.partition("-")[0]
    if kind == "poison" or (kind == "retry" and count == 1):
        return AcknowledgeType.RELEASE
    return AcknowledgeType.REJECT if kind == "reject" else AcknowledgeType.ACCEPT


def work(address, group, topic):
    settings = {"bootstrap.servers": address, "group.id": group, "client.id": "worker"}
    consumer = ShareConsumer(settings | {"share.acknowledgement.mode": "explicit", "reconnect.backoff.max.ms": 100})
    consumer.subscribe([topic])
    while True:
        for message in consumer.poll(0.1):
            value, count = message.value().decode(), message.delivery_count()
            consumer.acknowledge(message, verdict_on(value, count))
            sys.stdout.write(f"delivered {value} {count}\n")
        sys.stdout.flush()
        consumer.commit_sync()


if __name__ == "__main__":
    work(*sys.argv[1:])
