"""A parsed Protobuf schema, given as text or as a descriptor in base64.

Both forms come to one descriptor, whose print is the canonical text. So a file and its descriptor share an id, and
comments do not count. A descriptor is printed and compiled too, which proves that its stored text can be read again.
"""

import base64
import re
from typing import Any, Self

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, EncodeError

from kbroker.schemas.errors import CodingError, InvalidSchema
from kbroker.schemas.limits import MAX_NESTING
from kbroker.schemas.parsed import ParsedSchema
from kbroker.schemas.protobuf import compatibility
from kbroker.schemas.protobuf.compiler import ROOT, compile_files
from kbroker.schemas.protobuf.descriptors import default_json_name, messages_of, scope_of
from kbroker.schemas.protobuf.printing import print_file
from kbroker.schemas.varints import read_varint
from kbroker_protocol.varint import encode_varint

# json_format lets these escape for a value of the wrong shape or size.
_JSON_FAULTS = (json_format.Error, AttributeError, OverflowError, RecursionError, TypeError, ValueError)
# Imports that declare no options.
_PLAIN_IMPORT = re.compile(r"google/type/.*|google/protobuf/(?!descriptor|.*_features|.*_options).*")


class ProtobufSchema(ParsedSchema):
    def __init__(self, text: str, imports: tuple[tuple[str, str], ...]) -> None:
        if not text.strip():
            raise InvalidSchema("it is empty.")
        texts: list[tuple[str, str]] = []
        for name, imported in imports:
            texts.append((name, _as_text(imported, texts)))
        self._files = compile_files(_as_text(text, texts), texts)
        self._file = self._files[-1]
        self._pool = _pool_of(self._files)
        self.canonical = print_file(self._file, self._pool)
        self.normalized = print_file(self._file, self._pool, normalize=True)
        self.name = next((name[1:] for name, _ in messages_of(self._file)), None)

    def serialized(self) -> str:
        file = FileDescriptorProto.FromString(self._file.SerializeToString())
        owners = [message for _, message in messages_of(file)]
        for field in (*file.extension, *(field for each in owners for field in (*each.field, *each.extension))):
            if field.json_name == default_json_name(field.name):
                field.ClearField("json_name")
        return base64.b64encode(file.SerializeToString(deterministic=True)).decode()

    def cannot_read(self, writer: Self) -> list[str]:
        return compatibility.cannot_read(self._files, writer._files)

    def decode(self, payload: bytes) -> tuple[Any, str | None]:
        """Gives Protobuf's own JSON mapping, with the fields' names as declared and with the zeros shown."""
        count, position = read_varint(payload, 0)
        if not 0 <= count <= MAX_NESTING:
            raise CodingError(f"The data claims {count} message indexes, so it is not in Confluent's Protobuf format.")
        indexes = []
        for _ in range(count):
            index, position = read_varint(payload, position)
            indexes.append(index)
        name = self._name_at(indexes or [0])
        try:
            value = json_format.MessageToDict(
                self._class(name).FromString(payload[position:]),
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=self._pool,
            )
        except (DecodeError, *_JSON_FAULTS) as error:
            raise CodingError(f"The data does not fit the Protobuf message {name}: {error}") from None
        return value, name

    def encode(self, value: Any, message_name: str | None = None) -> tuple[bytes, bytes]:
        name, indexes = self._find(message_name)
        try:
            if not isinstance(value, dict) and not name.startswith("google.protobuf."):
                raise TypeError("it must be a JSON object.")
            message = json_format.ParseDict(value, self._class(name)(), descriptor_pool=self._pool)
            data = message.SerializeToString(deterministic=True)
        except (EncodeError, *_JSON_FAULTS) as error:
            reason = " ".join(str(error).split())[:500]
            raise CodingError(f"The value does not fit the Protobuf message {name}: {reason}") from None
        return b"\x00" if indexes == [0] else b"".join(map(encode_varint, [len(indexes), *indexes])), data

    def _class(self, name: str) -> Any:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))

    def _name_at(self, indexes: list[int]) -> str:
        name, messages = scope_of(self._file), list(self._file.message_type)
        for index in indexes:
            if 0 <= index < len(messages) and messages[index].options.map_entry:
                # No record is a map's entry, so this writer counted the messages in the text, which has no entries.
                messages = [message for message in messages if not message.options.map_entry]
            if not 0 <= index < len(messages):
                raise CodingError(f"The Protobuf schema has no message at the indexes {indexes}.")
            name, messages = f"{name}.{messages[index].name}", list(messages[index].nested_type)
        return name[1:]

    def _find(self, wanted: str | None) -> tuple[str, list[int]]:
        """A name may leave out the package."""
        scope = scope_of(self._file)
        names = [name for name, message in messages_of(self._file) if not message.options.map_entry]
        found = next((name for name in names if wanted is None or name in (f".{wanted}", f"{scope}.{wanted}")), None)
        if found is None:
            known = ", ".join(name[1:] for name in names[:20]) or "none"
            raise CodingError(f"The Protobuf schema has no message {wanted or 'at all'}. Its messages: {known}.")
        indexes, messages = [], self._file.message_type
        for part in found.removeprefix(scope)[1:].split("."):
            indexes.append([message.name for message in messages].index(part))
            messages = messages[indexes[-1]].nested_type
        return found[1:], indexes


def _as_text(schema: str, imports: list[tuple[str, str]]) -> str:
    # Every statement of a .proto file has a character that base64 lacks.
    if not re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", schema.strip()):
        return schema
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(schema))
        file.name = ROOT
        names = [name for name, _ in messages_of(file)]
        if len(set(names)) < len(names):
            raise InvalidSchema("a message in the descriptor is already defined.")
        has_custom_options = not all(map(_PLAIN_IMPORT.fullmatch, file.dependency))
        return print_file(file, _pool_of(compile_files(file, imports) if has_custom_options else []))
    except (DecodeError, ValueError, IndexError, TypeError, AttributeError) as error:
        raise InvalidSchema(f"it is neither .proto text nor a FileDescriptorProto in base64 ({error}).") from None


def _pool_of(files: list[FileDescriptorProto]) -> Any:
    pool = descriptor_pool.DescriptorPool()
    try:
        # The printer needs the types of the options. Some clients register descriptor.proto itself.
        if not any(name == ".google.protobuf.FileOptions" for file in files for name, _ in messages_of(file)):
            pool.AddSerializedFile(descriptor_pb2.DESCRIPTOR.serialized_pb)
        for file in files:
            pool.AddSerializedFile(file.SerializeToString())
    except (TypeError, KeyError) as error:
        raise InvalidSchema(f"{error}.") from None
    return pool
