"""The brokers of a cluster and its recent elections, and the test controls that break and mend it."""

from collections import Counter
from http import HTTPStatus

from aiohttp import web
from msgspec import Struct

from kbroker.control import brokers
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import partition_of
from kbroker.control.wording import quoted
from kbroker.web.http.exchange import Input, Natural, Refusal, body_of, controlled, reply, topic_of
from kbroker.web.http.long_replies import reply_listing
from kbroker.web.http.openapi import answers
from kbroker.web.routes.topics import PartitionView, partition_view
from kbroker.web.state.console import CONSOLE, Console
from kbroker.web.state.history import Election

routes = web.RouteTableDef()


class _NewLeader(Input, frozen=True):
    broker: Natural


class BrokerView(Struct, kw_only=True):
    id: int
    address: str
    rack: str | None
    is_running: bool
    is_controller: bool
    is_isolated: bool
    is_fenced: bool
    is_replication_held: bool
    leader_count: int
    replica_count: int
    in_sync_count: int


@routes.get("/api/brokers")
@answers(brokers=list[BrokerView])
async def list_brokers(request: web.Request) -> web.Response:
    return reply({"brokers": await broker_views(request.app[CONSOLE])})


@routes.post("/api/brokers/{id:[0-9]{1,10}}/{action}")
@answers(BrokerView)
async def act_on_broker(request: web.Request) -> web.Response:
    """The action is stop, crash, start, isolate, reconnect, hold-replication or release-replication."""
    console, node_id, name = controlled(request), int(request.match_info["id"]), request.match_info["action"]
    await body_of(request, Input)
    if name not in brokers.ACTIONS:
        raise Refusal(HTTPStatus.NOT_FOUND, f"There is no action {quoted(name)}; use {', '.join(brokers.ACTIONS)}.")
    await console.run_alone(lambda: brokers.ACTIONS[name](console.cluster, node_id))
    return reply(next(view for view in await broker_views(console) if view.id == node_id))


@routes.post("/api/topics/{topic}/partitions/{partition:[0-9]{1,10}}/leader")
@answers(PartitionView)
async def move_leader(request: web.Request) -> web.Response:
    """Elects a broker whose replica is in sync."""
    console, wanted = controlled(request), await body_of(request, _NewLeader)
    partition = partition_of(topic_of(request), int(request.match_info["partition"]))
    await console.run_alone(lambda: brokers.move_leader(console.cluster, partition, wanted.broker))
    return reply(partition_view(console.cluster, partition))


@routes.get("/api/elections")
@answers(elections=list[Election])
async def list_elections(request: web.Request) -> web.Response:
    """The latest changes of leader, newest first."""
    console = request.app[CONSOLE]
    return await reply_listing(Pace(console.cluster), "elections", list(reversed(console.history.elections)))


async def broker_views(console: Console) -> list[BrokerView]:
    cluster, links = console.cluster, console.cluster.links
    leaders, replicas, in_sync = Counter[int](), Counter[int](), Counter[int]()
    async for partition in Pace(cluster).each(cluster.topics.partitions()):
        leaders[partition.state.leader] += partition.has_leader
        replicas.update(partition.state.replicas)
        in_sync.update(partition.state.in_sync)
    return [
        BrokerView(
            id=node.id,
            address=address,
            rack=node.config.broker_rack,
            is_running=node.is_running,
            is_controller=node.id == links.controller_id,
            is_isolated=node.is_running and node.id in links.isolated,
            is_fenced=node.id not in links.live,
            is_replication_held=node.is_running and node.id in links.held,
            leader_count=leaders[node.id],
            replica_count=replicas[node.id],
            in_sync_count=in_sync[node.id],
        )
        for node, address in zip(links.nodes.values(), console.bootstrap_servers.split(","), strict=True)
    ]
