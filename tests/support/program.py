"""An application under test, as a child process that can be killed and started again."""

import subprocess

from tests.support.systems import OutputFile, kill

_LOG_TAIL_CHARS = 10_000


class Program:
    """It runs from the start of its `with` block, and never outlives it."""

    def __init__(self, command):
        self._command = command
        self._process = None
        self._output = OutputFile()

    def __enter__(self):
        self.revive()
        return self

    def __exit__(self, *_):
        self.kill()
        self._output.close()

    @property
    def printed(self):
        return self._output.read()

    @property
    def log(self):
        """The end of what it has printed."""
        return self.printed[-_LOG_TAIL_CHARS:]

    def revive(self):
        """Starts it unless it is running."""
        if self._process is None or self._process.poll() is not None:
            output = self._output
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def assert_running(self):
        assert self._process.poll() is None, f"it exited with status {self._process.returncode}:\n{self.log}"

    def kill(self):
        kill(self._process)
