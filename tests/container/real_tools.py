"""Apache Kafka's own tools, by the names of their scripts."""

import subprocess
from base64 import b64decode, b64encode
from pathlib import Path

from tests.support.java import SHORT_LIVED_JVM, kafka_jars

CLASSES = {
    "kafka-acls": "org.apache.kafka.tools.AclCommand",
    "kafka-cluster": "org.apache.kafka.tools.ClusterTool",
    "kafka-configs": "org.apache.kafka.tools.ConfigCommand",
    "kafka-console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "kafka-console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "kafka-consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "kafka-get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "kafka-topics": "org.apache.kafka.tools.TopicCommand",
}


class RealTools:
    """One JVM serves them all."""

    def __init__(self):
        source = Path(__file__).with_name("KafkaTools.java")
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
        command = ["java", *SHORT_LIVED_JVM, quiet, "-cp", f"{kafka_jars()}/*", source]
        self._jvm = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, name, *arguments, typed=""):
        """Returns the exit status, the output and the errors."""
        self._jvm.stdin.write(
            b",".join(b64encode(word.encode()) for word in (typed, CLASSES[name], *arguments)) + b"\n"
        )
        self._jvm.stdin.flush()
        status, *texts = self._jvm.stdout.readline().split(b",")
        return int(status), *(b64decode(text).decode() for text in texts)

    def close(self):
        with self._jvm:
            self._jvm.kill()
