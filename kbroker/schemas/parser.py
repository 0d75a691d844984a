"""From text to a parsed schema. Each format's libraries are imported with its first schema.

A `Source` holds all that parsing needs and cannot change, so everything here may run on any thread.
"""

import threading
from collections import OrderedDict

import msgspec

from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.model import SchemaType
from kbroker.schemas.parsed import ParsedSchema

# What a parsed schema costs beyond its text, in characters of text.
_ENTRY_WEIGHT = 500


class Source(msgspec.Struct, frozen=True, cache_hash=True):
    type: SchemaType
    text: str
    # The name and text of each schema that it refers to, directly or not. Each comes after those that it needs.
    imports: tuple[tuple[str, str], ...] = ()


class Parser:
    """Parses schemas, and remembers those used last. Threads may share one."""

    def __init__(self, max_characters: int = 8_000_000) -> None:
        self._room = max_characters
        self._parsed: OrderedDict[Source, ParsedSchema] = OrderedDict()
        self._lock = threading.Lock()

    def remembered(self, source: Source) -> ParsedSchema | None:
        with self._lock:
            if parsed := self._parsed.get(source):
                self._parsed.move_to_end(source)
            return parsed

    def parse(self, source: Source) -> ParsedSchema:
        """Raises InvalidSchema. It can take long: Protobuf runs protoc."""
        if parsed := self.remembered(source):
            return parsed
        try:
            parsed = _parse(source)
            parsed.canonical.encode()
        except RecursionError:
            raise InvalidSchema("its types are nested too deeply, counting those that it refers to.") from None
        except UnicodeEncodeError:
            raise InvalidSchema("it has half of a surrogate pair, which is not Unicode.") from None
        with self._lock:
            # The canonical text is the one that is stored, and so the one that is asked for next.
            for each in (source, msgspec.structs.replace(source, text=parsed.canonical)):
                if each not in self._parsed:
                    self._parsed[each] = parsed
                    self._room -= _weight(each)
            while self._room < 0 and len(self._parsed) > 2:
                self._room += _weight(self._parsed.popitem(last=False)[0])
        return parsed


def _weight(source: Source) -> int:
    return _ENTRY_WEIGHT + len(source.text) + sum(len(text) for _, text in source.imports)


def _parse(source: Source) -> ParsedSchema:
    if source.type is SchemaType.AVRO:
        from kbroker.schemas.avro.schema import AvroSchema

        return AvroSchema(source.text, source.imports)
    if source.type is SchemaType.JSON:
        from kbroker.schemas.json_schema.schema import JsonSchema

        return JsonSchema(source.text, source.imports)
    try:
        from kbroker.schemas.protobuf.schema import ProtobufSchema
    except ImportError as error:
        raise InvalidSchema(f"Protobuf needs an extra ({error}). Run: pip install 'kbroker[protobuf]'") from None
    return ProtobufSchema(source.text, source.imports)
