"""Chaos, and what a test asks at its end: whether it may pass, and what happened if it failed."""

from http import HTTPStatus

from aiohttp import web
from msgspec import Struct

from kbroker.control.diagnosis.report import chaos_lines, failure_lines
from kbroker.web.http.exchange import Input, Refusal, body_of, controlled, reply
from kbroker.web.http.openapi import answers
from kbroker.web.http.restarts import works_while_stopped
from kbroker.web.state.console import CONSOLE

routes = web.RouteTableDef()

_NOT_RECORDED = "No events are recorded; POST /api/timeline begins that."


class _NewChaos(Input, frozen=True):
    seed: int


class ChaosView(Struct):
    seed: int | None
    fired: dict[str, int]


@routes.post("/api/chaos")
@answers()
@works_while_stopped
async def begin_chaos(request: web.Request) -> web.Response:
    """Gives clients the trouble that a healthy cluster can cause. The seed decides which requests meet it."""
    await controlled(request).trial.begin_chaos((await body_of(request, _NewChaos)).seed)
    return reply({})


@routes.delete("/api/chaos")
@answers(ChaosView)
@works_while_stopped
async def end_chaos(request: web.Request) -> web.Response:
    """Returns how often each of its faults fired."""
    trial = controlled(request).trial
    await body_of(request, Input)
    await trial.end_chaos()
    return reply(ChaosView(trial.seed, trial.fired))


@routes.post("/api/timeline")
@answers()
async def begin_timeline(request: web.Request) -> web.Response:
    """Records the latest events from now on, which slows every request. A clear or a reset begins it anew."""
    console = controlled(request)
    await body_of(request, Input)
    with console.watching_fetches():  # or the first wait for an idle consumer would last until its next fetch
        async with console.watching_appends():  # both then stay open
            console.trial.begin_timeline()
    return reply({})


@routes.get("/api/timeline")
@answers(str, HTTPStatus.OK, "text/plain")
@works_while_stopped
async def read_timeline(request: web.Request) -> web.Response:
    """Text for the report of a failed test: the latest events, the likely causes, and what chaos did."""
    console, trial = request.app[CONSOLE], request.app[CONSOLE].trial
    lines = failure_lines(trial.timeline.lines() if trial.timeline else [_NOT_RECORDED], console.likely_causes())
    if trial.seed is not None:
        lines += chaos_lines(trial.fired, trial.seed)
    return web.Response(text="".join(f"{line}\n" for line in lines))


@routes.get("/api/check")
@answers()
@works_while_stopped
async def check(request: web.Request) -> web.Response:
    """Answers 412 if a fault never fired or the broker hit a bug, since the last clear or reset."""
    console = request.app[CONSOLE]
    if bug := console.trial.first_bug:
        cause = f"kbroker hit a bug, which is no fault of the test: {bug.description}: {bug.exception!r}."
        raise Refusal(HTTPStatus.PRECONDITION_FAILED, cause)
    if unfired := [str(rule) for rule in console.faults.values() if not rule.fired]:
        cause = f"A fault never fired, as no such request came: {'; '.join(unfired)}."
        raise Refusal(HTTPStatus.PRECONDITION_FAILED, f"{cause} Wait for the client to send one, or delete the fault.")
    return reply({})
