"""The `leader-epoch-checkpoint` file, in Kafka's layout."""

import re

from kbroker_storage.disk.filesystem import FileSystem

LEADER_EPOCH_FILE = "leader-epoch-checkpoint"


def leader_epoch_file(folder: str, log_start_offset: int) -> tuple[str, bytes]:
    """A checkpoint of version 0 with one entry. Leadership never moves, so epoch 0 begins where the log does."""
    return f"{folder}/{LEADER_EPOCH_FILE}", b"0\n1\n0 %d\n" % log_start_offset


def read_epoch_start(filesystem: FileSystem, folder: str) -> int | None:
    """The log start that `leader_epoch_file` last gave, if that file is whole."""
    found = re.fullmatch(rb"0\n1\n0 (\d{1,18})\n", filesystem.read_file(f"{folder}/{LEADER_EPOCH_FILE}") or b"")
    return int(found[1]) if found else None
