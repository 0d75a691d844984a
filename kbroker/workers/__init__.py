"""An ordered, parallel consumer for any Kafka. It needs kafka-python, and imports nothing of the broker.

The names in `__all__` are public. The modules beneath are not.
"""

from kbroker.workers.consumer import ParallelConsumer
from kbroker.workers.partition_queue import PartitionStats
from kbroker.workers.pool import HandlerError

__all__ = ["HandlerError", "ParallelConsumer", "PartitionStats"]
