"""Keys and values to JSON and back, with a registry's schemas."""

import time

from kbroker.client.errors import ClientError, ConnectionFailed
from kbroker.client.schemas.registry import RegistryClient
from kbroker.schemas.coding import Decoded, MessageCoder, SchemaId, Undecoded
from kbroker.schemas.errors import CodingError, RegistryError
from kbroker.schemas.json_text import read_json
from kbroker.schemas.parser import Source
from kbroker_protocol.records import Record

_RETRY_AFTER_S = 10
_MAX_FAILURES = 10_000


class Decoder:
    """A failure is remembered for a while, so that a topic full of one unknown id does not ask for each record."""

    def __init__(self, registry: RegistryClient, topic: str, *, is_key: bool) -> None:
        self._registry = registry
        self._is_key = is_key
        self._subject = f"{topic}-{'key' if is_key else 'value'}"
        self._coder = MessageCoder(self._fetch)
        self._sources: dict[SchemaId, Source] = {}
        # When to ask again, and the reason until then. None stands for every id.
        self._failures: dict[SchemaId | None, tuple[float, str]] = {}

    def __call__(self, record: Record) -> Decoded | Undecoded:
        return self._coder.decode(record.key if self._is_key else record.value, record.headers, is_key=self._is_key)

    def _fetch(self, schema_id: SchemaId) -> Source:
        if schema_id in self._sources:
            return self._sources[schema_id]
        for scope in schema_id, None:
            if (failure := self._failures.get(scope)) and time.monotonic() < failure[0]:
                raise CodingError(failure[1])
        try:
            source = self._registry.source(self._registry.by_id(schema_id, self._subject), self._subject)
        except (ClientError, RegistryError) as error:
            if len(self._failures) >= _MAX_FAILURES:
                self._failures.clear()
            scope = None if isinstance(error, ConnectionFailed) else schema_id
            self._failures[scope] = time.monotonic() + _RETRY_AFTER_S, str(error)
            raise CodingError(str(error)) from None
        self._sources[schema_id] = source
        return source


class Encoder:
    """Uses the version that is the subject's latest when it is made. Raises ClientError."""

    def __init__(self, registry: RegistryClient, subject: str, message_name: str | None = None) -> None:
        self._latest = registry.version(subject)
        self._message_name = message_name
        try:
            source = registry.source(self._latest, self._latest.subject)
        except RegistryError as error:
            raise ClientError(error.message) from None
        self._coder = MessageCoder(lambda _: source)

    def __call__(self, json: bytes, default_message: str | None = None) -> bytes:
        """Raises ValueError, with the reason."""
        message_name = self._message_name or default_message
        try:
            return self._coder.encode(self._latest.id, read_json(json), message_name=message_name).data
        except ValueError as error:
            raise ValueError(
                f"cannot encode with version {self._latest.version} of subject '{self._latest.subject}': {error}"
            ) from None
