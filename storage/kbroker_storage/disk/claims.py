"""Which folders and segments are the broker's own, as opposed to whatever else has come to have their paths.

There are too many to hold them all open, so each is remembered by its identity. The file system keeps this up to date
as the broker itself creates, renames and removes them. Every step is one dictionary operation, so any thread may call.
"""

from kbroker_storage.errors import Replaced

FileIdentity = tuple[int, int]
"""A device, and a file's number on it."""

_SEGMENT_SUFFIX = ".log"


class Claims:
    def __init__(self) -> None:
        # By folder: the identity of each file by its name, and the folder's own under "".
        self._folders: dict[str, dict[str, FileIdentity]] = {}

    def __contains__(self, path: str) -> bool:
        return self.identity_of(path) is not None

    def identity_of(self, path: str) -> FileIdentity | None:
        if own := self._folders.get(path):
            return own[""]
        folder, _, name = path.rpartition("/")
        return self._folders.get(folder, {}).get(name)

    def folder_of(self, path: str) -> str | None:
        """The claimed folder that `path` is, or lies in."""
        folder = path if path in self._folders else path.rpartition("/")[0]
        return folder if folder in self._folders else None

    def verify(self, path: str, identity: FileIdentity) -> None:
        if self.identity_of(path) not in (None, identity):
            raise Replaced(path)

    def add_folder(self, path: str, identity: FileIdentity) -> None:
        self._folders[path] = {"": identity}

    def covers(self, path: str) -> bool:
        """Whether it is a segment in a claimed folder. Other files can be made again, or are only ever replaced."""
        return path.endswith(_SEGMENT_SUFFIX) and path.rpartition("/")[0] in self._folders

    def add_file(self, path: str, identity: FileIdentity) -> None:
        folder, _, name = path.rpartition("/")
        self._folders.get(folder, {})[name] = identity

    def rename(self, path: str, new_path: str) -> None:
        self.drop(new_path)
        if own := self._folders.get(path):
            self._folders[new_path] = own
        elif (identity := self.identity_of(path)) is not None:
            self.add_file(new_path, identity)
        self.drop(path)

    def drop(self, path: str) -> None:
        if self._folders.pop(path, None) is None:
            folder, _, name = path.rpartition("/")
            self._folders.get(folder, {}).pop(name, None)

    def drop_all_in(self, parent: str) -> None:
        for path in list(self._folders):
            if path.rpartition("/")[0] == parent:
                self._folders.pop(path, None)
