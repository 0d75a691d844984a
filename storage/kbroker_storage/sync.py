"""Makes a log durable in three steps, so that only the middle one waits for the disk, on another thread."""

from collections.abc import Callable, Sequence

from kbroker_storage.filesystem import FileSystem


class Sync:
    """Covers what the log held when this was made. Several may be under way for one log.

    It opens each file by name, one at a time, so syncing thousands of logs takes no more descriptors than threads.
    """

    def __init__(
        self,
        filesystem: FileSystem,
        paths: Sequence[str],
        *,
        failure: OSError | None,
        is_wanted: Callable[[], bool],
        on_finish: Callable[[bool], None],
    ) -> None:
        self._filesystem = filesystem
        self._paths = paths
        self._failure = failure
        self._is_wanted = is_wanted
        self._on_finish = on_finish

    def run(self) -> None:
        """Safe on any thread. Raises OSError."""
        if self._failure is not None:
            raise self._failure
        try:
            for path in self._paths:
                self._filesystem.sync(path)
        except FileNotFoundError:
            # Deleting the log meanwhile took its files away.
            if self._is_wanted():
                raise

    def finish(self, succeeded: bool) -> None:
        """Call on the log's own thread, after `run`. Never raises."""
        self._on_finish(succeeded)
