"""From starting the process, on a data folder that holds no topics, to its reply to ApiVersions.

The clock then runs on while a topic is created, a record is produced, and a consumer joins a new group, looks up where
to begin, and fetches that record.
"""

import time

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.offset_fetch import OffsetFetchRequest
from scripts.benchmark.contenders import Contender, create_ready_topic, scratch_folder
from scripts.benchmark.load import batch_of
from scripts.benchmark.lone_member import join_alone
from scripts.benchmark.row import AtMost, Figure, Row
from tests.support.processes import answers, free_ports
from tests.support.waiting import wait_until
from tests.support.wire import Wire

EARLIEST_TIMESTAMP = -2


def milliseconds_from_start(contender: Contender, _duration_s: float) -> tuple[float, float]:
    with scratch_folder() as folder:
        server = contender.build(folder)
        server.port = server.port or free_ports(1)[0]
        started = time.perf_counter()
        server.launch()
        try:
            wait_until(lambda: answers(server.port), lambda: f"a first answer:\n{server.log}", interval_s=0.001)
            answered = time.perf_counter()
            consume_a_first_record(server.address)
            return (answered - started) * 1000, (time.perf_counter() - started) * 1000
        finally:
            server.kill()


def consume_a_first_record(address: str) -> None:
    batch = batch_of(1, 100)
    with Wire(address) as wire:
        create_ready_topic(wire, "first")
        assert wire.produce("first", batch).error_code == ErrorCode.NONE
        join_alone(wire, "readers")
        assert wire.call(OffsetFetchRequest("readers", None), 7).error_code == ErrorCode.NONE
        assert len(wire.fetch("first", wire.list_offset("first", EARLIEST_TIMESTAMP).offset).records) == len(batch)


ROWS = [
    Row(
        name="start",
        title="Process start to first answer",
        unit="ms",
        measure=milliseconds_from_start,
        target=AtMost(0.05),
        also=[
            Figure(
                title="Process start to a group consumer's first record",
                unit="ms",
                target=AtMost(0.1),
                against_earlier=AtMost(1),
            )
        ],
        against_earlier=AtMost(1),
        has_pure_side=True,
        has_control=False,
        usual_s=42,
        warms_kafka=False,
    ),
]
