"""A broker's data, copied into memory, so that it needs no cleaning up and can be pickled."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.system import long_path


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
                path = Path(long_path(folder / name))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)


def _read_folder(folder: Path) -> dict[Path, bytes]:
    filesystem, files = FileSystem(), {}

    def read(inside: Path) -> None:
        names = []
        with contextlib.suppress(FileNotFoundError, PermissionError):  # a deleted topic, or lost+found
            names = filesystem.list_folder(str(folder / inside))
        for name in names:
            if filesystem.is_folder(path := str(folder / inside / name)):
                read(inside / name)
            elif (content := filesystem.read_file(path)) is not None:
                files[inside / name] = content

    read(Path())
    return files
