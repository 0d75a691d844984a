"""Makes a log durable in three steps, so that only the middle one waits for the disk, on another thread."""

from collections.abc import Callable, Sequence

from kbroker_storage.filesystem import FileSystem


class Sync:
    """Covers what the log held when this was made. A log has at most one under way.

    It opens each file by name, one at a time, so syncing thousands of logs takes no more descriptors than threads.
    """

    def __init__(
        self,
        filesystem: FileSystem,
        paths: Sequence[str],
        *,
        failure: OSError | None,
        may_be_gone: Callable[[], bool],
        then: Callable[[], None],
        on_finish: Callable[[bool, bool], None],
    ) -> None:
        """`then` writes what may exist only once the paths are synced. `on_finish` is told which steps succeeded."""
        self._filesystem = filesystem
        self._paths = paths
        self._failure = failure
        self._may_be_gone = may_be_gone
        self._then = then
        self._on_finish = on_finish
        self._paths_are_synced = False

    def run(self) -> None:
        """Safe on any thread. Raises OSError."""
        if self._failure is not None:
            raise self._failure
        for path in self._paths:
            try:
                self._filesystem.sync(path)
            except FileNotFoundError:
                if not self._may_be_gone():
                    raise
        self._paths_are_synced = True
        self._then()

    def finish(self, succeeded: bool) -> None:
        """Call on the log's own thread, after `run`. Never raises."""
        self._on_finish(self._paths_are_synced, succeeded)
