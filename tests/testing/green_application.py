"""A test suite's use of the broker after gevent or eventlet has patched the process. The arguments say how."""

# ruff: noqa: E402 (the patching must come first)

import importlib
import sys

library, *left_out = sys.argv[1:]
options = dict.fromkeys(left_out, False)
if library == "gevent":
    importlib.import_module("gevent.monkey").patch_all(**options)
else:
    importlib.import_module("eventlet").monkey_patch(**options)

import gc
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from urllib.request import urlopen

from confluent_kafka import Producer
from kafka import KafkaConsumer

from kbroker.testing import EmbeddedBroker, EmbeddedCluster


def send(broker):
    producer = Producer(broker.client_settings("confluent-kafka") | {"log_level": 0})
    producer.produce("orders", b"5")
    assert not producer.flush(30)  # it blocks in C, and so lets no greenlet run


def receive(broker):
    settings = {"group_id": "billing", "fetch_max_wait_ms": 20, "consumer_timeout_ms": 30_000}
    with closing(KafkaConsumer("orders", **broker.client_settings("kafka-python"), **settings)) as consumer:
        return next(consumer).value


with EmbeddedBroker() as broker, EmbeddedCluster() as cluster:
    broker.create_topic("orders", config={"retention.ms": 60_000})
    if left_out:  # kafka-python's threads cannot share green sockets
        send(broker)
    else:
        with ThreadPoolExecutor(1) as greenlets:
            consuming = greenlets.submit(receive, broker)
            broker.wait_until_consuming("billing")
            send(broker)
            assert consuming.result() == b"5"
    broker.wait_for_record("orders", where=lambda record: record in broker.records("orders"))
    with urlopen(f"{broker.console_url}/api/topics/orders") as answer:
        assert json.load(answer)["message_count"] == 1
    broker.crash()
    broker.start()
    broker.advance_time(timedelta(hours=1))
    assert broker.records("orders") == []
    cluster.produce("orders", b"6")
    leader = cluster.leader("orders")
    leader.crash()
    leader.start()
    assert len(cluster.wait_for_records("orders")) == 1

counts = []
for _ in range(4):
    with EmbeddedBroker() as broker:
        broker.produce("orders", b"5")
        broker.delete_topic("orders")
    gc.collect()
    counts.append(len(os.listdir("/dev/fd")))
assert counts[-1] <= counts[0], f"descriptors are leaked: {counts}"
print("done")
