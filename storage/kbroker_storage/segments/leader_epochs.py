"""Where each leader epoch begins in a log, and the `leader-epoch-checkpoint` file that keeps this in Kafka's layout.

An epoch begins at the first batch that the log was given of it, even once compaction or retention has taken that batch.
"""

import re
from bisect import bisect_left, bisect_right
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from kbroker_protocol.batch import NO_LEADER_EPOCH
from kbroker_storage.disk.filesystem import FileSystem

LEADER_EPOCH_FILE = "leader-epoch-checkpoint"

_CHECKPOINT = rb"0\n(\d{1,10})\n((?:\d{1,10} \d{1,19}\n)*)"
_EPOCH = attrgetter("epoch")
_START_OFFSET = attrgetter("start_offset")


class EpochStart(NamedTuple):
    epoch: int
    start_offset: int


class EpochEnd(NamedTuple):
    epoch: int
    end_offset: int


EpochStarts = tuple[EpochStart, ...]
"""Both columns rise."""


class LeaderEpochs:
    __slots__ = ("_starts", "latest", "log_start_offset")

    def __init__(self, starts: EpochStarts, log_start_offset: int) -> None:
        self.log_start_offset = log_start_offset
        self.latest = starts[-1].epoch if starts else NO_LEADER_EPOCH
        self._starts = starts

    def begin(self, epoch: int, offset: int) -> None:
        """For a batch whose epoch is above the latest."""
        self._starts += (EpochStart(epoch, offset),)
        self.latest = epoch

    def copy_from(self, leaders: "LeaderEpochs", gap: range) -> None:
        """Takes on the epochs that began at offsets which the leader's log no longer has."""
        for epoch, offset in leaders.starts_from(gap.start):
            if epoch > self.latest and offset in gap:
                self.begin(epoch, offset)

    def cut_to(self, log_end_offset: int) -> None:
        self._starts = self._starts[: bisect_left(self._starts, log_end_offset, key=_START_OFFSET)]
        self.latest = self._starts[-1].epoch if self._starts else NO_LEADER_EPOCH

    def end_of(self, epoch: int, log_end_offset: int) -> EpochEnd:
        """The largest epoch that is at most `epoch`, or else `epoch` itself; and where the first higher one begins."""
        starts = self.starts_from(self.log_start_offset)
        count = bisect_right(starts, epoch, key=_EPOCH)
        end_offset = max(starts[count].start_offset, self.log_start_offset) if count < len(starts) else log_end_offset
        return EpochEnd(starts[count - 1].epoch if count else epoch, end_offset)

    def epoch_at(self, offset: int) -> int:
        """From the log end on, it is the latest. Below the log start it is unknown."""
        count = bisect_right(self._starts, offset, key=_START_OFFSET)
        return self._starts[count - 1].epoch if count and offset >= self.log_start_offset else NO_LEADER_EPOCH

    def to_store(self, log_start_offset: int) -> EpochStarts:
        """With the epoch just before the log start, which is the latest again if all after it is truncated."""
        return self.starts_from(log_start_offset - 1)

    def starts_from(self, offset: int) -> EpochStarts:
        """Without the epochs that had ended by `offset`."""
        return self._starts[max(0, bisect_right(self._starts, offset, key=_START_OFFSET) - 1) :]


def epoch_checkpoint(folder: str, starts: EpochStarts) -> tuple[str, bytes]:
    """The path and content of a checkpoint of version 0."""
    return f"{folder}/{LEADER_EPOCH_FILE}", b"0\n%d\n" % len(starts) + b"".join(b"%d %d\n" % each for each in starts)


def read_epoch_checkpoint(filesystem: FileSystem, folder: str) -> EpochStarts | None:
    """None if the file is missing or makes no sense."""
    found = re.fullmatch(_CHECKPOINT, filesystem.read_file(f"{folder}/{LEADER_EPOCH_FILE}") or b"")
    if not found:
        return None
    starts = tuple(EpochStart(*map(int, line.split())) for line in found[2].splitlines())
    rises = all(one.epoch < later.epoch and one.start_offset < later.start_offset for one, later in pairwise(starts))
    return starts if rises and len(starts) == int(found[1]) else None


def leader_epoch_file(folder: str, log_start_offset: int) -> tuple[str, bytes]:
    """For a single broker. Its leadership never moves, so epoch 0 begins where the log does."""
    return epoch_checkpoint(folder, (EpochStart(0, log_start_offset),))


def read_epoch_start(filesystem: FileSystem, folder: str) -> int | None:
    """The log start that `leader_epoch_file` last gave, if that file is whole."""
    found = re.fullmatch(rb"0\n1\n0 (\d{1,18})\n", filesystem.read_file(f"{folder}/{LEADER_EPOCH_FILE}") or b"")
    return int(found[1]) if found else None
