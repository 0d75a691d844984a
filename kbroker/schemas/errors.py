"""The registry's refusals, with Confluent's codes.

Confluent's Python tests match some words of the messages: "Subject ... not found", "Invalid schema" and the like.
"""

from enum import IntEnum


class RegistryErrorCode(IntEnum):
    SUBJECT_NOT_FOUND = 40401
    VERSION_NOT_FOUND = 40402
    SCHEMA_NOT_FOUND = 40403
    SUBJECT_SOFT_DELETED = 40404
    SUBJECT_NOT_SOFT_DELETED = 40405
    VERSION_SOFT_DELETED = 40406
    VERSION_NOT_SOFT_DELETED = 40407
    SUBJECT_CONFIG_NOT_FOUND = 40408
    SUBJECT_MODE_NOT_FOUND = 40409
    INCOMPATIBLE_SCHEMA = 409
    INVALID_SCHEMA = 42201
    INVALID_VERSION = 42202
    INVALID_COMPATIBILITY_LEVEL = 42203
    INVALID_MODE = 42204
    OPERATION_NOT_PERMITTED = 42205
    REFERENCE_EXISTS = 42206
    ID_DOES_NOT_MATCH = 42207
    INVALID_SUBJECT = 42208
    SCHEMA_TOO_LARGE = 42209
    STORE_ERROR = 50001


class RegistryError(Exception):
    def __init__(self, code: RegistryErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    @property
    def http_status(self) -> int:
        return int(str(self.code.value)[:3])


class InvalidSchema(RegistryError):
    def __init__(self, reason: str) -> None:
        super().__init__(RegistryErrorCode.INVALID_SCHEMA, f"Invalid schema: {reason}")


class CodingError(ValueError):
    """Bytes that a schema does not decode, or a value that it does not encode."""
