"""Keys and values to JSON and back, with the broker's own registry. Only the look-ups run on the loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec

from kbroker.control.schemas.registry import Registry
from kbroker.control.topics.record_json import Encode
from kbroker.schemas.coding import Headers, MessageCoder, SchemaId, Undecoded, schema_id_of
from kbroker.schemas.errors import CodingError, RegistryError
from kbroker.schemas.json_text import read_json, write_json
from kbroker.schemas.model import SchemaType, Version
from kbroker.schemas.parser import Source
from kbroker.schemas.queries import get_by_id_or_guid, get_version
from kbroker.schemas.settings import resolve_alias
from kbroker.schemas.sources import source_of
from kbroker.schemas.state import RegistryState

ResultT = TypeVar("ResultT")

_NO_REGISTRY = "This broker runs no Schema Registry; start it with --registry."


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """Of data that carries a schema id. It has either `json` or `error`."""

    id: SchemaId
    type: SchemaType | None = None
    subject: str | None = None
    version: int | None = None
    name: str | None = None
    json: str | None = None
    is_cut: bool = False
    error: str | None = None


class Coding:
    def __init__(self, registry: Registry | None) -> None:
        self.registry = registry
        # Its own, so that a slow message holds up neither a registration nor the disk's syncs.
        self._threads = ThreadPoolExecutor(2, "kbroker-coding")

    def require_registry(self) -> Registry:
        if self.registry is None:
            raise CodingError(_NO_REGISTRY)
        return self.registry

    async def off_loop(self, work: Callable[[], ResultT]) -> ResultT:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def encoder_for(self, subject: str) -> Encode:
        """With the subject's latest version, and to be called off the loop. Raises CodingError and RegistryError."""
        version, coder = await self.coder_for(lambda state: get_version(state, resolve_alias(state, subject)))

        def encode(json: bytes, message_name: str | None) -> bytes:
            try:
                return coder.encode(version.id, read_json(json), message_name=message_name).data
            except ValueError as error:
                raise CodingError(f"Cannot encode with the subject {subject!r}: {_printable(str(error))}") from None

        return encode

    async def coder_for(self, find: Callable[[RegistryState], Version]) -> tuple[Version, MessageCoder]:
        def with_source(state: RegistryState, _: object) -> tuple[Version, Source]:
            version = find(state)
            return version, source_of(state, version)

        registry = self.require_registry()
        version, source = await registry.ask(with_source)
        return version, MessageCoder(lambda _: source, registry.parser)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class TopicDecoder:
    """Remembers what each id stands for. That can change, so make one for each request."""

    def __init__(self, coding: Coding, topic: str) -> None:
        self.can_decode = coding.registry is not None
        self._coding = coding
        self._topic = topic
        self._known: dict[tuple[SchemaId, bool], tuple[Version, MessageCoder] | str] = {}

    async def read(self, data: bytes | None, headers: Headers, *, is_key: bool) -> Reading | None:
        """None if the data carries no id."""
        schema_id = schema_id_of(data, headers, is_key=is_key)
        if not schema_id:  # ids start from 1, and every small 64-bit number would seem to carry 0
            return None
        if (schema_id, is_key) not in self._known:
            self._known[schema_id, is_key] = await self._look_up(schema_id, is_key)
        known = self._known[schema_id, is_key]
        if isinstance(known, str):
            return Reading(schema_id, error=known)
        version, coder = known
        label = Reading(schema_id, version.schema.type, version.subject, version.version)

        def decode() -> Reading:
            decoded = coder.decode(data, headers, is_key=is_key)
            if isinstance(decoded, Undecoded):
                return msgspec.structs.replace(label, error=_printable(decoded.reason))
            return msgspec.structs.replace(label, name=decoded.name, json=_printable(write_json(decoded.value)))

        return await self._coding.off_loop(decode)

    async def _look_up(self, schema_id: SchemaId, is_key: bool) -> tuple[Version, MessageCoder] | str:
        subject = f"{self._topic}-{'key' if is_key else 'value'}"

        def find(state: RegistryState) -> Version:
            found = get_by_id_or_guid(state, schema_id, subject)
            # Subjects share a schema's id, and the topic's own is the one that a reader expects.
            return next((each for each in state.versions(subject) if each.guid == found.guid), found)

        try:
            return await self._coding.coder_for(find)
        except (CodingError, RegistryError) as error:
            return str(error)


def _printable(text: str) -> str:
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()
