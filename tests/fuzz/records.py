"""Targets for what producers send. Checksums and lengths are put right first, or few inputs would get past them."""

import struct
import zlib
from contextlib import suppress

from kbroker_protocol.batch import HEADER_BYTES, MAGIC, checksum, read_header, write_header
from kbroker_protocol.compression import Compression, DecompressionError, compress, decompress
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.legacy import to_batch, to_messages
from kbroker_protocol.record_filter import locate_records
from kbroker_protocol.records import Record, build_batch, read_records
from kbroker_protocol.validation import BatchRules, validate_batch

NOW_MS = 1_750_000_000_000
MAX_BYTES = 2**20
RULES = [
    BatchRules(max_decompressed_bytes=MAX_BYTES, **rules)
    for rules in (
        {},
        {"compact": True},
        {"log_append_time": True},
        {"compression": Compression.LZ4, "timestamp_before_max_ms": 1000, "max_decompressed_record_bytes": 50},
    )
]
RECORD_LISTS = [
    [Record(timestamp_ms=NOW_MS)],
    [Record(b"key", bytes(200), [("name", b"value"), ("null", None)], NOW_MS - 300 * n) for n in range(3)],
    [Record(b"k", b"v", timestamp_ms=NOW_MS + n) for n in range(90)],
]


class Codecs:
    """The first byte picks a codec."""

    def seeds(self):
        for codec in Compression:
            yield bytes([codec]) + compress(codec, b"abc" * 50)
            yield bytes([codec]) + compress(codec, bytes(MAX_BYTES // 32)) * 2

    def check(self, data):
        codec = Compression(data[0] % len(Compression)) if data else Compression.NONE
        with suppress(DecompressionError, KafkaError):
            assert len(decompress(codec, data[1:], MAX_BYTES)) <= MAX_BYTES


class Batches:
    """The first byte picks a topic's rules. The rest is a batch, not yet compressed with the codec that it names."""

    def seeds(self):
        for choice in range(len(RULES)):
            for records in RECORD_LISTS:
                yield bytes([choice]) + build_batch(records)

    def check(self, data):
        rules, batch = RULES[data[0] % len(RULES) if data else 0], bytearray(data[1:])
        accept(bytearray(batch), rules)
        if len(batch) >= HEADER_BYTES:
            header = read_header(batch)
            with suppress(ValueError):
                batch[HEADER_BYTES:] = compress(header.compression, bytes(batch[HEADER_BYTES:]))
            write_header(batch, header)
            accept(batch, rules)


class MessageSets:
    """The first byte picks a codec and a format for a wrapper around the rest."""

    def seeds(self):
        for records in RECORD_LISTS[:2]:
            batch = build_batch(records)
            for magic in (0, 1):
                messages = b"".join(to_messages(read_header(batch), batch, magic, 0))
                yield from (bytes([magic << 2 | codec]) + messages for codec in range(4))

    def check(self, data):
        choice, messages = data[0] if data else 0, with_checksums(data[1:])
        if codec := Compression(choice & 3):
            magic, value = choice >> 2 & 1, compress(codec, messages)
            body = bytes([magic, codec | choice & 8]) + bytes(8 * magic) + struct.pack(">ii", -1, len(value)) + value
            messages = with_checksums(struct.pack(">qii", 0, 4 + len(body), 0) + body)
        try:
            batch = to_batch(messages, RULES[0])
        except KafkaError:
            return
        accept(batch, RULES[0])


def with_checksums(messages):
    mended, position = bytearray(messages), 0
    while position + 16 <= len(mended):
        end = position + 12 + int.from_bytes(mended[position + 8 : position + 12])
        mended[position + 12 : position + 16] = zlib.crc32(mended[position + 16 : end]).to_bytes(4)
        position = end
    return bytes(mended)


def accept(batch, rules):
    """Whatever passes must be what its header says to all who read it later: consumers, compaction and old clients."""
    try:
        header, stored = validate_batch(batch, rules, NOW_MS)
    except KafkaError:
        return
    assert header == read_header(stored)
    assert (header.magic, header.crc, header.size_bytes) == (MAGIC, checksum(stored), len(stored))
    records = list(read_records(stored))
    assert [record.offset for record in records] == list(range(header.last_offset_delta + 1))
    assert header.max_timestamp_ms == max(record.timestamp_ms for record in records)
    assert not rules.compact or all(record.key is not None for record in records)
    places = locate_records(header, decompress(header.compression, stored[HEADER_BYTES:], MAX_BYTES))
    assert [(place.offset, place.key, place.is_tombstone) for place in places] == [
        (record.offset, record.key, record.value is None) for record in records
    ]
    if header.compression is not Compression.ZSTD:
        for magic in (0, 1):
            again = read_records(to_batch(b"".join(to_messages(header, stored, magic, 0)), RULES[0]))
            assert [(each.key, each.value) for each in again] == [(each.key, each.value) for each in records]
