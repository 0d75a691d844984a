"""`kafka-console-producer`."""

import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from kbroker.cli.kafka_tools.connecting import client_properties, connect
from kbroker.cli.kafka_tools.options import Options, ToolError
from kbroker.cli.lines import MAX_LINE_BYTES
from kbroker.client.admin import topics
from kbroker.client.records.producer import Producer
from kbroker.config.entry import shorten
from kbroker_protocol.compression import Compression
from kbroker_protocol.records import Record

# They only tune Java's producer. Here every batch is written with acks=all before the next is read.
_TUNING = """batch-size= max-block-ms= max-memory-bytes= max-partition-memory-bytes= message-send-max-retries=
    metadata-expiry-ms= request-required-acks= request-timeout-ms= retry-backoff-ms= socket-buffer-size= sync
    timeout="""
_OPTIONS = f"""bootstrap-server|broker-list= command-config|producer.config= command-property|producer-property= topic=
    reader-property|property= reader-config= compression-codec=? {_TUNING}"""
_CHUNK_BYTES = 256 * 1024


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments, last_wins=True)
    name, compression = options.required("topic"), _compression(options)
    entries = options.properties("reader-property", "reader-config")
    reader = _LineReader({name: str(entry.value) for name, entry in entries.items()})
    with connect(options) as connection:
        producer, number = None, 0
        for lines in _lines_as_they_come():
            # As with Kafka's, a topic is created only for a record.
            producer = producer or Producer(connection, topics.get_or_auto_create(connection, name), compression)
            try:
                for line in lines:
                    number += 1
                    producer.placement.add(number, reader.record_of(line), None)
            except ValueError as error:
                raise ToolError(f"line number {number}: {error}") from None
            finally:
                producer.flush()


def _compression(options: Options) -> Compression:
    entry = client_properties(options).get("compression.type")
    name = str(entry.value) if entry else "none"
    if "compression-codec" in options:
        name = options.one("compression-codec") or "gzip"
    if name.upper() not in Compression.__members__:
        raise ToolError(f"the compression is one of {', '.join(Compression.__members__).lower()}, and not {name!r}")
    return Compression[name.upper()]


def _lines_as_they_come() -> Iterator[list[bytes]]:
    """Those that each read completes. An empty line is a record too."""
    unfinished = bytearray()
    while chunk := sys.stdin.buffer.read1(_CHUNK_BYTES):  # type: ignore[union-attr]
        unfinished += chunk
        if b"\n" in chunk:
            end = unfinished.rfind(b"\n") + 1
            yield bytes(unfinished[:end]).splitlines()
            del unfinished[:end]
        elif len(unfinished) > MAX_LINE_BYTES:
            raise ToolError(f"a line is longer than {MAX_LINE_BYTES // 2**20} MiB")
    if unfinished:
        yield bytes(unfinished).splitlines()


class _LineReader:
    """A line is its headers, its key and its value, of which the first two are there only if they are asked for."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        def text(name: str, default: str) -> bytes:
            return properties.get(name, default).encode()

        def is_on(name: str) -> bool:
            return text(name, "").strip().lower() == b"true"

        self._headers_end = text("headers.delimiter", "\t") if is_on("parse.headers") else None
        self._key_end = text("key.separator", "\t") if is_on("parse.key") else None
        self._header_separator = text("headers.separator", ",")
        self._header_name_end = text("headers.key.separator", ":")
        self._null = text("null.marker", "") if "null.marker" in properties else None
        self._ignores_errors = is_on("ignore.error")

    def record_of(self, line: bytes) -> Record:
        """Raises ValueError."""
        header_text, line = self._split(line, self._headers_end, "headers delimiter")
        key, value = self._split(line, self._key_end, "key separator")
        headers = []
        for pair in re.split(self._header_separator, header_text) if header_text and header_text != self._null else ():
            name, header = self._split(pair, self._header_name_end, "header key separator")
            headers.append((header.decode(), None) if name is None else (name.decode(), self._or_null(header)))
        return Record(self._or_null(key), self._or_null(value), headers, time.time_ns() // 1_000_000)

    def _split(self, text: bytes, separator: bytes | None, what: str) -> tuple[bytes | None, bytes]:
        if separator and separator in text:
            return text.partition(separator)[::2]
        if separator is None or self._ignores_errors:
            return None, text
        raise ValueError(f"No {what} found in {shorten(text.decode(errors='replace'))!r}")

    def _or_null(self, data: bytes | None) -> bytes | None:
        return None if data == self._null else data
