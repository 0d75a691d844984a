"""Stand-ins for the tools in Kafka's images. They take those tools' options, and print what they print."""

import importlib
import signal
import sys
from collections.abc import Sequence

from kbroker.cli.kafka_tools.options import Finished, ToolError
from kbroker.cli.kafka_tools.output import remark
from kbroker.cli.rendering.terminal import discard_output
from kbroker.client.errors import ClientError
from kbroker.config import ConfigError

# The module and the function of each. A health check runs often, so only that module is imported.
TOOLS = {
    "kafka-topics": "topics.main",
    "kafka-configs": "configs.main",
    "kafka-acls": "acls.main",
    "kafka-consumer-groups": "consumer_groups.main",
    "kafka-console-producer": "console_producer.main",
    "kafka-console-consumer": "console_consumer.main",
    "kafka-get-offsets": "offsets.main",
    "kafka-run-class": "offsets.run_class",
    "kafka-broker-api-versions": "health.api_versions",
    "kafka-cluster": "health.cluster",
    "kafka-metadata-quorum": "health.metadata_quorum",
    "cub": "health.cub",
    "dub": "health.cub",
    "ub": "health.cub",
    "wait-for-port": "health.wait_for_port",
    "kafka-storage": "storage.main",
}


def run(name: str, arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    module, function = TOOLS[name].split(".")
    try:
        getattr(importlib.import_module(f"{__name__}.{module}"), function)(arguments)
        sys.stdout.flush()
    except Finished as end:
        return end.status
    except (ToolError, ClientError, ConfigError) as error:
        remark(f"{name}: {error}")
        return 1
    except BrokenPipeError:  # the reader has all that it wants
        discard_output(sys.stdout)
    return 0


def main(name: str, arguments: Sequence[str]) -> int:
    """As a process. A consumer that is stopped still commits and leaves its group."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    return run(name, arguments)
