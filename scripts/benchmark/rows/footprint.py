"""What a broker of its own, with default settings, takes from the machine.

`memory`: resident memory a second after the start, and its peak, sampled every 20 ms, while three sizes of produce
and the fetch row all run at once.

`idle`: processor time while ten confluent-kafka consumers of one group wait on a partition each.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

from scripts.benchmark.contenders import Contender
from scripts.benchmark.row import AtMost, Figure, OwnRow
from scripts.benchmark.rows import fetch, produce
from tests.support.processes import answers
from tests.support.waiting import wait_until

CONSUMER_COUNT = 10


def resident_megabytes(contender: Contender, quick: bool) -> list[tuple[float, float]]:
    loads = [produce.single_records, produce.usual_batches, produce.large_batches, fetch.mebibytes_per_second]
    with contender.another() as broker, ThreadPoolExecutor(len(loads)) as threads:
        assert answers(broker.server.port)
        time.sleep(1)
        idle_mb = peak_mb = broker.resident_mb()
        running = [threads.submit(load, broker, 0.5 if quick else 3) for load in loads]
        while wait(running, timeout=0.02).not_done:
            peak_mb = max(peak_mb, broker.resident_mb())
        assert all(load.result() for load in running)
    return [(idle_mb, peak_mb)]


def idle_share_of_a_core(contender: Contender, quick: bool) -> list[float]:
    from confluent_kafka import Consumer  # here, so that other rows do not need it

    window_s = 2 if quick else 10
    with contender.another() as broker, broker.fresh_topic(CONSUMER_COUNT) as (_, topic), ExitStack() as stack:
        settings = {"bootstrap.servers": broker.server.address, "group.id": topic}
        consumers = [stack.enter_context(closing(Consumer(settings))) for _ in range(CONSUMER_COUNT)]
        for consumer in consumers:
            consumer.subscribe([topic])

        def each_has_a_partition() -> bool:
            return [consumer.poll(0) or len(consumer.assignment()) for consumer in consumers] == [1] * CONSUMER_COUNT

        wait_until(each_has_a_partition, "the group to settle")
        time.sleep(1)
        used_s = broker.cpu_s()
        time.sleep(window_s)  # their own threads go on fetching and sending heartbeats
        used_s = broker.cpu_s() - used_s
        assert each_has_a_partition()
    return [used_s / window_s * 100]


ROWS = [
    OwnRow(
        name="memory",
        title="Resident memory, idle",
        unit="MB",
        measure=resident_megabytes,
        target=AtMost(60),
        also=[Figure(title="Resident memory, peak under load", unit="MB", target=AtMost(120))],
    ),
    OwnRow(
        name="idle",
        title="An idle broker with ten waiting consumers",
        unit="% of a core",
        measure=idle_share_of_a_core,
        target=AtMost(1),
    ),
]
