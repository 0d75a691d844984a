"""What is kept of a SCRAM password. It can check a login, and cannot make one."""

import msgspec

MIN_ITERATIONS = 4096
MAX_ITERATIONS = 16384
SALT_BYTES = 24


class ScramCredential(msgspec.Struct, frozen=True):
    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes
