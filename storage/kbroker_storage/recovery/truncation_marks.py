"""The empty files that tell start-up of a truncation that was under way.

`<offset>.afresh` commits the log to starting again, empty, at that offset. A cut needs no such commitment, as each of
its steps leaves a prefix of the log. Its mark says only that the last step may not be on the disk yet.
"""

import msgspec

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.recovery.progress import Progress, progress_path
from kbroker_storage.segments.file_names import INDEX_SUFFIXES, offsets_named, path_stem
from kbroker_storage.segments.leader_epochs import epoch_checkpoint

AFRESH_SUFFIX = ".afresh"
CUTTING_NAME = "kbroker.cutting"


def commit_to_start_afresh(filesystem: FileSystem, folder: str, offset: int) -> None:
    filesystem.write_file(path_stem(folder, offset) + AFRESH_SUFFIX, b"")
    filesystem.sync(folder)


def finish_starting_afresh(filesystem: FileSystem, folder: str, offset: int) -> None:
    names = filesystem.list_folder(folder)
    for suffix in (".log", ".snapshot", *INDEX_SUFFIXES):
        for found in offsets_named(names, suffix):
            filesystem.remove(path_stem(folder, found) + suffix)
    files = [
        (f"{path_stem(folder, offset)}.log", b""),
        (progress_path(folder), msgspec.json.encode(Progress(offset))),
        epoch_checkpoint(folder, ()),
    ]
    for path, data in files:
        filesystem.write_file(path, data)
        filesystem.sync(path)
    filesystem.sync(folder)
    filesystem.remove(path_stem(folder, offset) + AFRESH_SUFFIX)
    filesystem.sync(folder)


def finish_truncation(filesystem: FileSystem, folder: str) -> None:
    """What a killed process left unsynced must not be undone by a power loss, once other batches have followed it."""
    names = filesystem.list_folder(folder)
    filesystem.sync(folder)
    for offset in offsets_named(names, AFRESH_SUFFIX):
        finish_starting_afresh(filesystem, folder, offset)
    if CUTTING_NAME in names:
        for offset in offsets_named(filesystem.list_folder(folder), ".log")[-1:]:
            filesystem.sync(f"{path_stem(folder, offset)}.log")
        filesystem.remove(f"{folder}/{CUTTING_NAME}")
