"""The temporary folder of a test's broker that was given no `log.dirs`."""

import contextlib
import tempfile
from pathlib import Path

from kbroker_storage.disk.filesystem import FileSystem


class TemporaryFolder:
    def __init__(self, count: int) -> None:
        self._path = Path(tempfile.mkdtemp(prefix="kbroker-"))
        self.log_dirs = [self._path / str(number) for number in range(count)] if count > 1 else [self._path]

    def remove(self, *, is_lost: bool) -> None:
        if not is_lost:
            FileSystem().remove_folder(str(self._path))
            return
        with contextlib.suppress(OSError):  # whatever is there now may be somebody else's
            self._path.rmdir()
