"""Stops a truncation at each of its file operations in turn, goes on with other batches, and then cuts the power."""

from contextlib import suppress
from itertools import count
from pathlib import PurePath
from random import Random

import pytest

from kbroker_protocol.records import Record, build_batch
from kbroker_storage.folders.log_manager import LogManager, LogSpec
from kbroker_storage.log_config import LogConfig
from tests.storage.chores import InlinePacer, cut, run
from tests.storage.disks import NOW_MS, ORDERS, TOPIC_ID
from tests.storage.memory_disk import MemoryDisk, Stopped

OLD_COUNT, CUT_OFFSET, NEW_EPOCH = 7, 4, 9


def open_journal(disk):
    logs = LogManager([PurePath("/node")], disk, max_open_files=4, replicated=True, with_metadata=False)
    logs.check_logs({ORDERS: TOPIC_ID}, [ORDERS.topic])
    return logs.open_logs({ORDERS: LogSpec(TOPIC_ID, LogConfig(segment_bytes=220))}, NOW_MS)[ORDERS]


def append(log, epoch):
    log.append_own(build_batch([Record(timestamp_ms=NOW_MS)]), epoch, NOW_MS)


def contents(log):
    found = [(header.base_offset, header.leader_epoch) for header, _ in log.batches(0)]
    assert [(offset, log.epochs.epoch_at(offset)) for offset, _ in found] == found
    return found


@pytest.mark.parametrize("loses_power_at_once", [True, False])
@pytest.mark.parametrize("offset", [CUT_OFFSET, 0, 20])
def test_old_and_new_batches_never_mix(offset, loses_power_at_once):
    old = [(number, number) for number in range(OLD_COUNT)]
    kept = old[:offset] if offset == CUT_OFFSET else []
    for operations in count():
        for seed in range(6):
            disk, random = MemoryDisk(), Random(operations * 100 + seed)
            log = open_journal(disk)
            for _, epoch in old:
                append(log, epoch)
            run(InlinePacer().sync(log))

            disk.operations_left, is_done = operations, False
            with suppress(Stopped):
                cut(log, offset)
                is_done = True
            disk.operations_left = None
            if loses_power_at_once:
                disk.lose_power(random)
                log = open_journal(disk)
            elif not is_done:
                disk.restart_process()
                log = open_journal(disk)
            found = contents(log)
            if is_done or found != old[: len(found)] or len(found) <= len(kept):
                assert (found, log.log_end_offset) == (kept, offset)

            for _ in range(4):
                append(log, NEW_EPOCH)
            written = contents(log)
            disk.lose_power(random)
            survived = contents(open_journal(disk))
            assert survived == written[: max(len(survived), len(found))]
        if is_done:
            break
