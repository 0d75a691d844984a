"""What a test of a cluster asks besides `/api/brokers`: coordinators, unclean elections and one replica's records."""

from http import HTTPStatus

from aiohttp import web

from kbroker.control import brokers
from kbroker.control.pacing import Pace
from kbroker.control.topics.partitions import coordinating_partition, leader_of, partition_of
from kbroker.control.topics.records import read_replica
from kbroker.topics.names import CONSUMER_OFFSETS, TRANSACTION_STATE
from kbroker.web.http.exchange import Input, Natural, Refusal, body_of, controlled, query_of, reply, topic_of
from kbroker.web.http.long_replies import reply_listing
from kbroker.web.http.openapi import answers
from kbroker.web.routes.record_views import RecordView, record_view
from kbroker.web.routes.topics import PartitionView, partition_view
from kbroker.web.state.console import CONSOLE

routes = web.RouteTableDef()

_MAX_RECORDS_RETURNED = 1000


class _Coordinated(Input, frozen=True):
    group: str | None = None
    transactional_id: str | None = None


class _FromOffset(Input, frozen=True):
    offset: Natural = 0


@routes.post("/api/find-coordinator")
@answers(broker=int)
async def find_coordinator(request: web.Request) -> web.Response:
    """Of a group or a transactional id, which need not exist yet. This may create the internal topic for it."""
    cluster, wanted = controlled(request).cluster, await body_of(request, _Coordinated)
    given = (CONSUMER_OFFSETS, wanted.group), (TRANSACTION_STATE, wanted.transactional_id)
    if len(keys := [(topic, key) for topic, key in given if key is not None]) != 1:
        raise Refusal(HTTPStatus.BAD_REQUEST, "Give either group or transactional_id.")
    return reply({"broker": leader_of(cluster, coordinating_partition(cluster, *keys[0])).node_id})


@routes.post("/api/topics/{topic}/partitions/{partition:[0-9]{1,10}}/unclean-election")
@answers(PartitionView)
async def elect_unclean_leader(request: web.Request) -> web.Response:
    """For a partition without a leader: elects a running replica, and so loses the records that it lacks."""
    console = controlled(request)
    await body_of(request, Input)
    partition = partition_of(topic_of(request), int(request.match_info["partition"]))
    await console.run_alone(lambda: brokers.elect_unclean_leader(console.cluster, partition))
    return reply(partition_view(console.cluster, partition))


@routes.get("/api/topics/{topic}/partitions/{partition:[0-9]{1,10}}/replicas/{broker:[0-9]{1,10}}/records")
@answers(records=list[RecordView])
async def read_one_replica(request: web.Request) -> web.Response:
    """Up to 1000 records of one broker's copy, also beyond the high watermark and in open or aborted transactions."""
    cluster, query = request.app[CONSOLE].cluster, query_of(request, _FromOffset)
    index, node_id = int(request.match_info["partition"]), int(request.match_info["broker"])
    partition = partition_of(topic_of(request), index)
    if node_id not in (replicas := partition.state.replicas):
        raise Refusal(
            HTTPStatus.NOT_FOUND, f"Broker {node_id} has no replica of {partition.name}; ask {list(replicas)}."
        )
    records = await read_replica(cluster, partition, node_id, query.offset, _MAX_RECORDS_RETURNED)
    return await reply_listing(Pace(cluster), "records", (record_view(each, index) for each in records))
