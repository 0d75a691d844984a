"""Broker settings changed at run time: stored in the metadata log, then laid over each node's `BrokerConfig`.

Values are for one node, or, where the node id is None, defaults for all. A node's own outrank the defaults.
"""

from collections.abc import Mapping

import msgspec

from kbroker.broker.events import BrokerConfigChanged
from kbroker.broker.metadata.metadata_log import MetadataLog
from kbroker.config import BrokerConfig, ConfigError
from kbroker.events import EventBus
from kbroker_protocol.errors import ErrorCode, KafkaError


class BrokerConfigRecord(msgspec.Struct, frozen=True):
    configs: dict[str, str]


class DynamicConfig:
    def __init__(
        self, config: BrokerConfig, node_configs: Mapping[int, BrokerConfig], events: EventBus, metadata: MetadataLog
    ) -> None:
        self._config = config
        self._node_configs = node_configs
        self._events = events
        self._table, records = metadata.open_table("broker-config", BrokerConfigRecord)
        first_id, *other_ids = node_configs
        self._names: dict[int | None, str] = {None: "cluster", first_id: "broker"}
        self._names.update((each, f"broker/{each}") for each in other_ids)
        self._values = {key: records[name].configs if name in records else {} for key, name in self._names.items()}
        if records:
            self._apply()

    def values(self, node_id: int | None) -> Mapping[str, str]:
        return self._values[node_id]

    def check(self, node_id: int | None, values: dict[str, str]) -> None:
        """Makes every check that `replace` makes, and changes nothing."""
        from kbroker.config.dynamic import check_dynamic_values, is_per_broker, is_read_only

        # Kafka allowed this while it had ZooKeeper, and Testcontainers for Rust gives its published port this way.
        may_readvertise = node_id is not None and len(self._node_configs) == 1
        names = values.keys() - ({"advertised.listeners"} if may_readvertise else set())
        if read_only := sorted(filter(is_read_only, names)):
            message = f"Cannot update these configs dynamically: {', '.join(read_only)}. Set them at start-up."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        if node_id is None and (per_broker := sorted(filter(is_per_broker, values))):
            message = f"These configs cannot be defaults for the cluster: {', '.join(per_broker)}. Name a broker."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        if node_id is not None and len(self._node_configs) > 1 and "min.insync.replicas" in values:
            # As in Kafka: the controller and a leader must agree on when the high watermark stands still.
            message = "One broker cannot have its own min.insync.replicas; set it for the cluster or for a topic."
            raise KafkaError(ErrorCode.INVALID_CONFIG, message)
        planned = self._values | {node_id: values}
        try:
            # The defaults must hold alone too, since a node's own values can be deleted.
            for own in planned.values():
                check_dynamic_values(self._config, planned[None] | own)
        except ConfigError as error:
            raise KafkaError(ErrorCode.INVALID_REQUEST, str(error)) from None

    def replace(self, node_id: int | None, values: dict[str, str]) -> None:
        self.check(node_id, values)
        self._table.store(self._names[node_id], BrokerConfigRecord(values) if values else None)
        self._values[node_id] = values
        self._apply()
        self._events.publish(BrokerConfigChanged(node_id))

    def clear(self) -> None:
        for node_id in reversed(self._values):
            if self._values[node_id]:
                self.replace(node_id, {})

    def _apply(self) -> None:
        self._config.set_dynamic(defaults=self._values[None], overrides={})
        for node_id, config in self._node_configs.items():
            config.set_dynamic(defaults=self._values[None], overrides=self._values[node_id])
