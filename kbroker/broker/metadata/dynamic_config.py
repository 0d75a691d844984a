"""Broker settings changed at run time: stored in the metadata log, then laid over the broker's own `BrokerConfig`."""

from collections.abc import Mapping

import msgspec

from kbroker.broker.events import BrokerConfigChanged, Scope
from kbroker.broker.metadata.metadata_log import MetadataLog
from kbroker.config import BrokerConfig, ConfigError
from kbroker.config.dynamic import check_dynamic_values, is_read_only
from kbroker.events import EventBus
from kbroker_protocol.errors import ErrorCode, KafkaError


class BrokerConfigRecord(msgspec.Struct, frozen=True):
    configs: dict[str, str]


class DynamicConfig:
    def __init__(self, config: BrokerConfig, events: EventBus, metadata: MetadataLog) -> None:
        self._config = config
        self._events = events
        self._table, records = metadata.open_table("broker-config", BrokerConfigRecord)
        self._values = {scope: records[scope].configs if scope in records else {} for scope in Scope}
        if records:
            self._apply()

    def values(self, scope: Scope) -> Mapping[str, str]:
        return self._values[scope]

    def check(self, scope: Scope, values: dict[str, str]) -> None:
        """Makes every check that `replace` makes, and changes nothing."""
        if read_only := sorted(filter(is_read_only, values)):
            message = f"Cannot update these configs dynamically: {', '.join(read_only)}. Set them at start-up."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        planned = self._values | {scope: values}
        try:
            # The cluster's values must hold alone too, since the broker's own can be deleted.
            check_dynamic_values(self._config, planned[Scope.CLUSTER])
            check_dynamic_values(self._config, planned[Scope.CLUSTER] | planned[Scope.BROKER])
        except ConfigError as error:
            raise KafkaError(ErrorCode.INVALID_REQUEST, str(error)) from None

    def replace(self, scope: Scope, values: dict[str, str]) -> None:
        self.check(scope, values)
        self._table.store(scope, BrokerConfigRecord(values) if values else None)
        self._values[scope] = values
        self._apply()
        self._events.publish(BrokerConfigChanged(scope))

    def _apply(self) -> None:
        self._config.set_dynamic(defaults=self._values[Scope.CLUSTER], overrides=self._values[Scope.BROKER])
