"""Records with schemas as JSON, in both directions: what `consume --decode` prints, `produce --subject` reads."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw

from kbroker.cli.rendering.output import encode_json
from kbroker.cli.rendering.record_json import parse_record, to_document
from kbroker.cli.rendering.record_printers import Printer
from kbroker.client.coding import Decoder, Encoder
from kbroker.client.consumer import Received
from kbroker.client.registry import RegistryClient
from kbroker.schemas.coding import KEY_HEADER, VALUE_HEADER, Undecoded, is_first_message
from kbroker.schemas.model import SchemaType
from kbroker_protocol.records import Record

_ID_HEADERS = {"key": KEY_HEADER, "value": VALUE_HEADER}


class DecodingPrinters:
    def __init__(self, registry: RegistryClient, topic: str) -> None:
        registry.check_access()
        self._topic = topic
        self._decoders = {part: Decoder(registry, topic, is_key=part == "key") for part in _ID_HEADERS}

    def json_lines(self, records: Sequence[Received]) -> bytes:
        lines = []
        for partition, record in records:
            document = {"topic": self._topic, "partition": partition, **to_document(record)}
            for part in _ID_HEADERS:
                if fields := self._fields(record, part):
                    if part in fields:
                        document.pop(f"{part}_base64", None)
                    document |= fields
            lines.append(encode_json(document) + b"\n")
        return b"".join(lines)

    def values(self, records: Sequence[Received]) -> bytes:
        """Each line is JSON, or empty for a null, whatever the bytes were."""
        return b"".join(self._value_line(record) + b"\n" for _, record in records)

    def in_table(self, table: Printer) -> Printer:
        def as_shown(record: Record) -> Record:
            key, value = self._cell(record, "key", record.key), self._cell(record, "value", record.value)
            return msgspec.structs.replace(record, key=key, value=value)

        return lambda records: table([(partition, as_shown(record)) for partition, record in records])

    def _value_line(self, record: Record) -> bytes:
        fields = self._fields(record, "value")
        if "value_error" in fields:
            as_bytes = {name: each for name, each in to_document(record).items() if name.startswith("value")}
            return encode_json(as_bytes | fields)
        return encode_json(fields["value"]) if fields else b""

    def _cell(self, record: Record, part: str, data: bytes | None) -> bytes | None:
        fields = self._fields(record, part)
        if reason := fields.get(f"{part}_error"):
            return (data or b"") + f" (not decoded: {reason})".encode()
        return encode_json(fields[part]) if fields else data

    def _fields(self, record: Record, part: str) -> dict[str, object]:
        """Empty for a null, and for a key with no schema id: most keys are plain."""
        decoded = self._decoders[part](record)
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


class RecordEncoder:
    """Its methods raise ValueError, with the reason."""

    def __init__(
        self, registry: RegistryClient, key_subject: str | None, subject: str | None, message_name: str | None
    ) -> None:
        self._key = None if key_subject is None else Encoder(registry, key_subject)
        self._value = None if subject is None else Encoder(registry, subject, message_name)

    def encode(self, record: Record) -> Record:
        """For a record whose key and value are JSON text."""
        if self._key and record.key is not None:
            record.key = self._key(record.key)
        if self._value and record.value is not None:
            record.value = self._value(record.value)
        return record

    def parse_record(self, line: bytes, now_ms: int) -> tuple[Record, int | None]:
        try:
            fields = msgspec.json.decode(line, type=dict[str, Raw])
        except (msgspec.DecodeError, RecursionError):
            return parse_record(line, now_ms)  # which says what is wrong
        encoded: dict[str, bytes] = {}
        for part, encoder, flag in ("key", self._key, "--key-subject"), ("value", self._value, "--subject"):
            was_decoded = fields.pop(f"{part}_schema_id", None) is not None
            is_bytes = fields.pop(f"{part}_error", None) is not None or f"{part}_base64" in fields
            message = msgspec.json.decode(fields.pop(f"{part}_message", b"null"))
            if not isinstance(message, str | None):
                raise ValueError(f"{part}_message must be the name of a Protobuf message")
            json = bytes(fields.get(part, b"null"))
            if was_decoded and not encoder:
                raise ValueError(f"its {part} was decoded with a schema; pass {flag} to encode it again")
            if encoder and not is_bytes and (was_decoded or json != b"null"):
                encoded[part] = encoder(json, message)
        record, partition = parse_record(msgspec.json.encode(fields), now_ms)
        record.key, record.value = encoded.get("key", record.key), encoded.get("value", record.value)
        # A reader would believe such a header, and not the id that now comes before the data.
        outdated = {_ID_HEADERS[part] for part in encoded}
        record.headers = [header for header in record.headers if header[0] not in outdated]
        return record, partition
