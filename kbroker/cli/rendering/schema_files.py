"""A schema from a file, as editors save it."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from kbroker.cli.rendering.terminal import BadInput
from kbroker.schemas.json_text import read_json
from kbroker.schemas.limits import MAX_SCHEMA_BYTES
from kbroker.schemas.model import Reference, Schema, SchemaType

# Room for UTF-16 and CRLF. The registry applies the exact limit.
_MAX_FILE_BYTES = 4 * MAX_SCHEMA_BYTES
_TYPE_BY_SUFFIX = {".avsc": SchemaType.AVRO, ".proto": SchemaType.PROTOBUF}
_JSON_SCHEMA_KEYWORDS = {"$schema", "$id", "$ref", "properties", "oneOf", "anyOf", "allOf"}


def read_schema(file: BinaryIO, kind: str | None, references: Sequence[tuple[str, str, int]]) -> Schema:
    name = str(getattr(file, "name", "the input"))
    data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise BadInput(f"{name} is too large: a schema may have {MAX_SCHEMA_BYTES:,} bytes")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{name} is not UTF-8; save it as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    if not text:
        raise BadInput(f"{name} is empty")
    found = SchemaType(kind.upper()) if kind else _type_of(text, Path(name).suffix.lower())
    return Schema(text, found, tuple(Reference(*each) for each in references))


def _type_of(text: str, suffix: str) -> SchemaType:
    if suffix in _TYPE_BY_SUFFIX:
        return _TYPE_BY_SUFFIX[suffix]
    if not text.startswith(("{", "[", '"')):
        return SchemaType.PROTOBUF
    with suppress(ValueError):  # the registry says what is wrong with it
        document = read_json(text)
        if not isinstance(document, dict) or document.get("type") in ("record", "enum", "fixed"):
            return SchemaType.AVRO
        if suffix == ".json" or document.get("type") == "object" or _JSON_SCHEMA_KEYWORDS & document.keys():
            return SchemaType.JSON
    return SchemaType.AVRO
