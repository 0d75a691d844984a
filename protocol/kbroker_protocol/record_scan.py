"""The fast check of a batch's records, which builds no objects.

It says either "sound" or "not sure". It never passes what `records.decode_records` refuses, and leaves it to that
careful reader to name a fault, or to accept something unusual.

There are two gears. Records of one shape lie at a fixed stride, so each of their structural bytes forms a column
that one slice can compare. Any others are walked one by one.
"""

from kbroker_protocol.varint import read_unsigned, read_varint

# A step that leads out of any buffer, so that an odd length needs no branch of its own.
_ASTRAY = 1 << 40
_NULL = 1
# By the first byte of a length: how far that byte and its share of the length carry us.
_STEP = tuple(_ASTRAY if byte & 1 else 1 + (byte >> 1 & 0x3F) for byte in range(256))
_NULLABLE_STEP = tuple(1 if byte == _NULL else step for byte, step in enumerate(_STEP))
# The same, by the second and last byte.
_SECOND_STEP = tuple(1 + (byte << 6) for byte in range(128))

# Offset deltas below these limits take one byte, and two.
_ONE_BYTE_DELTAS = 64
_TWO_BYTE_DELTAS = 8192
_DELTA_FIRST_BYTES = bytes(range(0, 128, 2)) + bytes(range(128, 256, 2)) * 127
_DELTA_SECOND_BYTES = b"".join(bytes([byte]) * _ONE_BYTE_DELTAS for byte in range(128))

_MAX_TIMESTAMP_DELTA_BYTES = 9
# Below this many records, slicing columns costs more than walking.
_MIN_RUN = 16


def scan_records(data: bytes, position: int, count: int, require_keys: bool) -> set[int] | None:
    """Checks that `data`, from `position` to its end, is `count` records numbered from 0.

    Returns their distinct timestamp deltas, still zigzag-encoded, or None if it is not sure.
    """
    deltas: set[int] = set()
    index = 0
    try:
        while count - index >= _MIN_RUN and index < _TWO_BYTE_DELTAS:
            run, stride = _scan_run(data, position, index, count, require_keys, deltas)
            if not run:
                break
            index += run
            position += run * stride
        position = _walk(data, position, index, count, require_keys, deltas)
    except (IndexError, ValueError):
        return None
    return deltas if position == len(data) else None


def _walk(data: bytes, position: int, index: int, count: int, require_keys: bool, deltas: set[int]) -> int:
    """Returns the position after the last record, or _ASTRAY. Unrolled, as a call per field would double its cost."""
    step, nullable_step, second_step = _STEP, _NULLABLE_STEP, _SECOND_STEP
    key_step = step if require_keys else nullable_step
    previous_delta = -1
    for offset_delta in range(2 * index, 2 * count, 2):
        # The length; then past the attributes.
        byte = data[position]
        if byte < 128:
            end = position + step[byte]
            position += 2
        elif (second := data[position + 1]) < 128:
            end = position + step[byte] + second_step[second]
            position += 3
        else:
            end = _skip_long_field(data, position)
            position = read_unsigned(data, position)[1] + 1

        # The timestamp delta.
        delta = data[position]
        if delta < 128:
            position += 1
        elif (second := data[position + 1]) < 128:
            delta += second * 128 - 128
            position += 2
        else:
            delta, position = read_unsigned(data, position, _MAX_TIMESTAMP_DELTA_BYTES)
        if delta != previous_delta:
            deltas.add(delta)
            previous_delta = delta

        # The offset delta.
        byte = data[position]
        if byte < 128:
            position += 1
        elif (second := data[position + 1]) < 128:
            byte += second * 128 - 128
            position += 2
        else:
            byte, position = read_unsigned(data, position)
        if byte != offset_delta:
            return _ASTRAY

        # The key.
        byte = data[position]
        position = position + key_step[byte] if byte < 128 else _skip_long_field(data, position)

        # The value.
        byte = data[position]
        if byte < 128:
            position += nullable_step[byte]
        elif (second := data[position + 1]) < 128:
            position += step[byte] + second_step[second]
        else:
            position = _skip_long_field(data, position)

        # The headers. Their count is doubled, as every varint is.
        remaining = data[position]
        position += 1
        if remaining:
            if remaining > 127 or remaining & 1:
                return _ASTRAY
            while remaining:
                byte = data[position]
                position = position + step[byte] if byte < 128 else _skip_long_field(data, position)
                byte = data[position]
                position = position + nullable_step[byte] if byte < 128 else _skip_long_field(data, position)
                remaining -= 2
        if position != end:
            return _ASTRAY
    return position


def _skip_long_field(data: bytes, position: int) -> int:
    size_bytes, position = read_varint(data, position)
    return position + size_bytes if size_bytes >= 0 else _ASTRAY


def _scan_run(data: bytes, start: int, index: int, count: int, require_keys: bool, deltas: set[int]) -> tuple[int, int]:
    """Checks the records that are shaped like the one at `start`. Returns how many (0 if too few), and their size."""
    fixed: list[int] = []  # where that record has its lengths and its header count, which the others must repeat
    end = _note_length(data, start, _STEP, fixed)
    stride = end - start
    if data[start] != data[end]:
        return 0, 0
    last = min(count, _ONE_BYTE_DELTAS if index < _ONE_BYTE_DELTAS else _TWO_BYTE_DELTAS)
    lengths = data[start : start + (last - index) * stride : stride]
    run = len(lengths) - len(lengths.lstrip(lengths[:1]))
    if run < _MIN_RUN:
        return 0, 0
    stop = start + run * stride

    timestamp_at = fixed[-1] + 2
    offset_at = timestamp_at + 1
    if data[timestamp_at] > 127:
        offset_at = read_unsigned(data, timestamp_at, _MAX_TIMESTAMP_DELTA_BYTES)[1]
    position = offset_at + 1
    if data[offset_at:stop:stride] != _DELTA_FIRST_BYTES[index : index + run]:
        return 0, 0
    if index >= _ONE_BYTE_DELTAS:
        if data[position:stop:stride] != _DELTA_SECOND_BYTES[index : index + run]:
            return 0, 0
        position += 1

    position = _note_length(data, position, _STEP if require_keys else _NULLABLE_STEP, fixed)
    position = _note_length(data, position, _NULLABLE_STEP, fixed)
    fixed.append(position)
    position = _note_headers(data, position, fixed) if data[position] else position + 1
    if position != end:
        return 0, 0
    for at in fixed[1:]:
        if data[at:stop:stride].count(data[at]) != run:
            return 0, 0
    if offset_at == timestamp_at + 1:
        is_sound = _collect_short_deltas(data[timestamp_at:stop:stride], deltas)
    else:
        is_sound = _collect_deltas([data[at:stop:stride] for at in range(timestamp_at, offset_at)], deltas)
    return (run, stride) if is_sound else (0, 0)


def _note_length(data: bytes, position: int, step: tuple[int, ...], positions: list[int]) -> int:
    """Notes where the length at `position` lies, and returns the position after its field."""
    positions.append(position)
    if (byte := data[position]) < 128:
        return position + step[byte]
    if (second := data[position + 1]) < 128:
        positions.append(position + 1)
        return position + _STEP[byte] + _SECOND_STEP[second]
    positions += range(position + 1, read_unsigned(data, position)[1])
    return _skip_long_field(data, position)


def _note_headers(data: bytes, position: int, positions: list[int]) -> int:
    doubled_count = data[position]
    if doubled_count > 127 or doubled_count & 1:
        return _ASTRAY
    position += 1
    for _ in range(doubled_count // 2):
        position = _note_length(data, _note_length(data, position, _STEP, positions), _NULLABLE_STEP, positions)
    return position


def _collect_short_deltas(column: bytes, deltas: set[int]) -> bool:
    """Adds varints of one byte, unless one of them is longer. A busy producer's span only a millisecond or two."""
    if not column.isascii():
        return False
    ends = column[:1] + column[-1:]
    deltas.update(ends + column.strip(ends))
    return True


def _collect_deltas(columns: list[bytes], deltas: set[int]) -> bool:
    """Adds the varints that the rows of `columns` spell, unless one of them has another width."""
    for row in set(zip(*columns, strict=True)):
        if row[-1] > 127 or min(row[:-1]) < 128:
            return False
        deltas.add(read_unsigned(bytes(row), 0, _MAX_TIMESTAMP_DELTA_BYTES)[0])
    return True
