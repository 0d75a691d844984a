"""The operations of IncrementalAlterConfigs, on values that are still text."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from kbroker.config.entry import ConfigError, as_text, shorten
from kbroker.config.setting import Setting
from kbroker_protocol.schema import MAX_STRING_BYTES


class EditOperation(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


class Edit(NamedTuple):
    name: str
    operation: EditOperation
    value: str


def edited(values: Mapping[str, str], edits: Iterable[Edit], table: Mapping[str, Setting[Any]]) -> dict[str, str]:
    """A new mapping, whose values are yet to be checked. Raises ConfigError."""
    result = dict(values)
    for edit in edits:
        if edit.operation is EditOperation.SET:
            result[edit.name] = edit.value
        elif edit.operation is EditOperation.DELETE:
            result.pop(edit.name, None)
        else:
            result[edit.name] = _edited_list(result.get(edit.name), edit, table.get(edit.name))
        if len(result.get(edit.name, "").encode()) > MAX_STRING_BYTES:
            raise ConfigError(f"The value of {shorten(edit.name)} would be longer than {MAX_STRING_BYTES} bytes")
    return result


def _edited_list(current: str | None, edit: Edit, row: Setting[Any] | None) -> str:
    if row is None or row.value_type.kafka_type != "LIST":
        raise ConfigError(f"Cannot {edit.operation.name} with {shorten(edit.name)}: it is not a list; use SET")
    if current is None:
        # As in Kafka, the list starts from the built-in default, whatever the broker has been given.
        current = as_text((row, *row.synonyms)[-1].default or "")
    items, changes = _items(current), _items(edit.value)
    if edit.operation is EditOperation.APPEND:
        return ",".join(items | changes)
    return ",".join(item for item in items if item not in changes)


def _items(text: str) -> dict[str, None]:
    return dict.fromkeys(filter(None, map(str.strip, text.split(","))))
