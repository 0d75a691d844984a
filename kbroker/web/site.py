"""The console's web server: its routes, its static files, and how each kind of failure is answered."""

import zlib
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from kbroker.broker.runtime.errors import StartupError
from kbroker.schemas.errors import CodingError, RegistryError, RegistryErrorCode
from kbroker.web.http.error_words import explain
from kbroker.web.http.exchange import UNAVAILABLE_CODES, Refusal, refuse
from kbroker.web.http.guard import check_caller, check_token
from kbroker.web.http.openapi import ROUTES
from kbroker.web.http.restarts import RESTARTS, Restarts, works_while_stopped
from kbroker.web.http.server import HttpServer, answer_failure
from kbroker.web.routes import (
    brokers,
    connections,
    controls,
    group_changes,
    groups,
    metrics,
    overview,
    schemas,
    topic_changes,
    topics,
    waits,
)
from kbroker.web.routes.records import pages, sending, whole
from kbroker.web.routes.testing import clients, cluster, restarts, trials
from kbroker.web.state.console import CONSOLE, Console
from kbroker_protocol.errors import ErrorCode, KafkaError

_TOPICS = topics, topic_changes, pages, whole, sending
_TESTING = waits, controls, clients, cluster, restarts, trials
_STATIC = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_KEEP_FOR_GOOD = {"Cache-Control": "max-age=31536000, immutable"}
_MAX_BODY_BYTES = 16 * 1024 * 1024
_STATUS_OF = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: HTTPStatus.NOT_FOUND,
    ErrorCode.GROUP_ID_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.NON_EMPTY_GROUP: HTTPStatus.CONFLICT,
    ErrorCode.NOT_COORDINATOR: HTTPStatus.SERVICE_UNAVAILABLE,
    ErrorCode.TOPIC_ALREADY_EXISTS: HTTPStatus.CONFLICT,
    ErrorCode.MESSAGE_TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    ErrorCode.KAFKA_STORAGE_ERROR: HTTPStatus.INSUFFICIENT_STORAGE,
    ErrorCode.BROKER_ID_NOT_REGISTERED: HTTPStatus.NOT_FOUND,
    ErrorCode.BROKER_NOT_AVAILABLE: HTTPStatus.CONFLICT,
    ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE: HTTPStatus.CONFLICT,
    ErrorCode.ELECTION_NOT_NEEDED: HTTPStatus.CONFLICT,
    ErrorCode.COORDINATOR_NOT_AVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    **dict.fromkeys(UNAVAILABLE_CODES, HTTPStatus.SERVICE_UNAVAILABLE),
}


class Site(HttpServer):
    def __init__(self, console: Console) -> None:
        self._console = console
        app = web.Application(middlewares=[_answer_failures], client_max_size=_MAX_BODY_BYTES)
        app[CONSOLE] = console
        app[RESTARTS] = Restarts(console)
        app[ROUTES] = []
        for module in (overview, brokers, *_TOPICS, groups, group_changes, schemas, connections, metrics, *_TESTING):
            app[ROUTES].extend(module.routes)
        app.add_routes(app[ROUTES])
        _add_files(app)
        super().__init__(app, refuse, "Bearer")

    async def close(self) -> None:
        await super().close()
        await self._console.close()


@web.middleware
async def _answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    options = request.app[CONSOLE].options
    try:
        check_caller(request, options.allowed_hosts, "console")
        check_token(request, options.token)
        async with request.app[RESTARTS].serving(request):
            return await handler(request)
    except Refusal as refusal:
        return refuse(refusal.status, str(refusal))
    except KafkaError as error:
        return refuse(_STATUS_OF.get(error.code, HTTPStatus.BAD_REQUEST), error.message or explain(error.code))
    except CodingError as error:
        return refuse(HTTPStatus.BAD_REQUEST, str(error))
    except RegistryError as error:
        is_unavailable = error.code is RegistryErrorCode.STORE_ERROR
        return refuse(HTTPStatus.SERVICE_UNAVAILABLE if is_unavailable else error.http_status, error.message)
    except StartupError as error:
        return refuse(HTTPStatus.CONFLICT, f"The broker cannot start: {error}")
    except OSError as error:
        return refuse(HTTPStatus.INSUFFICIENT_STORAGE, f"The broker's disk failed: {error}")
    except Exception as error:
        return answer_failure(request, error, refuse)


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
    @works_while_stopped
    async def send(_: web.Request) -> web.Response:
        return web.Response(body=body, headers=headers, content_type=_CONTENT_TYPES[Path(name).suffix], charset="utf-8")

    return send
