"""How a wait fails. Each message says what was there instead."""

from collections.abc import Awaitable
from typing import TypeVar

from kbroker.control.wakeups import UNAVAILABLE
from kbroker_protocol.errors import KafkaError

TextT = TypeVar("TextT", bound=str | None)


class WaitTimedOut(Exception):
    pass


class TooManyRecords(Exception):
    pass


async def or_outage(description: Awaitable[TextT]) -> TextT | str:
    try:
        return await description
    except KafkaError as error:
        if error.code not in UNAVAILABLE:
            raise
        return f"cannot tell: {error.message}"
