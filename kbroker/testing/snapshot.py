"""A broker's data, copied into memory, so that it needs no cleaning up and can be pickled."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path


class Snapshot:
    """A broker's topics, records, offsets, jumps in time and settings. Made by `EmbeddedBroker.snapshot`."""

    def __init__(self, settings: Mapping[str, object], folders: Sequence[Path]) -> None:
        self._settings = dict(settings)
        self._folders = [_read_folder(folder) for folder in folders]

    @property
    def _node_count(self) -> int:
        return int(str(self._settings.get("cluster.brokers") or 1))

    def _write(self, folders: Sequence[Path]) -> None:
        for folder, files in zip(folders, self._folders, strict=True):
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)


def _read_folder(folder: Path) -> dict[Path, bytes]:
    files = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):  # a deleted topic or segment, removed in the background
                files[path.relative_to(folder)] = path.read_bytes()
    return files
