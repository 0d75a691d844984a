"""What the Python fixture can do, for tests in other languages. The work is done in `kbroker.control`."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from http import HTTPStatus
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from kbroker.api.dispatch.catalog import SERVED_VERSIONS
from kbroker.broker.cluster import Cluster
from kbroker.broker.events import TimeAdvanced
from kbroker.control import brokers
from kbroker.control.consumers import groups
from kbroker.control.faults.fault_rules import check_rule, find_api, find_error
from kbroker.control.resets.clear import clear
from kbroker.control.resets.reset import reset
from kbroker.control.wording import counted, joined
from kbroker.faults import Effect, FaultRule
from kbroker.web.http.exchange import (
    Input,
    Natural,
    Refusal,
    acknowledge,
    body_of,
    controlled,
    reply,
)
from kbroker.web.http.openapi import answers
from kbroker.web.http.restarts import works_while_stopped
from kbroker.web.state.console import CONSOLE, Console
from kbroker_protocol.errors import ErrorCode, KafkaError

routes = web.RouteTableDef()

_MAX_FAULTS = 1000
_DAY_MS = 86_400_000


class _NewFault(Input, frozen=True):
    api: str
    effect: Literal["error", "delay", "throttle", "disconnect", "drop_response"] = "error"
    error: str | None = None
    delay_ms: Annotated[int, Meta(ge=1, le=_DAY_MS)] | None = None
    throttle_ms: Annotated[int, Meta(ge=1, le=_DAY_MS)] | None = None
    realistic: bool = False
    topic: str | None = None
    partition: Natural | None = None
    group: str | None = None
    client_id: str | None = None
    broker: Natural | None = None
    times: int | None = 1


class _Jump(Input, frozen=True):
    duration_ms: Annotated[int, Meta(ge=1, le=1000 * 365 * _DAY_MS)]


class _Group(Input, frozen=True):
    group: str


class FaultView(Struct):
    id: int
    description: str
    times: int | None
    fired: int


@routes.get("/api/faults")
@answers(faults=list[FaultView])
@works_while_stopped
async def list_faults(request: web.Request) -> web.Response:
    return reply({"faults": [_fault_view(*each) for each in request.app[CONSOLE].faults.items()]})


@routes.post("/api/faults")
@answers(FaultView, HTTPStatus.CREATED)
@works_while_stopped
async def add_fault(request: web.Request) -> web.Response:
    console, wanted = controlled(request), await body_of(request, _NewFault)
    if len(console.faults) >= _MAX_FAULTS:
        raise Refusal(HTTPStatus.CONFLICT, f"There are {_MAX_FAULTS} faults already; delete some, or reset the broker.")
    if wanted.broker is not None:
        brokers.find_node(console.cluster, wanted.broker)
    try:
        rule = _rule(wanted)
    except ValueError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The fault is not valid: {error}") from None
    fault_id = next(console.fault_ids)
    console.faults[fault_id] = rule
    console.cluster.faults.add(rule)
    return reply(_fault_view(fault_id, rule), HTTPStatus.CREATED)


@routes.delete("/api/faults/{id:[0-9]{1,18}}")
@answers(FaultView)
@works_while_stopped
async def remove_fault(request: web.Request) -> web.Response:
    console, fault_id = controlled(request), int(request.match_info["id"])
    await body_of(request, Input)
    rule = console.faults.pop(fault_id, None)
    if rule is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"There is no fault {fault_id}; GET /api/faults lists them.")
    console.cluster.faults.remove(rule)
    return reply(_fault_view(fault_id, rule))


@routes.post("/api/advance-time")
@answers()
async def advance_time(request: web.Request) -> web.Response:
    """Makes all that exists older, and runs the retention, compaction and expiry that become due."""
    cluster, jump = controlled(request).cluster, await body_of(request, _Jump)
    cluster.events.publish(TimeAdvanced(jump.duration_ms))
    await cluster.time_jumps.advance(jump.duration_ms)
    return reply({})


@routes.post("/api/rebalance")
@answers()
async def rebalance(request: web.Request) -> web.Response:
    """Makes the group's members join again."""
    groups.rebalance(controlled(request).cluster, (await body_of(request, _Group)).group)
    return reply({})


@routes.post("/api/reset")
@answers(unfired_faults=list[str])
async def reset_to_empty(request: web.Request) -> web.Response:
    """Removes every topic, group and fault. Close the clients first."""
    return await _start_afresh(request, _reset)


@routes.post("/api/clear")
@answers(unfired_faults=list[str])
async def clear_topics(request: web.Request) -> web.Response:
    """Empties the topics while clients stay open, and removes the faults."""
    return await _start_afresh(request, _clear)


async def _start_afresh(request: web.Request, empty: Callable[[Console, int], Awaitable[None]]) -> web.Response:
    console = controlled(request)
    await body_of(request, Input)
    await console.trial.end_chaos()
    rules, console.faults = console.faults, {}
    for rule in rules.values():
        console.cluster.faults.remove(rule)
    await console.run_shielded(empty(console, len(rules)))
    console.trial.forget()
    return reply({"unfired_faults": [str(rule) for rule in rules.values() if not rule.fired]})


async def _clear(console: Console, _fault_count: int) -> None:
    await clear(console.cluster)
    console.history.forget()
    console.hints.forget()


async def _reset(console: Console, fault_count: int) -> None:
    before = Counter(fault=fault_count) + _contents(console.cluster)
    try:
        await reset(console.cluster)
    except KafkaError as error:
        removed = [counted(count, noun) for noun, count in (before - _contents(console.cluster)).items()]
        done = f" Already done: removed {joined(removed)}." if removed else ""
        cause = (error.message or error.code.name).rstrip(".")
        message = f"Cannot finish the reset: {cause}.{done} Reset again to remove the rest."
        # Whatever the code, since a coordinator has its own for a failed write.
        raise Refusal(HTTPStatus.INSUFFICIENT_STORAGE, message) from None
    console.history.forget()
    console.hints.forget()
    console.trends.stop()
    await acknowledge(console.cluster.metadata.when_safe())


def _contents(cluster: Cluster) -> Counter[str]:
    """How many there are of each thing that a reset removes."""
    things: dict[str, Iterable[object]] = {
        "transaction": cluster.transactions,
        "group": cluster.groups.all_groups(),
        "topic": (topic for topic in cluster.topics if not topic.is_internal),
        "quota": cluster.client_quotas,
        "group configuration": cluster.group_configs,
        "ACL": cluster.acls.authorizer if cluster.acls else (),
    }
    return Counter({noun: len(list(found)) for noun, found in things.items()})


def _rule(wanted: _NewFault) -> FaultRule:
    for effect, field in (("error", "error"), ("delay", "delay_ms"), ("throttle", "throttle_ms")):
        if (wanted.effect == effect) != (getattr(wanted, field) is not None):
            raise ValueError(f'give "{field}" when "effect" is "{effect}", and only then')
    rule = FaultRule(
        find_api(wanted.api, SERVED_VERSIONS),
        Effect[wanted.effect.upper()],
        ErrorCode.NONE if wanted.error is None else find_error(wanted.error),
        wanted.delay_ms or wanted.throttle_ms or 0,
        topic=wanted.topic,
        partition=wanted.partition,
        group=wanted.group,
        client_id=wanted.client_id,
        node_id=wanted.broker,
        times=wanted.times,
        realistic=wanted.realistic,
    )
    check_rule(rule)
    return rule


def _fault_view(fault_id: int, rule: FaultRule) -> FaultView:
    return FaultView(fault_id, str(rule), rule.times, rule.fired)
