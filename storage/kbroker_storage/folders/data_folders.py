"""The folders of `log.dirs` as a set: they belong to one broker, and one of them holds the metadata log.

A blank folder beside used ones is either an addition or a disk that is not there. It is left as it was found until
every partition has turned up in the others.
"""

import os
from collections.abc import Iterator, Sequence

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import DataFolderError
from kbroker_storage.folders import partition_folders
from kbroker_storage.folders.data_folder import DataFolder, Identity, resolved
from kbroker_storage.folders.partition_folders import METADATA_FOLDER


class DataFolders:
    """Its methods raise OSError, or DataFolderError."""

    def __init__(
        self, filesystem: FileSystem, configured: Sequence[os.PathLike[str]], *, is_replicated: bool, has_metadata: bool
    ) -> None:
        self.is_replicated = is_replicated
        self.has_metadata = has_metadata
        """A cluster's node has none: the cluster says which partitions it holds."""
        self._filesystem = filesystem
        self._by_path: dict[str, DataFolder] = {}
        try:
            for name in map(os.fspath, configured):
                if resolved(name) not in self._by_path:
                    folder = DataFolder(filesystem, name, is_replicated=is_replicated)
                    self._by_path[folder.path] = folder
            self.identity = self._shared_identity()
            if has_metadata:
                self.with_metadata = self._find_metadata() or self._set_up()
            elif all(folder.is_blank for folder in self):
                self.take_up_blank_ones()
        except BaseException:
            self.release()
            raise

    def __iter__(self) -> Iterator[DataFolder]:
        return iter(self._by_path.values())

    def __getitem__(self, path: str) -> DataFolder:
        return self._by_path[path]

    @property
    def paths(self) -> list[str]:
        return list(self._by_path)

    def set_identity(self, identity: Identity) -> None:
        self.identity = identity
        for folder in self:
            if not folder.is_blank:
                folder.write_identity(identity)

    def take_up_blank_ones(self) -> None:
        for folder in self:
            folder.initialise()
        if self.identity:
            self.set_identity(self.identity)

    def refuse_blank_ones(self, lost: str) -> None:
        """For when something is `lost`: a blank folder is then the likely cause."""
        if blank := [folder.name for folder in self if folder.is_blank]:
            raise DataFolderError(
                f"the data folder {' or '.join(blank)} is missing or empty, and {lost} is in no other; mount or "
                "restore it, or correct log.dirs"
            )

    def release(self) -> None:
        for folder in self:
            folder.release()
        self._by_path.clear()

    def _shared_identity(self) -> Identity | None:
        paths = {folder.identity: folder.path for folder in self if folder.identity}
        if len(paths) > 1:
            raise DataFolderError(f"{' and '.join(paths.values())} belong to different brokers; keep one in log.dirs")
        return next(iter(paths), None)

    def _find_metadata(self) -> DataFolder | None:
        paths = [path for path in self._by_path if self._filesystem.is_folder(f"{path}/{METADATA_FOLDER}")]
        if len(paths) > 1:
            raise DataFolderError(f"{' and '.join(paths)} each hold a metadata log; keep one in log.dirs")
        return self._by_path[paths[0]] if paths else None

    def _set_up(self) -> DataFolder:
        """The metadata log's folder comes before the identity, so a folder that has one is never taken for new."""
        first = next(iter(self))
        if self.identity or partition_folders.any_partitions(self._filesystem, self.paths):
            self.refuse_blank_ones("the metadata log")
            raise DataFolderError(
                f"{first.path}/{METADATA_FOLDER} is missing, and only it says which topics exist; restore it, list "
                "its data folder in log.dirs, or choose another folder with --data-dir"
            )
        self.take_up_blank_ones()
        self._filesystem.make_folder(f"{first.path}/{METADATA_FOLDER}")
        self._filesystem.sync(first.path)
        return first
