"""Java's own key stores: a list of named entries, and then a digest of them and the store's password.

JKS and JCEKS differ in how a key is locked.
"""

import hashlib
import io
from typing import NamedTuple

from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, modes

MAGICS = b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce"

_KEY_ENTRY, _CERTIFICATE_ENTRY, _SECRET_KEY_ENTRY = 1, 2, 3
_MD5_AND_TRIPLE_DES = bytes.fromhex("2b060104012a021301")  # 1.3.6.1.4.1.42.2.19.1
_MAX_ITERATIONS = 5_000_000  # Java's limit
_DIGEST_BYTES = 20
_DIGEST_PHRASE = b"Mighty Aphrodite"


class WrongPassword(Exception):
    pass


class HoldsSecretKey(Exception):
    """That entry is a serialized Java object, whose end cannot be found without reading it."""


class StoreEntry(NamedTuple):
    locked_key: bytes | None
    """None for a trusted certificate."""
    chain: list[bytes]
    """Each in DER."""


def read_entries(content: bytes, password: str | None) -> list[StoreEntry]:
    """As in Java, with no password the digest is not checked. Raises one of the above, or ValueError."""
    reader = _Reader(content)
    entries = [reader.entry() for _ in range(reader.number(4))]
    digested, digest = content[: reader.tell()], reader.exactly(_DIGEST_BYTES)
    if password is not None and _digest(password, _DIGEST_PHRASE + digested) != digest:
        raise WrongPassword
    return entries


def unlock(locked_key: bytes, password: str) -> bytes:
    """The key as PKCS8 in DER. Raises WrongPassword, or ValueError if it is damaged."""
    fields, _ = _der_value(locked_key)
    algorithm, rest = _der_value(fields)
    (name, parameters), (data, _) = _der_value(algorithm), _der_value(rest)
    return _unlock_jceks(data, parameters, password) if name == _MD5_AND_TRIPLE_DES else _unlock_jks(data, password)


def _unlock_jceks(data: bytes, parameters: bytes, password: str) -> bytes:
    salt, rest = _der_value(_der_value(parameters)[0])
    if (iterations := int.from_bytes(_der_value(rest)[0])) > _MAX_ITERATIONS:
        raise ValueError("it asks for too many iterations")
    secret, derived = password.encode(), b""
    for block in (salt[:4], salt[4:]):
        digest = block
        for _ in range(iterations):
            digest = hashlib.md5(digest + secret).digest()
        derived += digest
    padded = Cipher(TripleDES(derived[:24]), modes.CBC(derived[24:])).decryptor().update(data)
    unpadder = padding.PKCS7(64).unpadder()
    try:
        return unpadder.update(padded) + unpadder.finalize()
    except ValueError:
        raise WrongPassword from None


def _unlock_jks(data: bytes, password: str) -> bytes:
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
        self.exactly(len(MAGICS[0]))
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
        if kind == _SECRET_KEY_ENTRY:
            raise HoldsSecretKey
        raise ValueError("an entry is of no known kind")

    def _certificate(self) -> bytes:
        if self._version > 1:
            self.exactly(self.number(2))  # its type, which is X.509
        return self.exactly(self.number(4))
