"""Makes a log durable in three steps, so that only the middle one waits for the disk, on another thread."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto

from kbroker_storage.disk.filesystem import FileSystem
from kbroker_storage.errors import OUT_OF_DESCRIPTORS, Replaced


class Outcome(Enum):
    """What became of a sync's paths."""

    SYNCED = auto()
    # It failed before the kernel was asked, so a later sync is as good as this one would have been.
    NOT_TRIED = auto()
    # The kernel may have dropped the pages, and a later sync would not tell.
    IN_DOUBT = auto()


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
        on_finish: Callable[[Outcome, bool], None],
    ) -> None:
        """`then` writes what may exist only once the paths are synced. `on_finish` is told which steps succeeded."""
        self._filesystem = filesystem
        self.paths = paths
        self._failure = failure
        self._may_be_gone = may_be_gone
        self._then = then
        self._on_finish = on_finish
        self._outcome = Outcome.IN_DOUBT

    def run(self) -> None:
        """Safe on any thread. Raises OSError."""
        self._conclude(self._filesystem.sync)

    def run_after(self, failures: Mapping[str, OSError]) -> None:
        """In place of `run`, for when its paths have been synced along with those of others."""

        def recall(path: str) -> None:
            if path in failures:
                raise failures[path]

        self._conclude(recall)

    def finish(self, succeeded: bool) -> None:
        """Call on the log's own thread, after `run`. Never raises."""
        self._on_finish(self._outcome, succeeded)

    def _conclude(self, sync: Callable[[str], None]) -> None:
        if self._failure is not None:
            self._outcome = Outcome.NOT_TRIED
            raise self._failure
        for path in self.paths:
            try:
                sync(path)
            except (FileNotFoundError, Replaced):
                if not self._may_be_gone():
                    raise
            except OSError as error:
                if error.errno in OUT_OF_DESCRIPTORS:
                    self._outcome = Outcome.NOT_TRIED
                raise
        self._outcome = Outcome.SYNCED
        self._then()
