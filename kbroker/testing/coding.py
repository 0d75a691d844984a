"""Encodes and decodes a test's messages with its broker's schemas. The slow part runs on the test's own thread."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from kbroker.control.topics.records import Record
from kbroker.schemas.coding import MessageCoder, SchemaId, Undecoded
from kbroker.schemas.errors import RegistryError
from kbroker.schemas.parser import Source
from kbroker.schemas.queries import get_version
from kbroker.schemas.settings import resolve_alias
from kbroker.schemas.sources import source_by_id
from kbroker.schemas.state import RegistryState
from kbroker.testing.host import Host

ResultT = TypeVar("ResultT")


def encode(host: Host, subject: str, value: object, message_name: str | None) -> bytes:
    try:
        latest = _ask(host, lambda state: get_version(state, resolve_alias(state, subject)))
    except RegistryError as error:
        raise ValueError(error.message) from None
    return _coder(host, latest.subject).encode(latest.id, value, message_name=message_name).data


def decode(host: Host, record: Record, *, is_key: bool) -> Any:
    part, data = ("key", record.key) if is_key else ("value", record.value)
    if data is None:
        return None
    decoded = _coder(host, f"{record.topic}-{part}").decode(data, record.headers, is_key=is_key)
    if isinstance(decoded, Undecoded):
        where = f"offset {record.offset} of {record.topic}-{record.partition}"
        raise ValueError(f"cannot decode the {part} at {where}: {decoded.reason}")
    return decoded.value


def _ask(host: Host, query: Callable[[RegistryState], ResultT]) -> ResultT:
    return host.run(lambda cluster: host.sites.use_registry().on(cluster).ask(lambda state, _: query(state)))


def _coder(host: Host, subject: str) -> MessageCoder:
    def fetch(schema_id: SchemaId) -> Source:
        return _ask(host, partial(source_by_id, schema_id=schema_id, subject=subject))

    return MessageCoder(fetch, host.call(lambda cluster: host.sites.use_registry().on(cluster).parser))
