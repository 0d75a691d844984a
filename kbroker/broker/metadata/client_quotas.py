"""Client quotas, kept in the metadata log so that tools can read back what they set. Nothing enforces them."""

from collections.abc import Iterator, Mapping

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

    def __iter__(self) -> Iterator[QuotaRecord]:
        return iter(self._records.values())

    def alter(self, entity: Entity, changes: Mapping[str, float | None]) -> None:
        """None removes a quota, and an entity goes with its last."""
        key = msgspec.json.encode(entity, order="sorted").decode()
        current = self._records[key].quotas if key in self._records else {}
        quotas = {name: value for name, value in {**current, **changes}.items() if value is not None}
        if quotas:
            record = QuotaRecord(dict(entity), quotas)
            self._table.store(key, record)
            self._records[key] = record
        elif current:
            self._table.store(key, None)
            del self._records[key]
