"""From starting the process, on a data folder that holds no topics, to its reply to ApiVersions."""

import time

from scripts.benchmark.contenders import Contender, scratch_folder
from scripts.benchmark.row import AtMost, Row
from tests.support.processes import answers, free_ports
from tests.support.waiting import wait_until


def milliseconds_to_first_answer(contender: Contender, _duration_s: float) -> float:
    with scratch_folder() as folder:
        server = contender.build(folder)
        server.port = server.port or free_ports(1)[0]
        started = time.perf_counter()
        server.launch()
        try:
            wait_until(lambda: answers(server.port), lambda: f"a first answer:\n{server.log}", interval_s=0.001)
            return (time.perf_counter() - started) * 1000
        finally:
            server.kill()


ROWS = [
    Row(
        name="start",
        title="Process start to first answer",
        unit="ms",
        measure=milliseconds_to_first_answer,
        target=AtMost(0.1),
        warms_kafka=False,
    ),
]
