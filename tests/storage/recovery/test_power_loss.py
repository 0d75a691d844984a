"""Nothing synced is lost and no offset goes back past it, wherever a kill or a power loss strikes."""

import re
from contextlib import suppress
from itertools import product
from random import Random

import pytest

from kbroker_protocol.errors import KafkaError
from kbroker_storage.errors import DamagedSegment, DataFolderError
from kbroker_storage.segments.segment_swap import finish_swaps
from tests.storage.disks import ORDERS
from tests.storage.log_machine import LogMachine
from tests.storage.memory_disk import MemoryDisk, Stopped
from tests.storage.replica_machine import ReplicaMachine


def explore(machine, histories):
    for seed in range(histories):
        try:
            machine(seed).run_history()
        except Exception as failure:
            failure.add_note(f"To replay: {machine.__name__}({seed}).run_history()")
            raise


class JournalMachine(LogMachine):
    """Start-up refuses a damaged journal, and must not take anything that a crash leaves for damage."""

    journals = (ORDERS.topic,)


class ReplicatedJournalMachine(ReplicaMachine):
    journals = (ORDERS.topic,)


@pytest.mark.parametrize(
    ("machine", "histories"),
    [(LogMachine, 25), (JournalMachine, 10), (ReplicaMachine, 10), (ReplicatedJournalMachine, 10)],
)
def test_a_log_agrees_with_its_model(machine, histories):
    explore(machine, histories)


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize("machine", [LogMachine, JournalMachine, ReplicaMachine, ReplicatedJournalMachine])
def test_a_log_agrees_with_its_model_over_many_histories(machine):
    explore(machine, 600)


@pytest.mark.parametrize(
    ("machine", "unsynced"),
    [
        pytest.param(LogMachine, r"/orders-0/\d+\.log$", id="segments"),
        pytest.param(LogMachine, r"/orders-0$", id="the partition's folder"),
        pytest.param(LogMachine, r"\.progress", id="the log start"),
        pytest.param(LogMachine, r"\.cleaned", id="compacted segments"),
        pytest.param(LogMachine, r"-future/", id="a moved copy"),
        pytest.param(ReplicaMachine, r"leader-epoch|partition\.metadata", id="a replica's epochs and topic id"),
    ],
)
def test_the_model_notices_when_a_sync_is_left_out(machine, unsynced):
    class CarelessDisk(MemoryDisk):
        def sync(self, path):
            if not re.search(unsynced, path):
                super().sync(path)

    class CarelessMachine(machine):
        new_disk = CarelessDisk

    with pytest.raises((AssertionError, DamagedSegment, DataFolderError, KafkaError)):
        explore(CarelessMachine, 1000)


def test_a_power_loss_while_start_up_finishes_a_swap_leaves_the_old_segments_or_the_new_one():
    first, second = f"{0:020}", f"{4:020}"
    old = {f"{first}.log": b"first", f"{second}.log": b"second"}
    for operations, seed in product(range(6), range(30)):
        disk = MemoryDisk()
        disk.make_folder("/log")
        for name, content in (old | {f"{first}.cleaned.log": b"merged"}).items():
            disk.write_file(f"/log/{name}", content)
            disk.sync(f"/log/{name}")
        disk.sync("/log")
        disk.sync("/")
        disk.write_file(f"/log/{first}.9.swap", b"")  # the process was killed before it synced this
        disk.operations_left = operations
        with suppress(Stopped):
            finish_swaps(disk, "/log")
        disk.lose_power(Random(seed))
        finish_swaps(disk, "/log")
        found = {name: disk.read_file(f"/log/{name}") for name in disk.list_folder("/log")}
        assert found in (old, {f"{first}.log": b"merged"})
