"""The web server: its routes, its static files, and how each kind of failure is answered."""

import asyncio
import logging
import socket
import zlib
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from kbroker.broker.runtime.errors import StartupError
from kbroker.control.wording import quoted
from kbroker.web.http.error_words import explain
from kbroker.web.http.exchange import UNAVAILABLE_CODES, Refusal, refuse
from kbroker.web.http.guard import RESPONSE_HEADERS, check_caller, check_token
from kbroker.web.routes import brokers, connections, controls, groups, messages, metrics, overview, topics
from kbroker.web.state.console import CONSOLE, Console
from kbroker_protocol.errors import ErrorCode, KafkaError

# An open page asks every second, which would bury the broker's own log.
_ACCESS_LOG = logging.Logger("kbroker.web.access", logging.WARNING)
_STATIC = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_KEEP_FOR_GOOD = {"Cache-Control": "max-age=31536000, immutable"}
_MAX_BODY_BYTES = 16 * 1024 * 1024
_MAX_URL_BYTES = 256 * 1024  # a cursor has an offset for each partition
_SHUTDOWN_TIMEOUT_S = 0.1  # or a wait would hold up the broker's exit
_STATUS_OF = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: HTTPStatus.NOT_FOUND,
    ErrorCode.GROUP_ID_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.TOPIC_ALREADY_EXISTS: HTTPStatus.CONFLICT,
    ErrorCode.MESSAGE_TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    ErrorCode.KAFKA_STORAGE_ERROR: HTTPStatus.INSUFFICIENT_STORAGE,
    ErrorCode.BROKER_ID_NOT_REGISTERED: HTTPStatus.NOT_FOUND,
    ErrorCode.BROKER_NOT_AVAILABLE: HTTPStatus.CONFLICT,
    ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE: HTTPStatus.CONFLICT,
    ErrorCode.COORDINATOR_NOT_AVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    **dict.fromkeys(UNAVAILABLE_CODES, HTTPStatus.SERVICE_UNAVAILABLE),
}


class Site:
    def __init__(self, console: Console) -> None:
        self._console = console
        app = web.Application(middlewares=[_answer_failures], client_max_size=_MAX_BODY_BYTES)
        app[CONSOLE] = console
        for module in (overview, brokers, topics, messages, groups, connections, controls, metrics):
            app.add_routes(module.routes)
        _add_files(app)
        app.on_response_prepare.append(_add_headers)
        # Cancellation ends a search or a wait whose caller has gone.
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_TIMEOUT_S)
        self._servers: list[asyncio.Server] = []

    async def open(self, sockets: Sequence[socket.socket]) -> None:
        await self._runner.setup()
        loop, manager = asyncio.get_running_loop(), self._runner.server
        assert manager is not None

        def connection() -> _Connection:
            return _Connection(manager, loop=loop, access_log=_ACCESS_LOG, max_line_size=_MAX_URL_BYTES)

        self._servers = [await loop.create_server(connection, sock=listening) for listening in sockets]

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        await self._runner.cleanup()
        await self._console.close()


class _Connection(web.RequestHandler):
    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """Bytes that are not HTTP reach no middleware, and would be answered in plain text and logged as a bug."""
        if status != HTTPStatus.BAD_REQUEST:
            return super().handle_error(request, status, exc, message)
        response = refuse(status, f"This is not a valid HTTP request: {quoted(message)}.")
        response.force_close()
        return response


@web.middleware
async def _answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    options = request.app[CONSOLE].options
    try:
        check_caller(request, options.allowed_hosts)
        check_token(request, options.token)
        return await handler(request)
    except Refusal as refusal:
        return refuse(refusal.status, str(refusal))
    except KafkaError as error:
        return refuse(_STATUS_OF.get(error.code, HTTPStatus.BAD_REQUEST), error.message or explain(error.code))
    except StartupError as error:
        return refuse(HTTPStatus.CONFLICT, f"The broker cannot start: {error}")
    except web.HTTPMethodNotAllowed as error:
        allowed = ", ".join(sorted(error.allowed_methods))
        response = refuse(error.status, f"{quoted(request.path)} takes {allowed}, and not {request.method}.")
        response.headers["Allow"] = allowed
        return response
    except web.HTTPNotFound as error:
        return refuse(error.status, f"There is nothing at {quoted(request.path)}. Check the path for a misspelling.")
    except web.HTTPRequestEntityTooLarge as error:
        return refuse(error.status, f"The body is larger than {_MAX_BODY_BYTES} bytes.")
    except OSError as error:
        return refuse(HTTPStatus.INSUFFICIENT_STORAGE, f"The broker's disk failed: {error}")
    except Exception as bug:
        what = f"cannot serve {request.method} {quoted(request.path)}"
        asyncio.get_running_loop().call_exception_handler({"message": what, "exception": bug})
        return refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "The broker hit a bug; its log has the details.")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in RESPONSE_HEADERS.items():
        response.headers.setdefault(name, value)
    if response.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"


def _add_files(app: web.Application) -> None:
    """The page's files are in a folder named after their contents, so a browser may keep them for good."""
    paths = sorted(path for path in _STATIC.rglob("*") if path.suffix in _CONTENT_TYPES)
    files = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}
    folder = f"static/{zlib.crc32(b''.join(files.values())):08x}/"
    page = files.pop("index.html").replace(b"static/", folder.encode())
    # Or the browser would learn of the modules one level of imports at a time.
    preloads = ", ".join(f"<{folder}{name}>; rel=modulepreload" for name in files if name.endswith(".js"))
    app.router.add_get("/", _file_handler("index.html", page, {"Link": preloads}))
    for name, body in files.items():
        app.router.add_get(f"/{folder}{name}", _file_handler(name, body, _KEEP_FOR_GOOD))


def _file_handler(name: str, body: bytes, headers: dict[str, str]) -> Handler:
    async def send(_: web.Request) -> web.Response:
        return web.Response(body=body, headers=headers, content_type=_CONTENT_TYPES[Path(name).suffix], charset="utf-8")

    return send
