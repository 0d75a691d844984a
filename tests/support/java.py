"""Apache Kafka's tools and jars, for tests marked `full`."""

import os
import subprocess
from pathlib import Path

from tests.support.processes import APACHE_KAFKA_SCRIPT

# A JVM that lives for seconds starts sooner without the optimising compiler and the concurrent collector.
SHORT_LIVED_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]


def run_kafka_tool(tool, *arguments, version=None, typed="", status=0):
    """Runs a tool such as `DumpLogSegments` to its end, and returns the finished process with its text.

    `typed` is its standard input, and `status` the exit status that it must have.
    """
    return _apache_kafka(["quick", tool, *map(str, arguments)], version, typed, status)


def kafka_jars(version=None):
    """The folder that holds the broker, its tools and all that they need."""
    return Path(_apache_kafka(["jars"], version).stdout.strip())


def client_jars(version=None):
    """The folder that holds one release of the Java client, and what it needs."""
    return Path(_apache_kafka(["client-jars"], version).stdout.strip())


def _apache_kafka(arguments, version, typed="", status=0):
    environment = os.environ | ({"APACHE_KAFKA_VERSION": version} if version else {})
    command = [APACHE_KAFKA_SCRIPT, *arguments]
    finished = subprocess.run(command, env=environment, input=typed, capture_output=True, text=True)
    assert finished.returncode == status, f"apache-kafka {' '.join(arguments)}:\n{finished.stdout}{finished.stderr}"
    return finished
