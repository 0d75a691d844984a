"""Keeps a client that makes one mistake in a loop from filling the log."""

import logging
import re

_QUIET_S = 60
_REMEMBERED_LINES = 1000


class RepeatFilter(logging.Filter):
    """Lets a warning or error through once a minute, and then says how many like it were held back."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: dict[str, tuple[float, int]] = {}  # when each was last shown, and its repeats since

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        message = record.getMessage()
        line = re.sub(r":\d+:", ":", message)  # a client has another port on each connection
        shown_s, repeats = self._lines.pop(line, (0, 0))
        is_held_back = 0 <= record.created - shown_s < _QUIET_S
        self._lines[line] = (shown_s, repeats + 1) if is_held_back else (record.created, 0)
        if len(self._lines) > _REMEMBERED_LINES:
            self._lines.pop(next(iter(self._lines)), None)
        if repeats and not is_held_back:
            record.msg, record.args = "%s (and %d more like it since it was last shown)", (message, repeats)
        return not is_held_back
