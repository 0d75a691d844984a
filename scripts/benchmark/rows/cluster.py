"""Three nodes of kbroker beside three brokers of Kafka and their controller, each JVM with a 1 GiB heap.

`cluster-start` starts a new cluster for each measurement, and times it until it lists all its nodes. It then writes
to a topic, crashes that topic's leader, and asks a survivor for the new leader until a write at acks=all is
acknowledged. Kafka's leader is killed, and its time-outs are the defaults. kbroker's is crashed over HTTP.

`cluster-produce` is the `produce-16k` load. Its processor time is that of all the nodes.

`cluster-memory` is the resident memory of a new cluster a second after its start.
"""

import time
from contextlib import ExitStack

from kbroker_protocol.errors import ErrorCode
from scripts.benchmark.clusters import NODE_COUNT, Cluster, leader_of
from scripts.benchmark.contenders import Contender, scratch_folder
from scripts.benchmark.load import batch_of
from scripts.benchmark.row import AtLeast, AtMost, Figure, OwnRow, Row, processor_time
from scripts.benchmark.rows.produce import usual_batches
from tests.support.waiting import wait_until
from tests.support.wire import Wire

TOPIC = "orders"


def milliseconds_to_start_and_fail_over(contender: Contender, _duration_s: float) -> tuple[float, float]:
    with scratch_folder() as folder, Cluster(contender) as cluster:
        unstarted = cluster.build(folder)
        started = time.perf_counter()
        cluster.server = cluster.enter_context(unstarted)
        wait_until(lambda: len(cluster.addresses()) == NODE_COUNT, "every node", interval_s=0.001)
        return (time.perf_counter() - started) * 1000, _milliseconds_to_fail_over(cluster)


def _milliseconds_to_fail_over(cluster: Cluster) -> float:
    batch = batch_of(1, 100)
    with cluster.open_topic(TOPIC, 1) as leader, ExitStack() as stack:
        assert leader.produce(TOPIC, batch).error_code == ErrorCode.NONE
        leader_id = wait_until(lambda: leader_of(leader, TOPIC, in_sync=NODE_COUNT), "every replica")
        others = {node_id: address for node_id, address in cluster.addresses().items() if node_id != leader_id}
        survivors = {node_id: stack.enter_context(Wire(address)) for node_id, address in others.items()}

        def is_written() -> bool:
            successor = survivors.get(leader_of(survivors[min(survivors)], TOPIC, in_sync=NODE_COUNT - 1))
            if successor is None or (answer := successor.produce(TOPIC, batch)).error_code:
                return False
            assert answer.base_offset >= 1, "the failover lost an acknowledged record"
            return True

        crash = cluster.prepare_crash(leader_id)
        started = time.perf_counter()
        crash()
        wait_until(is_written, "a write to the next leader", interval_s=0.002)
        return (time.perf_counter() - started) * 1000


def idle_megabytes(contender: Contender, _quick: bool) -> list[float]:
    with Cluster(contender) as cluster:
        assert len(cluster.addresses()) == NODE_COUNT
        time.sleep(1)
        return [cluster.resident_mb()]


ROWS = [
    Row(
        name="cluster-start",
        title="Three nodes: process start until ready",
        unit="ms",
        measure=milliseconds_to_start_and_fail_over,
        target=AtMost(0.05),
        also=[Figure(title="Three nodes: leader's crash to next acknowledged write", unit="ms", target=AtMost(0.05))],
        has_pure_side=True,
        warms_kafka=False,
        has_control=False,
        usual_s=60,
    ),
    Row(
        name="cluster-produce",
        title="Three nodes: produce, 16 KiB batches, to three replicas",
        unit="records/s",
        measure=usual_batches,
        target=AtLeast(1.5),
        also=[processor_time()],
        own_broker=Cluster,
        has_pure_side=True,
        usual_s=90,
    ),
    OwnRow(
        name="cluster-memory",
        title="Resident memory of three idle nodes",
        unit="MB",
        measure=idle_megabytes,
        target=AtMost(60),
    ),
]
