"""Puts one compacted segment in the place of a run of old ones, so that a crash leaves either the old or the new.

The draft's files are synced, and then an empty file named `<first offset>.<end offset>.swap` commits the swap. If
start-up finds one it finishes the swap, and any other draft it removes.
"""

import re
from collections.abc import Iterable

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.segments.file_names import INDEX_SUFFIXES, offsets_named, path_stem
from kbroker_storage.segments.log_folder import UNFINISHED_SUFFIX, LogFolder
from kbroker_storage.segments.segment import Segment

DRAFT_TAG = ".cleaned"
_REPLACED_SUFFIX = ".deleted"
_SUFFIXES = (".log", *INDEX_SUFFIXES)
_COMMITMENT = r"(\d{20})\.(\d+)\.swap"
# In names that each end with a slash. Every partition is asked at every start, so it takes one search.
_UNFINISHED = re.compile(rf"\{DRAFT_TAG}|\.swap/|\{_REPLACED_SUFFIX}/|\{UNFINISHED_SUFFIX}/")


class Swap:
    def __init__(self, folder: LogFolder, old: list[Segment], draft: Segment, end_offset: int) -> None:
        self._folder = folder
        self._old = old
        self._draft = draft
        self._stem = path_stem(folder.path, draft.base_offset)
        self._commitment = f"{self._stem}.{end_offset}.swap"
        self._replaced_path = f"{self._stem}.log{_REPLACED_SUFFIX}"
        # Start-up must be able to replace the old transaction index even if the new segment has no aborts.
        self._blank_path = f"{self._stem}{DRAFT_TAG}.txnindex" if old[0].aborts and not draft.aborts else None

    def commit(self) -> None:
        """For a disk thread, once the draft's files are synced."""
        if self._blank_path:
            self._folder.write(self._blank_path, b"")
        self._folder.sync()
        self._folder.write(self._commitment, b"")
        self._folder.sync()

    def move_draft_in(self) -> None:
        """For the log's own thread, in one go with the change to its list of segments."""
        filesystem, first = self._folder.filesystem, self._old[0]
        # If a step fails the old segment stays in service, and it must not then find the draft's files.
        if first.aborts:
            first.aborts.load()
        # Renaming over it would free it here and now, which takes long.
        filesystem.rename(first.file.path, self._replaced_path)
        first.file.path = self._replaced_path
        for path in (*self._draft.index_paths, self._draft.file.path):
            filesystem.rename(path, _without_tag(path))

    def clear_away(self) -> None:
        """For a disk thread."""
        self._folder.remove(self._replaced_path)
        if self._blank_path:
            self._folder.remove(_without_tag(self._blank_path))
        for segment in self._old[1:]:
            self._folder.remove_segment(segment)
        self._folder.sync()
        if self._blank_path:
            self._folder.remove(self._blank_path)
        self._folder.remove(self._commitment)
        self._folder.sync()


def segment_tags(names: list[str]) -> dict[int, str]:
    """The segments that `finish_swaps` will leave, in order, each with the tag that its `.log` has until then."""
    tags = dict.fromkeys(offsets_named(names, ".log"), "")
    for found in _commitments(names):
        base_offset, end_offset = int(found[1]), int(found[2])
        if f"{found[1]}{DRAFT_TAG}.log" in names:
            tags[base_offset] = DRAFT_TAG
        tags = {offset: tags[offset] for offset in sorted(tags) if not base_offset < offset < end_offset}
    return tags


def has_unfinished_work(names: list[str]) -> bool:
    return _UNFINISHED.search("/".join(names) + "/") is not None


def has_committed_swap(names: list[str]) -> bool:
    return bool(_commitments(names))


def finish_swaps(filesystem: FileSystem, folder: str) -> None:
    """Deals with whatever was under way when the broker stopped."""
    names = filesystem.list_folder(folder)
    commitments, leftovers = _commitments(names), _leftovers(names)
    if commitments:  # a killed process may not have synced one, and a power loss must not take it from a half-done swap
        filesystem.sync(folder)
    for found in commitments:
        base_offset, end_offset = int(found[1]), int(found[2])
        for name in leftovers:
            if name.startswith(found[1] + DRAFT_TAG):
                filesystem.rename(f"{folder}/{name}", f"{folder}/{_without_tag(name)}")
        for suffix in _SUFFIXES:
            replaced = (offset for offset in offsets_named(names, suffix) if base_offset < offset < end_offset)
            _remove(filesystem, (path_stem(folder, offset) + suffix for offset in replaced))
    filesystem.sync(folder)
    _remove(filesystem, (f"{folder}/{name}" for name in (*leftovers, *(found[0] for found in commitments))))
    filesystem.sync(folder)


def _commitments(names: list[str]) -> list[re.Match[str]]:
    return [found for name in names if name.endswith(".swap") and (found := re.fullmatch(_COMMITMENT, name))]


def _leftovers(names: list[str]) -> list[str]:
    return [name for name in names if DRAFT_TAG in name or name.endswith((_REPLACED_SUFFIX, UNFINISHED_SUFFIX))]


def _without_tag(path: str) -> str:
    stem, _, suffix = path.rpartition(DRAFT_TAG)
    return stem + suffix


def _remove(filesystem: FileSystem, paths: Iterable[str]) -> None:
    for path in paths:
        filesystem.remove(path)
