"""Runs an aiohttp application on sockets that listen already."""

import asyncio
import logging
import socket
from collections.abc import Callable, Sequence
from http import HTTPStatus
from ssl import SSLContext

from aiohttp import web

from kbroker.control.wording import quoted
from kbroker.web.http.guard import RESPONSE_HEADERS

Refuse = Callable[[int, str], web.Response]
"""Makes an error reply from a status and a cause."""

# An open page asks every second, which would bury the broker's own log.
_ACCESS_LOG = logging.Logger("kbroker.web.access", logging.WARNING)
_MAX_URL_BYTES = 256 * 1024  # a cursor has an offset for each partition
_SHUTDOWN_TIMEOUT_S = 0.1  # or a wait would hold up the broker's exit


class HttpServer:
    def __init__(self, app: web.Application, refuse: Refuse, challenge: str, tls: SSLContext | None = None) -> None:
        """`challenge` tells a caller who is refused with 401 how to log in."""
        self._refuse = refuse
        self._challenge = challenge
        self._tls = tls
        app.on_response_prepare.append(self._add_headers)
        # Cancellation ends a search or a wait whose caller has gone.
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_TIMEOUT_S)
        self._servers: list[asyncio.Server] = []

    async def open(self, sockets: Sequence[socket.socket]) -> None:
        await self._runner.setup()
        loop, manager = asyncio.get_running_loop(), self._runner.server
        assert manager is not None

        def connect() -> _Connection:
            connection = _Connection(manager, loop=loop, access_log=_ACCESS_LOG, max_line_size=_MAX_URL_BYTES)
            connection.refuse = self._refuse
            return connection

        self._servers = [await loop.create_server(connect, sock=listening, ssl=self._tls) for listening in sockets]

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        await self._runner.cleanup()

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        for name, value in RESPONSE_HEADERS.items():
            response.headers.setdefault(name, value)
        if response.status == HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = self._challenge


class _Connection(web.RequestHandler):
    refuse: Refuse

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """Bytes that are not HTTP reach no middleware, and would be answered in plain text and logged as a bug."""
        if status != HTTPStatus.BAD_REQUEST:
            return super().handle_error(request, status, exc, message)
        response = self.refuse(status, f"This is not a valid HTTP request: {quoted(message)}.")
        response.force_close()
        return response


def answer_failure(request: web.Request, error: Exception, refuse: Refuse) -> web.Response:
    """For aiohttp's own refusals. Anything else is a bug."""
    path = quoted(request.path)
    match error:
        case web.HTTPMethodNotAllowed():
            allowed = ", ".join(sorted(error.allowed_methods))
            response = refuse(error.status, f"{path} takes {allowed}, and not {request.method}.")
            response.headers["Allow"] = allowed
            return response
        case web.HTTPNotFound():
            return refuse(error.status, f"There is nothing at {path}. Check the path for a misspelling.")
        case web.HTTPRequestEntityTooLarge():
            return refuse(error.status, f"The body is larger than {request.client_max_size} bytes.")
    what = f"cannot serve {request.method} {path}"
    asyncio.get_running_loop().call_exception_handler({"message": what, "exception": error})
    return refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "The broker hit a bug; its log has the details.")
