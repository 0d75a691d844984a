"""Testing Kafka code against a real broker on a thread of the test's own process.

What `__all__` names is public; the modules of this package are not. They are imported on first use, because pytest
loads the plugin, and so this file, in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "BrokerFactory",
    "EmbeddedBroker",
    "EmbeddedCluster",
    "Fault",
    "Faults",
    "Node",
    "Record",
    "ReplicaOffsets",
    "Snapshot",
]

if TYPE_CHECKING:
    from kbroker.control.topics.records import Record
    from kbroker.control.topics.replicas import ReplicaOffsets
    from kbroker.testing.cluster import EmbeddedCluster
    from kbroker.testing.embedded import EmbeddedBroker
    from kbroker.testing.factory import BrokerFactory
    from kbroker.testing.faults import Fault, Faults
    from kbroker.testing.nodes import Node
    from kbroker.testing.snapshot import Snapshot
else:
    _MODULES = {
        "BrokerFactory": "kbroker.testing.factory",
        "EmbeddedBroker": "kbroker.testing.embedded",
        "EmbeddedCluster": "kbroker.testing.cluster",
        "Fault": "kbroker.testing.faults",
        "Faults": "kbroker.testing.faults",
        "Node": "kbroker.testing.nodes",
        "Record": "kbroker.control.topics.records",
        "ReplicaOffsets": "kbroker.control.topics.replicas",
        "Snapshot": "kbroker.testing.snapshot",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__():
        return [*globals(), *__all__]
