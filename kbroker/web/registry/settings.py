"""The routes for configs and modes, of a subject, a context or the whole registry."""

from http import HTTPStatus

import msgspec
from aiohttp import web

from kbroker.schemas import settings
from kbroker.schemas.model import Config, Level, Mode
from kbroker.web.http.exchange import Refusal
from kbroker.web.registry.exchange import answer, body_of, change, flag, in_context, reply

routes = web.RouteTableDef()


@routes.get("/config")
@routes.get("/config/{subject}")
async def get_config(request: web.Request) -> web.Response:
    inherits = flag(request, "defaultToGlobal")
    return await answer(request, lambda state: settings.get_config(state, _scope(request), default_to_global=inherits))


@routes.put("/config")
@routes.put("/config/{subject}")
async def set_config(request: web.Request) -> web.Response:
    """Only this route calls the level `compatibility`."""
    body = await body_of(request)
    if (level := body.get("compatibility", body.get("compatibilityLevel"))) is not None:
        body["compatibilityLevel"] = Level.parse(str(level))
    try:
        update = msgspec.convert(body, Config)
    except msgspec.ValidationError as error:
        raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, f"Invalid config: {error}.") from None
    fields = msgspec.to_builtins(
        await change(request, lambda state: settings.set_config(state, _scope(request), update))
    )
    return reply({"compatibility" if name == "compatibilityLevel" else name: value for name, value in fields.items()})


@routes.delete("/config")
@routes.delete("/config/{subject}")
async def delete_config(request: web.Request) -> web.Response:
    return reply(await change(request, lambda state: settings.delete_config(state, _scope(request))))


@routes.get("/mode")
@routes.get("/mode/{subject}")
async def get_mode(request: web.Request) -> web.Response:
    scope, inherits = _scope(request), flag(request, "defaultToGlobal")
    return await answer(request, lambda state: {"mode": settings.get_mode(state, scope, default_to_global=inherits)})


@routes.put("/mode")
@routes.put("/mode/{subject}")
async def set_mode(request: web.Request) -> web.Response:
    mode, force = Mode.parse(str((await body_of(request)).get("mode", ""))), flag(request, "force")
    await change(request, lambda state: settings.set_mode(state, _scope(request), mode, force=force))
    return reply({"mode": mode})


@routes.delete("/mode")
@routes.delete("/mode/{subject}")
async def delete_mode(request: web.Request) -> web.Response:
    return reply({"mode": await change(request, lambda state: settings.delete_mode(state, _scope(request)))})


def _scope(request: web.Request) -> str | None:
    return in_context(request, request.match_info.get("subject", "")) or None
