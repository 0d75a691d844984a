"""The command as a person runs it, with its two output streams apart."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.processes import ADDRESS
from tests.support.systems import STOP_SIGNAL, send_signal
from tests.support.waiting import PATIENCE_S

KBROKER = (sys.executable, "-m", "kbroker")


def run_to_end(*arguments, cwd):
    return subprocess.run([*KBROKER, *arguments], cwd=cwd, capture_output=True, text=True, timeout=PATIENCE_S)


@contextmanager
def serving(*arguments, cwd, command=KBROKER, env=None, stop_with=STOP_SIGNAL):
    """Serves on a free port, and must stop cleanly. `output` and `errors` are whole once the block is left."""
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [*command, *arguments, "--port", "0"], cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process,
    ):
        broker = SimpleNamespace()
        try:
            broker.output = process.stdout.readline()
            found = ADDRESS.search(broker.output)
            if found:
                broker.address, broker.port = found[0], int(found[1])
                yield broker
                send_signal(process, stop_with)
            status = process.wait(PATIENCE_S)
            broker.output += process.stdout.read()
        finally:
            process.kill()
            errors.seek(0)
            broker.errors = errors.read()
            print(broker.errors, file=sys.stderr)  # for the report of a failed test
    assert status == 0
