"""Real share consumers, and Kafka's own tool."""

import re
import sys
from pathlib import Path

import pytest

from tests.ecosystem.jvm import java_program, wait_for
from tests.support.batches import batch_of
from tests.support.java import client_jars, run_kafka_tool
from tests.support.processes import BrokerProcess
from tests.support.program import Program
from tests.support.share import ACCEPT, ShareMember, configure_group, share_offsets
from tests.support.wire import Wire

HERE = Path(__file__).parent
DELIVERY_COUNTS = {"accept": [1], "reject": [1], "slow": [1], "retry": [1, 2], "poison": [1, 2, 3]}


def confluent_worker(*arguments):
    return Program([sys.executable, HERE / "share_worker.py", *arguments])


def java_worker(*arguments):
    return java_program(client_jars(), HERE / "ShareWorker.java", *arguments)


def work_through(wave, broker, worker, group, topic):
    """Returns the deliveries that the wave's records should have had."""
    with Wire(broker.address) as wire:
        for index in range(2):
            wire.produce(topic, batch_of(*(f"{kind}-{wave}-{index}".encode() for kind in DELIVERY_COUNTS)), index)
        finished = {(topic, index): (wave * len(DELIVERY_COUNTS), 0) for index in range(2)}
        wait_for(worker, lambda: share_offsets(wire, group) == finished, "every record to be finished", 0.02)
    return [
        (f"{kind}-{wave}-{i}", str(n)) for kind, counts in DELIVERY_COUNTS.items() for n in counts for i in range(2)
    ]


@pytest.mark.parametrize("start_worker", [confluent_worker, pytest.param(java_worker, marks=pytest.mark.full)])
def test_a_worker_settles_each_record_and_carries_on_through_a_crash_of_the_broker(
    start_worker, tmp_path, topic, group
):
    with BrokerProcess(tmp_path, arguments=["--log-level", "info"]) as broker:
        with Wire(broker.address) as wire:
            wire.create_topic(topic, 2)
            configure_group(wire, group, {"share.auto.offset.reset": "earliest", "share.delivery.count.limit": 3})
        with start_worker(broker.address, group, topic) as worker:
            expected = work_through(1, broker, worker, group, topic)

            broker.kill()
            broker.start()

            expected += work_through(2, broker, worker, group, topic)
            assert sorted(re.findall(r"^delivered (\S+) (\d+)$", worker.printed, re.MULTILINE)) == sorted(expected)
        assert f"gave up on 1 record of {topic}-0 from offset 4, at the delivery limit" in broker.log


@pytest.mark.full
@pytest.mark.kafka_chaos(runs=3)
def test_a_worker_gets_every_record_under_chaos(kafka_broker):
    kafka_broker.create_topic("jobs")
    with confluent_worker(kafka_broker.bootstrap_servers, "g", "jobs") as worker:
        kafka_broker.wait_for_group("g", timeout=60)
        for number in range(10):
            kafka_broker.produce("jobs", f"accept-{number}")
            kafka_broker.wait_until_caught_up("g", timeout=60)
        assert set(re.findall(r"accept-(\d)", worker.printed)) == set("0123456789")


@pytest.mark.full
def test_kafkas_tools_describe_reset_and_delete_a_share_group_and_read_its_state(broker, wire):
    def tool(*arguments):
        output = run_kafka_tool("ShareGroupCommand", "--bootstrap-server", broker.address, *arguments).stdout
        return [line.split() for line in output.splitlines()]

    wire.create_topic("jobs")
    configure_group(wire, "g", {"share.auto.offset.reset": "earliest", "share.session.timeout.ms": 60_000})
    wire.produce("jobs", batch_of(*[b"job"] * 5))
    with ShareMember(broker.address, "g", "jobs") as member:
        member.join().acquire()
        member.acknowledge((0, 1, ACCEPT), (3, 3, ACCEPT))
        [row] = [row for row in tool("--describe", "--group", "g", "--members") if member.member_id in row]
        assert {"/127.0.0.1", "wire", "jobs:0"} <= set(row)
        member.leave()
    assert ["g", "jobs", "0", "2", "2"] in tool("--describe", "--group", "g")

    segment = broker.data_dir / "__share_group_state-0" / f"{0:020}.log"
    dump = run_kafka_tool("DumpLogSegments", "--share-group-state-decoder", "--files", segment).stdout
    assert '"startOffset":2' in dump
    assert '{"firstOffset":3,"lastOffset":3,"deliveryState":2,"deliveryCount":1}' in dump

    tool("--reset-offsets", "--group", "g", "--topic", "jobs", "--to-latest", "--execute")
    assert share_offsets(wire, "g") == {("jobs", 0): (5, 0)}
    tool("--delete", "--group", "g")
    assert share_offsets(wire, "g") == {}
