"""Programs from Apache Kafka's own jars, and reading back what they wrote."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition

from tests.support.java import SHORT_LIVED_JVM
from tests.support.processes import APACHE_KAFKA_SCRIPT
from tests.support.program import Program
from tests.support.waiting import wait_until

# A JVM on a loaded machine takes a long time to get going.
JVM_PATIENCE_S = 180


def jars_of(*artifacts, version=None):
    """The folder that holds these artifacts of Apache Kafka, and what they need."""
    environment = os.environ | ({"APACHE_KAFKA_VERSION": version} if version else {})
    return Path(
        subprocess.check_output([APACHE_KAFKA_SCRIPT, "jars-of", *artifacts], env=environment, text=True).strip()
    )


def java_program(jars, *arguments):
    """Runs a class or a source file."""
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return Program(["java", *SHORT_LIVED_JVM, "-Xmx512m", quiet, "-cp", f"{jars}/*", *map(str, arguments)])


def wait_for(program, condition, what, interval_s=0.1):
    def is_met():
        program.assert_running()
        return condition()

    return wait_until(is_met, lambda: f"{what}:\n{program.log}", JVM_PATIENCE_S, interval_s)


@contextmanager
def committed_records(address, topic, partitions=1):
    """Gives a function that returns all that a read_committed consumer has had so far."""
    settings = {"bootstrap.servers": address, "group.id": "reader", "enable.auto.commit": False, "log_level": 0}
    records = []

    def so_far():
        for message in consumer.consume(10_000, timeout=0):
            if message.error():
                raise KafkaException(message.error())
            records.append(message)
        return records

    with Consumer(settings | {"isolation.level": "read_committed", "reconnect.backoff.max.ms": 100}) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in range(partitions)])
        yield so_far
