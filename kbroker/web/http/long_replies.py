"""Answers that grow with the broker. They are encoded and sent a piece at a time, so that others are served between."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from typing import Any

import msgspec
from aiohttp import web

from kbroker.control.pacing import Pace

_Items = Iterable[object] | AsyncIterable[object]

_PIECE_BYTES = 256 * 1024
_MARK = b"\0"  # JSON never holds one


class Body:
    def __init__(self) -> None:
        self._pieces = [bytearray()]

    def add(self, data: bytes) -> None:
        if len(self._pieces[-1]) >= _PIECE_BYTES:
            self._pieces.append(bytearray())
        self._pieces[-1] += data

    def response(self, pace: Pace, content_type: str) -> web.Response:
        if len(self._pieces) == 1:
            return web.Response(body=bytes(self._pieces[0]), headers={"Content-Type": content_type})
        headers = {"Content-Type": content_type, "Content-Length": str(sum(map(len, self._pieces)))}
        pieces: AsyncIterator[bytes] = pace.each(map(bytes, self._pieces))
        return web.Response(body=pieces, headers=headers)


async def reply_with_list(pace: Pace, items: _Items, around: Callable[[Any], object]) -> web.Response:
    """`around` makes the whole answer, given what stands for the list."""
    before, after = msgspec.json.encode(around(msgspec.Raw(_MARK))).split(_MARK)
    body = Body()
    body.add(before + b"[")
    separator = b""
    async for item in items if isinstance(items, AsyncIterable) else pace.each(items):
        body.add(separator + msgspec.json.encode(item))
        separator = b","
        await pace.give_way()
    body.add(b"]" + after + b"\n")
    return body.response(pace, "application/json")


async def reply_listing(pace: Pace, name: str, items: _Items) -> web.Response:
    return await reply_with_list(pace, items, lambda listed: {name: listed})
