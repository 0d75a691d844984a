"""Client quotas, kept in the metadata log. The dispatcher enforces the byte rates, if `quotas.enforced` is set."""

from collections.abc import Callable, Iterator, Mapping

import msgspec

from kbroker.broker.metadata.metadata_log import MetadataLog

Entity = Mapping[str, str | None]
"""A name for each entity type, such as `user`. None is that type's default."""


class QuotaRecord(msgspec.Struct, frozen=True):
    entity: dict[str, str | None]
    quotas: dict[str, float]


class ClientQuotas:
    def __init__(self, metadata: MetadataLog) -> None:
        self._table, self._records = metadata.open_table("quota", QuotaRecord)
        self.on_emptied: Callable[[], None] | None = None

    def __iter__(self) -> Iterator[QuotaRecord]:
        return iter(self._records.values())

    def of(self, entity: Entity) -> Mapping[str, float]:
        record = self._records.get(_key_of(entity))
        return record.quotas if record else {}

    def alter(self, entity: Entity, changes: Mapping[str, float | None]) -> None:
        """None removes a quota, and an entity goes with its last."""
        key, current = _key_of(entity), self.of(entity)
        quotas = {name: value for name, value in {**current, **changes}.items() if value is not None}
        if quotas:
            record = QuotaRecord(dict(entity), quotas)
            self._table.store(key, record)
            self._records[key] = record
        elif current:
            self._table.store(key, None)
            del self._records[key]
            if not self._records and self.on_emptied:
                self.on_emptied()


def _key_of(entity: Entity) -> str:
    return msgspec.json.encode(entity, order="sorted").decode()
