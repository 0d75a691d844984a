# No position is negative, so the compiled build need not look for one before it checks the bounds.
# cython: wraparound=False
"""The fast check of a batch's records, which builds no objects.

It says either "sound" or "not sure". It never passes what `records.decode_records` refuses, and leaves it to that
careful reader to name a fault, or to accept something unusual.
"""

from kbroker_protocol.varint import read_unsigned, read_varint

# A step that leads out of any buffer, so that an odd length needs no branch of its own.
_ASTRAY = 1 << 40
_NULL = 1
# By the first byte of a length: how far that byte and its share of the length carry us.
_STEP = tuple(_ASTRAY if byte & 1 else 1 + (byte >> 1 & 0x3F) for byte in range(256))
_NULLABLE_STEP = tuple(1 if byte == _NULL else step for byte, step in enumerate(_STEP))
# The same, by the second and last byte.
_SECOND_STEP = tuple(1 + (byte << 6) for byte in range(256))

_MAX_TIMESTAMP_DELTA_BYTES = 9


def scan_records(data: bytes, position: int, count: int, require_keys: bool) -> tuple[int, int] | None:
    """Checks that `data`, from `position` to its end, is `count` records numbered from 0, and at least one.

    Returns their least and greatest timestamp delta, or None if it is not sure.
    """
    try:
        return _walk(data, position, count, require_keys)
    except (IndexError, ValueError):
        return None


def _walk(data: bytes, position: int, count: int, require_keys: bool) -> tuple[int, int] | None:
    """Unrolled, as in pure Python a call per field would double its cost."""
    previous, least, greatest = -1, 2**62, -(2**62)
    for offset_delta in range(0, 2 * count, 2):  # doubled, as every varint is
        # The length; then past the attributes.
        byte = data[position]
        if byte < 128:
            end = position + _STEP[byte]
            position += 2
        elif (second := data[position + 1]) < 128:
            end = position + _STEP[byte] + _SECOND_STEP[second]
            position += 3
        else:
            end = _skip_long_field(data, position)
            position = read_unsigned(data, position)[1] + 1

        # The timestamp delta.
        number = data[position]
        if number < 128:
            position += 1
        elif (second := data[position + 1]) < 128:
            number += second * 128 - 128
            position += 2
        else:
            number, position = read_unsigned(data, position, _MAX_TIMESTAMP_DELTA_BYTES)
        if number != previous:
            previous = number
            number = ~(number >> 1) if number & 1 else number >> 1
            if number > greatest:
                greatest = number
            if number < least:
                least = number

        # The offset delta.
        number = data[position]
        if number < 128:
            position += 1
        elif (second := data[position + 1]) < 128:
            number += second * 128 - 128
            position += 2
        else:
            number, position = read_unsigned(data, position)
        if number != offset_delta:
            return None

        # The key.
        byte = data[position]
        if byte < 128:
            position += _STEP[byte] if require_keys else _NULLABLE_STEP[byte]
        else:
            position = _skip_long_field(data, position)

        # The value.
        byte = data[position]
        if byte < 128:
            position += _NULLABLE_STEP[byte]
        elif (second := data[position + 1]) < 128:
            position += _STEP[byte] + _SECOND_STEP[second]
        else:
            position = _skip_long_field(data, position)

        # The headers.
        remaining = data[position]
        position += 1
        while remaining > 0:
            if remaining > 127:
                return None
            byte = data[position]
            position = position + _STEP[byte] if byte < 128 else _skip_long_field(data, position)
            byte = data[position]
            position = position + _NULLABLE_STEP[byte] if byte < 128 else _skip_long_field(data, position)
            remaining -= 2
        if remaining or position != end:  # an odd count is a negative one
            return None
    return (least, greatest) if position == len(data) and count > 0 else None


def _skip_long_field(data: bytes, position: int) -> int:
    """For a field whose length takes two bytes or more."""
    byte, second = data[position], data[position + 1]
    if second < 128:
        return position + _STEP[byte] + _SECOND_STEP[second]
    size_bytes, position = read_varint(data, position)
    return position + size_bytes if size_bytes >= 0 else _ASTRAY
