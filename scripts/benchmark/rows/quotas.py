"""A new producer that sends 16 KiB batches as fast as its quota of 256 KiB a second lets it.

Both brokers measure over three windows in place of eleven, so that a few seconds see the oldest ones expire.
"""

import itertools
from pathlib import Path

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.framing import decode_response, encode_request
from kbroker_protocol.messages.produce import ProduceRequest
from scripts.benchmark.contenders import Contender
from scripts.benchmark.load import KIB, batch_of, pump
from scripts.benchmark.row import Between, Row
from tests.support.admin_requests import find_quotas, set_quotas
from tests.support.processes import ServerProcess
from tests.support.waiting import wait_until
from tests.support.wire import produce_request

PRODUCE_VERSION = 11
DURATION_S = 5  # even in a quick run, or the first burst would be all of it
SETTINGS = {"quotas.enforced": "true", "quota.window.num": 3}


def enforcing(plain: Contender) -> Contender:
    def build(folder: Path) -> ServerProcess:
        server = plain.build(folder)
        server.settings |= SETTINGS
        return server

    return Contender(plain.name, build)


def kibibytes_per_second(contender: Contender, _: float) -> float:
    throttle_times: list[int] = []

    def check(reply: memoryview) -> None:
        response = decode_response(ProduceRequest, PRODUCE_VERSION, reply.tobytes())[1]
        assert response.responses[0].partition_responses[0].error_code == ErrorCode.NONE, response
        throttle_times.append(response.throttle_time_ms)

    with contender.fresh_topic() as (wire, topic):
        client_id, batch = topic, batch_of(16, KIB)
        wire.produce(topic, batch)  # the first write is slow
        wire.call(set_quotas({"client-id": client_id}, {"producer_byte_rate": 256 * KIB}))
        wait_until(lambda: wire.call(find_quotas(("client-id", 0, client_id))).entries, "the quota")
        # Kafka shows a quota before it enforces it, but has done so by the time that it leads a later topic.
        with contender.fresh_topic():
            frame = encode_request(produce_request(topic, batch), PRODUCE_VERSION, 0, client_id)
            elapsed_s = pump(wire.socket, itertools.repeat(frame), DURATION_S, check)
    assert any(throttle_times), "it was never throttled"
    return len(throttle_times) * len(frame) / KIB / elapsed_s


ROWS = [
    Row(
        name="produce-throttled",
        title="Produce under a quota of 256 KiB/s, with its first burst",
        unit="KiB/s",
        measure=kibibytes_per_second,
        own_broker=enforcing,
        target=Between(0.85, 1.15),
        measurement_s=DURATION_S,
        usual_s=30,
        has_control=False,
        warms_kafka=False,
    )
]
