"""A progress bar on a terminal's standard error. It appears only once the work has proved long, and leaves no trace."""

import sys
import time
from typing import TYPE_CHECKING, Self

from kbroker.system import is_file_on_disk

if TYPE_CHECKING:
    import rich.progress

_PATIENCE_S = 0.5


def prints_to_a_file() -> bool:
    """Output that scrolls by is progress enough, and a bar would draw over whatever reads a pipe."""
    return is_file_on_disk(sys.stdout)


class Progress:
    def __init__(self, total: int | None, *, wanted: bool = True) -> None:
        """`total` is in the unit of `update`, or None if it is not known."""
        self._total = total
        self._due_at = time.monotonic() + _PATIENCE_S if wanted and sys.stderr.isatty() else None
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, done: int, description: str) -> None:
        if self._due_at is None or time.monotonic() < self._due_at:
            return
        self._bar = self._bar or self._start()
        self._bar.update(self._bar.task_ids[0], completed=done, description=description)

    def _start(self) -> "rich.progress.Progress":
        from rich import console, progress

        bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task("", total=self._total)
        bar.start()
        return bar
