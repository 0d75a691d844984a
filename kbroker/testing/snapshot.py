"""A broker's data, copied into memory, so that it needs no cleaning up and can be pickled."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from kbroker.control.resets.snapshots import read_folder, write_folder


class Snapshot:
    """A broker's topics, records, offsets, jumps in time and settings. Made by `EmbeddedBroker.snapshot`."""

    def __init__(self, settings: Mapping[str, object], folders: Sequence[Path]) -> None:
        self._settings = dict(settings)
        self._folders = [read_folder(folder) for folder in folders]

    @property
    def _node_count(self) -> int:
        return int(str(self._settings.get("cluster.brokers") or 1))

    def _write(self, folders: Sequence[Path]) -> None:
        for folder, files in zip(folders, self._folders, strict=True):
            write_folder(folder, files)
