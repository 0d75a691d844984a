"""The registry's web server: its routes, and how each kind of failure is answered."""

from itertools import product

from aiohttp import web
from aiohttp.typedefs import Handler

from kbroker.control.schemas.registry import Registry
from kbroker.schemas.errors import RegistryError
from kbroker.web.http.exchange import Refusal
from kbroker.web.http.guard import check_caller
from kbroker.web.http.server import HttpServer, answer_failure
from kbroker.web.registry import schemas, settings, subjects
from kbroker.web.registry.exchange import REGISTRY, refuse
from kbroker.web.registry.login import check_login
from kbroker.web.state.options import RegistryOptions

_MAX_BODY_BYTES = 8 * 1024 * 1024  # JSON's escapes can make a schema six times as long


def registry_site(registry: Registry, options: RegistryOptions) -> HttpServer:
    @web.middleware
    async def answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            check_caller(request, options.allowed_hosts, "Schema Registry")
            if options.token is not None:
                await check_login(request, registry.cluster, options.token)
            return await handler(request)
        except RegistryError as error:
            return refuse(error.http_status, error.message, error.code)
        except Refusal as refusal:
            return refuse(refusal.status, str(refusal))
        except Exception as error:
            return answer_failure(request, error, refuse)

    app = web.Application(middlewares=[answer_failures], client_max_size=_MAX_BODY_BYTES)
    app[REGISTRY] = registry
    routes = [*subjects.routes, *schemas.routes, *settings.routes]
    for route, prefix, ending in product(routes, ("", "/contexts/{context}"), ("", "/")):
        assert isinstance(route, web.RouteDef)
        # aiohttp's own pattern for a part of a path leaves out braces, which a subject may have.
        if path := (prefix + route.path).rstrip("/").replace("}", ":[^/]+}") + ending:
            app.router.add_route(route.method, path, route.handler)
    return HttpServer(app, refuse, 'Basic realm="kbroker"', options.tls)
