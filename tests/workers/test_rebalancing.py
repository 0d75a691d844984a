"""Several members: partitions change hands, and processes die."""

import json
import random
import subprocess
import sys
import threading
import time

import kafka
import pytest

from kbroker_protocol.messages.describe_groups import DescribeGroupsRequest
from tests.support.waiting import PATIENCE_S, wait_until
from tests.workers.scene import PROMPT

MEMBER = """
import json, sys, time
from kbroker.workers import ParallelConsumer

journal = open(sys.argv[1], "ab", buffering=0)

def handle(record):
    time.sleep(0.01 + record.offset % 3 / 100)
    journal.write(b"%d %s %d\\n" % (record.partition, record.key, record.offset))

ParallelConsumer(sys.argv[2], handle, **json.loads(sys.argv[3])).run()
"""


def describe(scene):
    return scene.wire.call(DescribeGroupsRequest([scene.group]), 5).groups[0]


def member_ids(scene):
    return {member.member_id for member in describe(scene).members}


def assignors():
    yield pytest.param({}, id="eager")
    if not kafka.__version__.startswith("2."):
        from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

        yield pytest.param({"partition_assignment_strategy": [CooperativeStickyAssignor]}, id="cooperative")


@pytest.mark.parametrize("assignor", list(assignors()))
def test_members_that_come_and_go_repeat_nothing_and_keep_the_order(scene, assignor):
    scene.create(partitions=4, records=10)
    first = scene.start(lambda _: time.sleep(0.002), commit_interval_ms=60_000, **assignor)
    wait_until(lambda: scene.handled, "the first member")
    second = scene.start(lambda _: time.sleep(0.002), **assignor)

    def write_more_unless(condition):
        if not condition:
            for partition in range(4):
                scene.write(partition, [b"k"] * 6)
        return condition

    wait_until(lambda: write_more_unless(len(first.stats()) == len(second.stats()) == 2), "a split", interval_s=0.02)
    first.stop()
    scene.wait_for_commits()
    scene.assert_all_handled_once_in_order("partition")


def test_a_handler_slower_than_max_poll_interval_causes_no_rebalance(scene):
    scene.create(records=3)
    members = []

    def handle(record):
        if record.offset == 0:
            members.append(member_ids(scene))
            time.sleep(2.5)
            members.append(member_ids(scene))
            ended.set()

    ended = threading.Event()
    scene.start(handle, max_poll_interval_ms=2000, max_in_flight=1)
    assert ended.wait(PATIENCE_S)
    scene.wait_for_commits()
    assert members == [member_ids(scene)] * 2
    scene.assert_all_handled_once_in_order("partition")


@pytest.mark.full
def test_a_rebalance_waits_for_a_handler_that_outlasts_the_session(scene):
    scene.create(records=3)
    started, gate = threading.Event(), scene.gate()
    scene.start(lambda _: (started.set(), gate.wait(PATIENCE_S)), session_timeout_ms=2500)
    assert started.wait(PATIENCE_S)
    [first_id] = member_ids(scene)
    scene.start()
    wait_until(lambda: describe(scene).group_state == "PreparingRebalance", "the rebalance")
    threading.Timer(3, gate.set).start()
    scene.wait_for_commits()
    assert first_id in member_ids(scene)
    scene.assert_all_handled_once_in_order("partition")


@pytest.mark.full
@pytest.mark.parametrize("ordering", ["partition", "key"])
def test_processes_killed_at_random_lose_nothing_and_keep_the_order(scene, ordering, tmp_path):
    scene.create(partitions=4)
    journal = tmp_path / "handled"
    journal.touch()
    options = {"bootstrap_servers": scene.address, "group_id": scene.group, "session_timeout_ms": 1000}
    command = [
        sys.executable,
        "-c",
        MEMBER,
        journal,
        scene.topic,
        json.dumps(PROMPT | options | {"ordering": ordering}),
    ]
    dice = random.Random(ordering)

    def spawn():
        process = scene.enter_context(subprocess.Popen(command))
        scene.callback(process.kill)
        return process

    def read_journal():
        lines = [line.split() for line in journal.read_bytes().split(b"\n")[:-1]]
        return [(int(partition), key, int(offset)) for partition, key, offset in lines]

    processes = [spawn(), spawn()]
    for _ in range(3):
        moment = len(scene.written) + dice.randrange(1, 60)
        for partition in range(4):
            scene.write(partition, [b"k%d" % dice.randrange(4) for _ in range(25)])
        wait_until(lambda moment=moment: len(set(read_journal())) >= moment, "the moment to kill")
        victim = dice.randrange(2)
        assert processes[victim].poll() is None
        processes[victim].kill()
        processes[victim] = spawn()
    scene.wait_for_commits()
    scene.handled = read_journal()
    scene.assert_all_handled_in_order(ordering)
