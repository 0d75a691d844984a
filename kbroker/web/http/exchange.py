"""Between HTTP and typed values: a query or a body comes in checked, and a result or a refusal goes out as JSON."""

import base64
from collections import Counter
from http import HTTPStatus
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web

from kbroker.broker.runtime.safe_writes import Pending, wait_until_safe
from kbroker.broker.topics.topic import Topic
from kbroker.control.wording import quoted
from kbroker.web.state.console import CONSOLE, Console
from kbroker_protocol.errors import ErrorCode, KafkaError

ValueT = TypeVar("ValueT")
InputT = TypeVar("InputT", bound="Input")

Natural = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
TimeoutMs = Annotated[int, msgspec.Meta(ge=0, le=86_400_000)]

UNAVAILABLE_CODES = (
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.REQUEST_TIMED_OUT,
)
"""The request may succeed once the cluster has been mended."""


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt field is refused, where ignoring it would let a test pass for the wrong reason."""


class AboutTopic(Input, frozen=True, kw_only=True):
    topic_id: str | None = None
    """If it is given, the request is refused unless the topic is still that one."""


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def reply(result: object, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=msgspec.json.encode(result) + b"\n", status=status, content_type="application/json")


def refuse(status: int, cause: str) -> web.Response:
    return reply({"error": cause}, status)


def query_of(request: web.Request, kind: type[InputT]) -> InputT:
    if repeated := [name for name, count in Counter(name for name, _ in request.query.items()).items() if count > 1]:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The query has {quoted(repeated[0])} more than once.")
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _bad_input("query", error, kind) from None


async def body_of(request: web.Request, kind: type[InputT]) -> InputT:
    """Every request that changes something calls this, even with no fields: `?partition=0` must not purge them all."""
    if request.query:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"A {request.method} takes no query. {_fields_of('body', kind)}")
    try:
        text = (await request.read()).decode("utf-8-sig")
        return msgspec.json.decode(text or "{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError, web.RequestPayloadError) as error:
        raise _bad_input("body", error, kind) from None


def topic_of(request: web.Request, topic_id: str | None = None) -> Topic:
    return named_topic(request.app[CONSOLE], request.match_info["topic"], topic_id)


def named_topic(console: Console, name: str, topic_id: str | None) -> Topic:
    if (topic := console.cluster.topics.find(name)) is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"There is no topic named {quoted(name)}.")
    if topic_id not in (None, id_of(topic)):
        raise Refusal(HTTPStatus.CONFLICT, f"The topic was deleted, and {quoted(name)} is now another topic.")
    return topic


def id_of(topic: Topic) -> str:
    """As Kafka's tools print it."""
    return base64.urlsafe_b64encode(topic.topic_id).decode().rstrip("=")


def controlled(request: web.Request) -> Console:
    console = request.app[CONSOLE]
    if not console.options.test_controls:
        cause = "This needs a broker started with --test-controls or --temp, or with KBROKER_TEST_CONTROLS=true."
        raise Refusal(HTTPStatus.FORBIDDEN, cause)
    return console


def require_running_broker(console: Console) -> None:
    if not console.cluster.links.running():
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "No broker is running; start one first.")


async def acknowledge(*writes: Pending | None) -> None:
    """Waits, as a Kafka request would, until a change is safe."""
    try:
        await wait_until_safe(*writes)
    except KafkaError as error:
        if error.code in UNAVAILABLE_CODES:
            raise
        raise Refusal(HTTPStatus.INSUFFICIENT_STORAGE, error.message or error.code.name) from None


def _bad_input(part: str, error: Exception, kind: type[Input]) -> Refusal:
    return Refusal(HTTPStatus.BAD_REQUEST, f"The {part} is not valid: {str(error)[:500]}. {_fields_of(part, kind)}")


def _fields_of(part: str, kind: type[Input]) -> str:
    return f"The {part} takes {', '.join(kind.__struct_fields__) or 'no fields'}."
