"""What groups override, kept in the metadata log. As in Kafka, it may precede its group, and outlasts it."""

from collections.abc import Iterator

import msgspec

from kbroker.broker.events import BrokerConfigChanged
from kbroker.broker.metadata.metadata_log import MetadataLog
from kbroker.config import BrokerConfig, ConfigError
from kbroker.config.group import GroupConfig
from kbroker.events import EventBus
from kbroker_protocol.errors import ErrorCode, KafkaError


class GroupConfigRecord(msgspec.Struct, frozen=True):
    configs: dict[str, str]


class GroupConfigs:
    def __init__(self, config: BrokerConfig, events: EventBus, metadata: MetadataLog) -> None:
        self._config = config
        self._table, self._records = metadata.open_table("group-config", GroupConfigRecord)
        self._resolve()
        events.subscribe(BrokerConfigChanged, lambda _: self._resolve())

    def __iter__(self) -> Iterator[str]:
        """The ids of the groups that override something."""
        return iter(self._records)

    def of(self, group_id: str) -> GroupConfig:
        return self._resolved.get(group_id, self._defaults)

    def check(self, values: dict[str, str]) -> GroupConfig:
        try:
            return GroupConfig(self._config, values)
        except ConfigError as error:
            raise KafkaError(ErrorCode.INVALID_CONFIG, str(error)) from None

    def replace(self, group_id: str, values: dict[str, str]) -> None:
        config = self.check(values)
        if values:
            record = GroupConfigRecord(values)
            self._table.store(group_id, record)
            self._records[group_id], self._resolved[group_id] = record, config
        elif group_id in self._records:
            self._table.store(group_id, None)
            del self._records[group_id], self._resolved[group_id]

    def _resolve(self) -> None:
        self._defaults = GroupConfig(self._config, {})
        self._resolved = {
            group_id: GroupConfig(self._config, record.configs, stored=True)
            for group_id, record in self._records.items()
        }
