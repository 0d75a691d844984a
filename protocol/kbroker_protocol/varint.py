"""The zigzag varints inside records."""

_MAX_VARINT_BYTES = 5
_MAX_VARLONG_BYTES = 10


def encode_varint(value: int) -> bytes:
    """Encodes any 64-bit signed number."""
    rest = (value << 1) ^ (value >> 63)
    if rest <= 0x7F:
        return rest.to_bytes()
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def read_unsigned(data: bytes, position: int, max_bytes: int = _MAX_VARINT_BYTES) -> tuple[int, int]:
    """Returns the number's low 64 bits, and the position after it.

    Raises IndexError if it is cut short, ValueError if too long.
    """
    value = 0
    for shift in range(0, 7 * max_bytes, 7):
        byte = data[position]
        position += 1
        value |= (byte & (0x7F if shift < 63 else 1)) << shift
        if byte < 0x80:
            return value, position
    raise ValueError(f"a varint is longer than {max_bytes} bytes")


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    value, position = read_unsigned(data, position)
    return (value >> 1 & 0x7FFF_FFFF) ^ -(value & 1), position


def read_varlong(data: bytes, position: int) -> tuple[int, int]:
    value, position = read_unsigned(data, position, _MAX_VARLONG_BYTES)
    return (value >> 1) ^ -(value & 1), position
