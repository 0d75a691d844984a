"""A data folder, copied into memory and back. Between two requests, its files are as a crash would leave them."""

import contextlib
from pathlib import Path

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.disk.system import long_path

Files = dict[Path, bytes]
"""By their paths inside the folder."""


def write_folder(folder: Path, files: Files) -> None:
    for name, content in files.items():
        path = Path(long_path(folder / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def replace_folder(folder: Path, files: Files) -> None:
    """Only for a temporary folder, with no broker running on it."""
    FileSystem().remove_folder(str(folder))
    folder.mkdir(mode=0o700)
    write_folder(folder, files)


def read_folder(folder: Path) -> Files:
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
