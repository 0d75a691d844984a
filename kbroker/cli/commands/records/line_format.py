"""How `produce` makes a record of a line of its input, or of a whole file."""

import codecs
import os

import msgspec
from msgspec import Raw, Struct

from kbroker.client.errors import did_you_mean
from kbroker.control.topics.record_json import Encoders, parse_record, to_bytes
from kbroker_protocol.records import Record


class _Origin(Struct):
    topic: str | None = None


class LineFormat(Struct, frozen=True, kw_only=True):
    as_json: bool
    key: bytes | None
    key_separator: bytes | None
    key_field: str | None
    headers: list[tuple[str, bytes]]
    partition: int | None
    ignore_partitions: bool
    encoders: Encoders

    @property
    def names_partitions(self) -> bool:
        """Whether each line may choose its own."""
        return self.as_json and self.partition is None and not self.ignore_partitions

    def parse(self, line: bytes, now_ms: int) -> tuple[Record, int | None]:
        """Raises ValueError, with the reason."""
        if self.as_json or self.key_field or self.encoders:
            line = line.removeprefix(codecs.BOM_UTF8)  # only a whole file still has it
        if self.as_json:
            record, partition = parse_record(line, now_ms, self.encoders)
            record.headers = [*record.headers, *self.headers]
            return record, partition if self.names_partitions else self.partition
        key = self.key
        if self.key_separator:
            key, separator, line = line.partition(self.key_separator)
            if not separator:
                raise ValueError(f"it has no {os.fsdecode(self.key_separator)!r} between a key and a value")
        elif self.key_field:
            json = _field(line, self.key_field)
            key = to_bytes("key", json)
            if key is not None and "key" in self.encoders:
                key = bytes(json)  # a string keeps its quotes
        if key is not None and (encode := self.encoders.get("key")):
            key = encode(key, None)
        if encode := self.encoders.get("value"):
            line = encode(line, None)
        return Record(key, line, self.headers, now_ms), self.partition

    def origin(self, line: bytes) -> str | None:
        """For a line that `parse` has taken: the topic that `consume` read it from, if it keeps its partition."""
        if not self.names_partitions:
            return None
        return msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8), type=_Origin).topic


def _field(json: bytes, path: str) -> Raw:
    """Dots lead into nested objects, unless a field has them in its name."""
    rest = path
    while True:
        try:
            fields = msgspec.json.decode(json, type=dict[str, Raw])
        except (ValueError, RecursionError) as error:
            raise ValueError(f"--key-field {path} needs a JSON object: {error}") from None
        if rest in fields:
            return fields[rest]
        name, dot, rest = rest.partition(".")
        if not dot or name not in fields:
            hint = did_you_mean(name, fields)
            raise ValueError(f"it has no field '{path}' for the key" + (hint and f"; {hint}"))
        json = bytes(fields[name])
