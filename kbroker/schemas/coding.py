"""Keys and values in Confluent's wire format, to JSON and back.

The data starts with byte 0 and a 4-byte id, or a header holds byte 1 and a 16-byte GUID. Either form may stand in
either place. Protobuf's message indexes follow the id, wherever that is.
"""

from collections.abc import Callable, Iterable
from typing import Any
from uuid import UUID

import msgspec

from kbroker.schemas.errors import CodingError, RegistryError
from kbroker.schemas.model import SchemaType
from kbroker.schemas.parsed import ParsedSchema
from kbroker.schemas.parser import Parser, Source

KEY_HEADER = "__key_schema_id"
VALUE_HEADER = "__value_schema_id"

# An id, or a GUID.
SchemaId = int | str
Headers = Iterable[tuple[str, bytes | None]]

_PREFIX_BYTES = {b"\x00": 5, b"\x01": 17}


class Decoded(msgspec.Struct, frozen=True):
    schema_id: SchemaId
    type: SchemaType
    # The record's or message's full name, or the JSON Schema's title.
    name: str | None
    value: Any


class Undecoded(msgspec.Struct, frozen=True):
    """The id is None if the data carries none."""

    schema_id: SchemaId | None
    reason: str


class Encoded(msgspec.Struct, frozen=True):
    data: bytes
    headers: tuple[tuple[str, bytes], ...] = ()


def schema_id_of(data: bytes | None, headers: Headers = (), *, is_key: bool = False) -> SchemaId | None:
    """Needs no registry. Other data can start with a zero too, so this is only what the record seems to carry."""
    framed = _unframe(data, headers, is_key)
    return framed[0] if framed else None


def is_first_message(data: bytes | None, headers: Headers = (), *, is_key: bool = False) -> bool:
    """For Protobuf. The indexes [0] have a short form and a long one."""
    framed = _unframe(data, headers, is_key)
    return framed is not None and framed[1].startswith((b"\x00", b"\x02\x00"))


class MessageCoder:
    """`fetch` gives the source of an id or a GUID. If it cannot, it returns None or raises RegistryError.

    It is called for each message, so one that asks a server should remember its answers.
    """

    def __init__(self, fetch: Callable[[SchemaId], Source | None], parser: Parser | None = None) -> None:
        self._fetch = fetch
        self._parser = parser or Parser()
        # Without this, a topic of records with one bad schema would run protoc for each.
        self._invalid: dict[Source, str] = {}

    def decode(self, data: bytes | None, headers: Headers = (), *, is_key: bool = False) -> Decoded | Undecoded:
        framed = _unframe(data, headers, is_key)
        if framed is None:
            return Undecoded(None, "it is null" if data is None else "it carries no schema id")
        schema_id, payload = framed
        try:
            source = self._source(schema_id)
            value, name = self._parse(source).decode(payload)
        except (CodingError, RegistryError) as error:
            return Undecoded(schema_id, str(error))
        return Decoded(schema_id, source.type, name, value)

    def encode(
        self, schema_id: SchemaId, value: Any, *, is_key: bool = False, message_name: str | None = None
    ) -> Encoded:
        """An id goes before the data, and a GUID in a header. Raises CodingError.

        `message_name` picks a Protobuf message other than the file's first.
        """
        try:
            indexes, payload = self._parse(self._source(schema_id)).encode(value, message_name)
        except RegistryError as error:
            raise CodingError(error.message) from None
        if isinstance(schema_id, int):
            return Encoded(b"\x00" + schema_id.to_bytes(4) + indexes + payload)
        return Encoded(payload, ((KEY_HEADER if is_key else VALUE_HEADER, b"\x01" + UUID(schema_id).bytes + indexes),))

    def _source(self, schema_id: SchemaId) -> Source:
        if source := self._fetch(schema_id):
            return source
        raise CodingError(f"Schema {schema_id} not found.")

    def _parse(self, source: Source) -> ParsedSchema:
        if source not in self._invalid:
            try:
                return self._parser.parse(source)
            except RegistryError as error:
                self._invalid[source] = error.message
        raise CodingError(self._invalid[source])


def _unframe(data: bytes | None, headers: Headers, is_key: bool) -> tuple[SchemaId, bytes] | None:
    if data is None:
        return None
    header = dict(headers).get(KEY_HEADER if is_key else VALUE_HEADER)
    start = header or data
    size = _PREFIX_BYTES.get(start[:1])
    if size is None or len(start) < size:
        return None
    schema_id = int.from_bytes(start[1:size]) if size == 5 else str(UUID(bytes=start[1:size]))
    return schema_id, start[size:] + (data if header else b"")
