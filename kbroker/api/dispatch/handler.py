"""What a handler is: a function from a request to its response, and what the dispatcher must know about it.

A handler runs to its end without waiting. Records in its request are views of the receive buffer, and are gone once it
returns. It answers with one of:

- the response;
- None, to send nothing;
- a future of the response, or a `Parked`, when the answer must wait. Closing the connection cancels the future.

One that can take long is written in steps: see `pacing`.

A KafkaError that escapes is turned into a response by the handler's `refuse`.
"""

import asyncio
import enum
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import msgspec

from kbroker.api.dispatch.access import Access
from kbroker.api.dispatch.call import Call
from kbroker_protocol.codec import Chunk
from kbroker_protocol.errors import KafkaError
from kbroker_protocol.schema import Message, Request

RequestT = TypeVar("RequestT", bound=Request[Any])
AnswerT = TypeVar("AnswerT", covariant=True)


class Parked(msgspec.Struct, Generic[AnswerT], frozen=True):
    """An answer that is built once `ready` is done, in the same step that sends it."""

    ready: asyncio.Future[Any]
    finish: Callable[[], AnswerT]


class Disconnect(Exception):
    """Raised by a handler when the protocol's answer is to close the connection."""


class InjectedDisconnect(Disconnect):
    """It was asked for, so it is nothing to warn of."""


Answer = Message | asyncio.Future[Any] | Parked[Any] | None

Reply = list[Chunk] | Parked["Reply"]
"""An answer as the chunks of a response frame, which are none if the request gets no response."""


class Stored(enum.Flag):
    """The broker's own stored state. It decides which node may answer a request, and when: see `safe_replies`."""

    NONE = 0
    METADATA = enum.auto()
    GROUPS = enum.auto()
    SHARES = enum.auto()
    TRANSACTIONS = enum.auto()


class Handler(msgspec.Struct, frozen=True):
    request_type: type[Request[Any]]
    versions: range
    access: Access
    refuse: Callable[[Call, Any, KafkaError], Message | None]
    handle: Callable[[Call, Any], Answer]
    uses: Stored
    add_hints: Callable[[Call, Any], None] | None
    """In a cluster, adds to a response that holds an error where the client should go instead."""
    access_key: Callable[[Call, Any], Hashable] | None
    """For the hot path: all that `access` reads of a request, by which an earlier decision is found again."""
    keep_records: Callable[[Any], None] | None
    """For a request with records: copies them, so that a long ACL check can pause before the handler runs."""


def handles(
    request_type: type[RequestT],
    *,
    versions: range,
    access: Access,
    refuse: Callable[[Call, RequestT, KafkaError], Message | None],
    uses: Stored = Stored.NONE,
    add_hints: Callable[[Call, Any], None] | None = None,
    access_key: Callable[[Call, RequestT], Hashable] | None = None,
    keep_records: Callable[[RequestT], None] | None = None,
) -> Callable[[Callable[[Call, RequestT], Answer]], Handler]:
    return lambda handle: Handler(
        request_type, versions, access, refuse, handle, uses, add_hints, access_key, keep_records
    )
