"""A row of the table of settings.

Rows are class attributes. A config keeps each value in its own `__dict__`, where it hides the row:
`BrokerConfig.num_partitions` is the row, and `config.num_partitions` is a plain attribute read of the value.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from kbroker.config.entry import Entry
from kbroker.config.value_types import ValueType

T = TypeVar("T")

MIB = 1024**2
GIB = 1024**3
MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS


class Setting(Generic[T]):
    """A name, a type with its range, a default (None if it has none) and a line of help.

    `synonyms` stand in for it when it is not given, the first one first; the last of them supplies the default.
    A synonym in minutes or hours has a `unit_ms`, and stands in for a setting in milliseconds.
    """

    def __init__(
        self,
        name: str,
        value_type: ValueType[T],
        default: object,
        help: str,
        *,
        synonyms: "tuple[Setting[Any], ...]" = (),
        unit_ms: int | None = None,
    ) -> None:
        self.name = name
        self.value_type = value_type
        self.default = default
        self.help = help
        self.synonyms = synonyms
        self.names = frozenset(row.name for row in (self, *synonyms))
        """Those by which an entry can decide it."""
        self.unit_ms = unit_ms

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute = attribute

    if TYPE_CHECKING:

        @overload
        def __get__(self, config: None, owner: type) -> Self: ...
        @overload
        def __get__(self, config: object, owner: type) -> T: ...
        def __get__(self, config: object, owner: type) -> Self | T: ...

    def for_topics(self, name: str, value_type: ValueType[T] | None = None) -> "Setting[T]":
        """The topic setting that overrides this broker setting."""
        return Setting(name, value_type or self.value_type, None, self.help, synonyms=(self, *self.synonyms))

    def for_groups(self, name: str) -> "Setting[T]":
        """The group setting that overrides this broker setting."""
        return self.for_topics(name)

    def parse(self, entry: Entry) -> T:
        try:
            return self.value_type.parse(entry.value)
        except ValueError:
            raise entry.invalid(f"expected {self.value_type.expected}") from None

    def entry_in(self, entries: Mapping[str, Entry]) -> Entry | None:
        """The entry that decides this setting: its own, or else a synonym's."""
        return next((entries[row.name] for row in (self, *self.synonyms) if row.name in entries), None)

    def resolve(self, entries: Mapping[str, Entry]) -> Any:
        """The value that these entries give it."""
        rows = (self, *self.synonyms)
        for row in rows:
            if row.name in entries and (value := row.parse(entries[row.name])) is not None:
                break
        else:
            value = row._parsed_default
        if row is not self and row.unit_ms is not None and value is not None:
            return max(value * row.unit_ms, -1)  # -1 is "no limit" in every unit
        return value

    @cached_property
    def _parsed_default(self) -> T | None:
        """Kept, since each broker's topic, group and listener settings ask again."""
        return None if self.default is None else self.value_type.parse(self.default)


def table_of(config_class: type) -> dict[str, Setting[Any]]:
    """The rows of a class and of its bases, by Kafka name."""
    return {row.name: row for owner in config_class.__mro__ for row in vars(owner).values() if isinstance(row, Setting)}
