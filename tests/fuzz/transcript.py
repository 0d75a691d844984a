"""Prints what this build makes of seeded inputs, a line for each, so that two builds can be compared.

The numbers crowd round the places where a C integer would overflow and a Python one would not.
"""

import random
import sys
import zlib

from kbroker_protocol.batch import HEADER_BYTES, read_header, write_header
from kbroker_protocol.compiled import describe_build
from kbroker_protocol.compression import Compression, compress
from kbroker_protocol.record_scan import scan_records
from kbroker_protocol.records import Record, build_batch
from kbroker_protocol.validation import BatchRules, validate_batch
from kbroker_protocol.varint import read_unsigned, read_varint, read_varlong
from tests.fuzz.records import NOW_MS, RULES

EDGES = [
    2**bits + step for bits in (0, 6, 7, 13, 14, 21, 28, 30, 31, 32, 34, 62, 63, 64, 69) for step in (-2, -1, 0, 1)
]
ANY_TIME = BatchRules(timestamp_after_max_ms=2**63 - 1)


def edge(rng, bits):
    """A signed number of that width."""
    return (rng.choice(EDGES) * rng.choice((1, -1)) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def unsigned(number, width=1):
    """Padded to `width` bytes, as a varint may be."""
    width = max(width, -(-number.bit_length() // 7))
    return bytes(number >> 7 * index & 0x7F | (0x80 if index < width - 1 else 0) for index in range(width))


def varint(rng, number, oddness):
    number = 2 * number if number >= 0 else -2 * number - 1
    if rng.random() >= oddness:
        return unsigned(number)
    # Some differ from the right number only in bits that a narrow integer would lose.
    number = rng.choice((number, number + 2**32, number + 2**64, abs(rng.choice(EDGES))))
    return unsigned(number, rng.choice((1, 2, 3, 5, 6, 9, 10, 11)))


def field(rng, oddness):
    size_bytes = rng.choice((-1, 0, 5, 5, 63, 64, 100)) if rng.random() < 0.99 else 8192
    return varint(rng, size_bytes, oddness) + b"\xff" * size_bytes


def record(rng, index, oddness):
    delta = edge(rng, 64) if rng.random() < 4 * oddness else rng.randrange(-100, 9000)
    header_count = rng.choice((0, 1, 2)) if rng.random() < 0.995 else 64
    parts = [b"\0", varint(rng, delta, oddness), varint(rng, index, oddness), field(rng, oddness), field(rng, oddness)]
    parts.append(varint(rng, header_count, oddness))
    parts += (varint(rng, 1, oddness) + b"h" + field(rng, oddness) for _ in range(header_count))
    return varint(rng, sum(map(len, parts)), oddness) + b"".join(parts)


def records(rng):
    count = rng.choice((1, 1, 2, 3)) if rng.random() < 0.97 else 70
    oddness = rng.choice((0, 0.05, 0.2)) / count
    data = b"".join(record(rng, index, oddness) for index in range(count))
    return data[: rng.randrange(len(data))] if rng.random() < 0.03 else data, count


def batch_of(rng, data, count):
    header = read_header(build_batch([Record(timestamp_ms=NOW_MS)]))
    header.attributes = codec = rng.choice((Compression.NONE, Compression.NONE, Compression.LZ4))
    header.record_count, header.last_offset_delta = count, count - 1
    widths = {"base_offset": 64, "base_timestamp_ms": 64, "max_timestamp_ms": 64, "producer_id": 64, "attributes": 16}
    widths |= {"producer_epoch": 16, "base_sequence": 32, "record_count": 32, "last_offset_delta": 32}
    for name, bits in widths.items():
        if rng.random() < (0.2 if "timestamp" in name else 0.03):
            setattr(header, name, edge(rng, bits))
    batch = bytearray(HEADER_BYTES) + compress(codec, data)
    write_header(batch, header)
    if rng.random() < 0.03:
        batch[8:12] = edge(rng, 32).to_bytes(4, signed=True)
    return batch


def validated(batch, rules):
    header, stored = validate_batch(memoryview(batch), rules, NOW_MS)
    return header, zlib.crc32(stored)


def show(function, *arguments):
    try:
        outcome = function(*arguments)
    except IndexError:  # Cython words it differently
        outcome = "IndexError"
    except Exception as error:
        outcome = f"{type(error).__name__} {getattr(error, 'code', '')} {error}"
    print(function.__name__, outcome)


def main(seed, rounds):
    rng = random.Random(seed)
    print(describe_build())
    for _ in range(rounds):
        number = varint(rng, edge(rng, 64), 0.5)[: rng.choice((4, 11, 11, 11))]
        for read in read_unsigned, read_varint, read_varlong:
            show(read, number, 0)
        data, count = records(rng)
        show(scan_records, data, 0, count if rng.random() < 0.95 else edge(rng, 32), rng.random() < 0.2)
        show(validated, batch_of(rng, data, count), rng.choice((*RULES, ANY_TIME, ANY_TIME)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
