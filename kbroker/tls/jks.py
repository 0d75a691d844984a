"""Java's own key store format, JKS: a list of named entries, and then a digest of them and the store's password."""

import hashlib
import io
from typing import NamedTuple

MAGIC = b"\xfe\xed\xfe\xed"

_KEY_ENTRY, _CERTIFICATE_ENTRY = 1, 2
_DIGEST_BYTES = 20
_DIGEST_PHRASE = b"Mighty Aphrodite"


class WrongPassword(Exception):
    pass


class StoreEntry(NamedTuple):
    locked_key: bytes | None
    """None for a trusted certificate."""
    chain: list[bytes]
    """Each in DER."""


def read_entries(content: bytes, password: str | None) -> list[StoreEntry]:
    """As in Java, with no password the digest is not checked. Raises WrongPassword, or ValueError if it is damaged."""
    reader = _Reader(content)
    entries = [reader.entry() for _ in range(reader.number(4))]
    digested, digest = content[: reader.tell()], reader.exactly(_DIGEST_BYTES)
    if password is not None and _digest(password, _DIGEST_PHRASE + digested) != digest:
        raise WrongPassword
    return entries


def unlock(locked_key: bytes, password: str) -> bytes:
    """The key as PKCS8 in DER. Raises WrongPassword, or ValueError if it is damaged."""
    fields, _ = _der_value(locked_key)
    _algorithm, rest = _der_value(fields)
    data, _ = _der_value(rest)
    block, encrypted, check = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:-_DIGEST_BYTES], data[-_DIGEST_BYTES:]
    stream = bytearray()
    while len(stream) < len(encrypted):  # the first block is a salt, and each next one a digest of the last
        stream += (block := _digest(password, block))
    key = bytes(byte ^ mask for byte, mask in zip(encrypted, stream, strict=False))
    if _digest(password, key) != check:
        raise WrongPassword
    return key


def _digest(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be", "surrogatepass") + data).digest()


def _der_value(der: bytes) -> tuple[bytes, bytes]:
    """The content of the first element, and what follows that element."""
    _tag, size = der[:2]
    start = 2
    if size & 0x80:
        start += size & 0x7F
        size = int.from_bytes(der[2:start])
    return der[start : start + size], der[start + size :]


class _Reader(io.BytesIO):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.exactly(len(MAGIC))
        self._version = self.number(4)

    def exactly(self, size_bytes: int) -> bytes:
        if len(data := self.read(size_bytes)) < size_bytes:
            raise ValueError("it is cut off")
        return data

    def number(self, size_bytes: int) -> int:
        return int.from_bytes(self.exactly(size_bytes))

    def entry(self) -> StoreEntry:
        kind, _alias, _created_ms = self.number(4), self.exactly(self.number(2)), self.number(8)
        if kind == _KEY_ENTRY:
            return StoreEntry(self.exactly(self.number(4)), [self._certificate() for _ in range(self.number(4))])
        if kind == _CERTIFICATE_ENTRY:
            return StoreEntry(None, [self._certificate()])
        raise ValueError("an entry is of no known kind")

    def _certificate(self) -> bytes:
        if self._version > 1:
            self.exactly(self.number(2))  # its type, which is X.509
        return self.exactly(self.number(4))
