"""Standard output on Windows, where the C runtime has no number for a pipe that is being closed, and gives EINVAL."""

import errno
import io
import os
from typing import Any


class _Output(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None


def reporting_closed_pipe(stream: io.TextIOWrapper) -> io.TextIOWrapper:
    """A stream to the same place that raises BrokenPipeError, as on other systems."""
    stream.flush()
    return io.TextIOWrapper(
        io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False)),
        stream.encoding,
        stream.errors,
        newline="\n",
        line_buffering=stream.line_buffering or stream.write_through,
    )
