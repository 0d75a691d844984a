"""Records with schemas as JSON, in both directions: what `consume --decode` prints, `produce --subject` reads."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw

from kbroker.cli.rendering.output import encode_json
from kbroker.cli.rendering.record_printers import Found, Printer
from kbroker.client.schemas.coding import Decoder, Encoder
from kbroker.client.schemas.registry import RegistryClient
from kbroker.control.topics.record_json import Encoders, to_bytes, to_document
from kbroker.schemas.coding import Undecoded, is_first_message
from kbroker.schemas.model import SchemaType
from kbroker_protocol.records import Record

_PARTS = "key", "value"


class DecodingPrinters:
    def __init__(self, registry: RegistryClient, topics: Sequence[str]) -> None:
        registry.check_access()
        self._decoders = {
            (topic, part): Decoder(registry, topic, is_key=part == "key") for topic in topics for part in _PARTS
        }

    def json_lines(self, records: Sequence[Found]) -> bytes:
        lines = []
        for topic, partition, record in records:
            document = {"topic": topic, "partition": partition, **to_document(record)}
            for part in _PARTS:
                if fields := self._fields(topic, record, part):
                    if part in fields:
                        document.pop(f"{part}_base64", None)
                    document |= fields
            lines.append(encode_json(document) + b"\n")
        return b"".join(lines)

    def values(self, records: Sequence[Found]) -> bytes:
        """Each line is JSON, or empty for a null, whatever the bytes were."""
        return b"".join(self._value_line(topic, record) + b"\n" for topic, _, record in records)

    def in_table(self, table: Printer) -> Printer:
        return lambda records: table(
            [(topic, index, self._as_shown(topic, record)) for topic, index, record in records]
        )

    def _as_shown(self, topic: str, record: Record) -> Record:
        key, value = self._cell(topic, record, "key", record.key), self._cell(topic, record, "value", record.value)
        return msgspec.structs.replace(record, key=key, value=value)

    def decoded(self, topic: str, record: Record) -> Record:
        """For searching: JSON in place of what decodes, and a string without its quotes."""
        parts = {part: self._fields(topic, record, part).get(part) for part in _PARTS}
        texts = {part: to_bytes(part, json) for part, json in parts.items() if isinstance(json, Raw)}
        return msgspec.structs.replace(record, **texts)

    def _value_line(self, topic: str, record: Record) -> bytes:
        fields = self._fields(topic, record, "value")
        if "value_error" in fields:
            as_bytes = {name: each for name, each in to_document(record).items() if name.startswith("value")}
            return encode_json(as_bytes | fields)
        return encode_json(fields["value"]) if fields else b""

    def _cell(self, topic: str, record: Record, part: str, data: bytes | None) -> bytes | None:
        fields = self._fields(topic, record, part)
        if reason := fields.get(f"{part}_error"):
            return (data or b"") + f" (not decoded: {reason})".encode()
        return encode_json(fields[part]) if fields else data

    def _fields(self, topic: str, record: Record, part: str) -> dict[str, object]:
        """Empty for a null, and for a key with no schema id: most keys are plain."""
        decoded = self._decoders[topic, part](record)
        if isinstance(decoded, Undecoded):
            # Ids start from 1, and every small 64-bit number would seem to carry 0.
            is_plain = not decoded.schema_id and (part == "key" or record.value is None)
            return {} if is_plain else {f"{part}_error": decoded.reason.encode(errors="backslashreplace").decode()}
        about: dict[str, object] = {f"{part}_schema_id": decoded.schema_id}
        data = record.key if part == "key" else record.value
        if decoded.type is SchemaType.PROTOBUF and not is_first_message(data, record.headers, is_key=part == "key"):
            about[f"{part}_message"] = decoded.name
        try:
            return {part: Raw(encode_json(decoded.value)), **about}
        except UnicodeEncodeError:
            return {f"{part}_error": "it has half of a surrogate pair, which is not Unicode"}


def registry_encoders(
    registry: RegistryClient, key_subject: str | None, subject: str | None, message_name: str | None
) -> Encoders:
    wanted = ("key", key_subject, None), ("value", subject, message_name)
    return {part: Encoder(registry, name, message) for part, name, message in wanted if name is not None}
