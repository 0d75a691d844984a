"""What chaos adds on a cluster: real failovers and rolling restarts.

As with its faults, the seed alone decides which follows the nth request of an API. One node is away at a time, and only
if every partition can spare it. So a client that retries gets through, and loses nothing that it wrote at acks=all.
"""

import asyncio
from collections.abc import Awaitable, Callable

from kbroker.broker.cluster import Cluster
from kbroker.control import brokers
from kbroker.control.chaos.node_changes import NodeChanges
from kbroker.control.chaos.rules import thinning_dice
from kbroker.events import RequestAnswered
from kbroker.faults import api_name
from kbroker_protocol.messages import ApiKey

_LAG_S = 0.02
_DOWNTIME_S = 0.05
# The chances of a crash, and of a rolling restart, after each of the first requests.
_RATES = {
    ApiKey.PRODUCE: (0.2, 0.06),
    ApiKey.FETCH: (0.04, 0.02),
    ApiKey.SHARE_FETCH: (0.04, 0.02),
    ApiKey.OFFSET_COMMIT: (0.1, 0.03),
    ApiKey.TXN_OFFSET_COMMIT: (0.1, 0.03),
    ApiKey.END_TXN: (0.1, 0.03),
}


class Outages:
    def __init__(self, seed: int, report: Callable[[str], None]) -> None:
        self._report = report
        self._dice = {
            api_key: (
                thinning_dice(f"{seed} {api_key.name} crash", crash_rate),
                thinning_dice(f"{seed} {api_key.name} restart", restart_rate),
            )
            for api_key, (crash_rate, restart_rate) in _RATES.items()
        }

    def follow(self, cluster: Cluster, changes: NodeChanges, node_id: int, answered: RequestAnswered) -> None:
        """For each request, in the turn of the loop in which the node answered it."""
        api_key = ApiKey(answered.request.API_KEY)
        if api_key not in self._dice:
            return
        crashes, restarts = [is_due() for is_due in self._dice[api_key]]
        if changes.is_busy:
            return
        if crashes and _can_spare(cluster, node_id):
            self._report(f"a crash of broker {node_id} after {api_name(api_key)}")
            # At once, so that what it has just acknowledged at acks=1 goes down with it.
            cluster.links.held |= cluster.links.nodes.keys() - {node_id}
            changes.begin(_reporting_bugs(_crash(cluster, node_id)))
        elif restarts and any(_can_spare(cluster, each) for each in cluster.links.nodes):
            self._report(f"a rolling restart after {api_name(api_key)}")
            changes.begin(_reporting_bugs(_restart_each(cluster)))


def _can_spare(cluster: Cluster, node_id: int) -> bool:
    """Never while the test itself has broken something."""
    links = cluster.links
    if links.isolated or links.held or len(links.running()) < len(links.nodes):
        return False
    return all(
        len(each.state.in_sync) > each.state.required_in_sync(each.topic.config.min_insync_replicas)
        for each in cluster.topics.partitions()
        if node_id in each.state.in_sync
    )


async def _crash(cluster: Cluster, node_id: int) -> None:
    try:
        await asyncio.sleep(_LAG_S)
        await brokers.crash(cluster, node_id)
    finally:
        cluster.links.held.clear()
    await _bring_back(cluster, node_id)


async def _restart_each(cluster: Cluster) -> None:
    for node_id in list(cluster.links.nodes):
        if _can_spare(cluster, node_id):
            await brokers.stop(cluster, node_id)
            await _bring_back(cluster, node_id)


async def _bring_back(cluster: Cluster, node_id: int) -> None:
    await cluster.replicator.catch_up()
    await asyncio.sleep(_DOWNTIME_S)
    await brokers.start(cluster, node_id)
    await cluster.replicator.catch_up()


async def _reporting_bugs(outage: Awaitable[None]) -> None:
    try:
        await outage
    except Exception as bug:
        asyncio.get_running_loop().call_exception_handler({"message": "an outage failed", "exception": bug})
