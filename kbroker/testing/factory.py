"""What the `kafka_broker_factory` fixture gives."""

from collections.abc import Callable, Mapping, Sequence

from kbroker.testing.cluster import EmbeddedCluster
from kbroker.testing.embedded import EmbeddedBroker
from kbroker.testing.snapshot import Snapshot


class BrokerFactory:
    def __init__(self, adopt: Callable[[EmbeddedBroker], None]) -> None:
        self._adopt = adopt

    def __call__(
        self, config: Mapping[str, object] | None = None, *, snapshot: Snapshot | None = None
    ) -> EmbeddedBroker:
        """A running broker, which is closed when the test or fixture that called ends."""
        broker = EmbeddedBroker(config, snapshot=snapshot)
        self._adopt(broker)
        broker.start()
        return broker

    def cluster(
        self,
        config: Mapping[str, object] | None = None,
        *,
        brokers: int | None = None,
        racks: Sequence[str] | None = None,
        snapshot: Snapshot | None = None,
    ) -> EmbeddedCluster:
        """The same for a cluster."""
        cluster = EmbeddedCluster(config, brokers=brokers, racks=racks, snapshot=snapshot)
        self._adopt(cluster)
        cluster.start()
        return cluster
