"""SCRAM (RFC 5802) as Kafka has it: no channel binding, and passwords taken as they are, without SASLprep."""

import hashlib
import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Callable

from kbroker.security.sasl import Exchange, LoggedIn, LoginFailed, bad_credentials, check_acts_as_itself
from kbroker.security.scram_credential import ScramCredential

_HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
_CLIENT_FIRST = r"[ny],(?:a=(?P<acts_as>[^,]*))?,(?P<bare>n=(?P<user>[^,]+),r=(?P<nonce>[^,]+)(?:,.*)?)"
_CLIENT_FINAL = r"(?P<bare>c=[^,]*,r=(?P<nonce>[^,]+)(?:,[^,]*)*?),p=(?P<proof>[A-Za-z0-9+/]{43}=|[A-Za-z0-9+/]{86}==)"


class Scram:
    """The arithmetic of one mechanism, which the client shares."""

    def __init__(self, mechanism: str) -> None:
        self.mechanism = mechanism
        self._hash_name = _HASHES[mechanism]

    def salt(self, password: str, salt: bytes, iterations: int) -> bytes:
        return hashlib.pbkdf2_hmac(self._hash_name, password.encode(errors="surrogateescape"), salt, iterations)

    def credential(self, salted_password: bytes, salt: bytes, iterations: int) -> ScramCredential:
        stored_key = self.hash(self.client_key(salted_password))
        return ScramCredential(salt, iterations, stored_key, self._sign(salted_password, "Server Key"))

    def client_key(self, salted_password: bytes) -> bytes:
        return self._sign(salted_password, "Client Key")

    def mask(self, key_or_proof: bytes, credential: ScramCredential, transcript: str) -> bytes:
        """Turns the client's key into its proof, and back."""
        signature = self._sign(credential.stored_key, transcript)
        return bytes(a ^ b for a, b in zip(key_or_proof, signature, strict=False))

    def server_final(self, credential: ScramCredential, transcript: str) -> bytes:
        return b"v=" + b64encode(self._sign(credential.server_key, transcript))

    def hash(self, data: bytes) -> bytes:
        return hashlib.new(self._hash_name, data).digest()

    def _sign(self, key: bytes, text: str) -> bytes:
        return hmac.digest(key, text.encode(), self._hash_name)


def scram(algorithm: Scram, find: Callable[[str], ScramCredential | None], server_nonce: str) -> Exchange:
    told = (
        "Authentication failed during authentication due to invalid credentials "
        f"with SASL mechanism {algorithm.mechanism}"
    )
    if not (first := re.fullmatch(_CLIENT_FIRST, (yield b""))):
        raise LoginFailed(told, "its first message is not SCRAM")
    user = _unescape(first["user"])
    if not (credential := find(user)):
        raise bad_credentials(told, user, exists=False)
    check_acts_as_itself(user, _unescape(first["acts_as"] or ""))
    nonce = first["nonce"] + server_nonce
    server_first = f"r={nonce},s={b64encode(credential.salt).decode()},i={credential.iterations}"

    final = re.fullmatch(_CLIENT_FINAL, (yield server_first.encode()))
    # librdkafka before 2.6.1 puts its own nonce in twice.
    if not final or final["nonce"] not in (nonce, first["nonce"] + nonce):
        raise LoginFailed(told, "its final message does not answer the challenge")
    transcript = f"{first['bare']},{server_first},{final['bare']}"
    client_key = algorithm.mask(b64decode(final["proof"]), credential, transcript)
    if not hmac.compare_digest(algorithm.hash(client_key), credential.stored_key):
        raise bad_credentials(told, user, exists=True)
    return LoggedIn(user, algorithm.server_final(credential, transcript))


def _unescape(name: str) -> str:
    return name.replace("=2C", ",").replace("=3D", "=")
