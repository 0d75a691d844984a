"""A broker loads most of its code when that is first used, which may be when its process has no descriptor left."""

import subprocess
import sys

import pytest

from kbroker_protocol.compression import Compression
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from tests.security.requests import row, rows
from tests.support.batches import batch_of, values_in
from tests.support.processes import ADDRESS
from tests.support.wire import Wire

# Beside the broker runs a thread that takes every free descriptor when it is told to, as a leaking application would.
LEAKING = """
import contextlib, os, resource, sys, threading
from kbroker.cli import main

def leak():
    for _ in sys.stdin:
        with contextlib.suppress(OSError):
            while True:
                os.dup(0)
        print("taken", flush=True)

resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
threading.Thread(target=leak, daemon=True).start()
main()
"""


@pytest.fixture
def starved(tmp_path):
    """A connection, and a function that leaves the broker no descriptor."""
    arguments = ["--port", "0", "--no-console", "--topic", "orders", "--data-dir", tmp_path]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", LEAKING, *arguments], text=True, **streams) as process:

        def starve():
            print(file=process.stdin, flush=True)
            assert "taken\n" in iter(process.stdout.readline, "")

        try:
            with Wire(ADDRESS.search(process.stdout.readline())[0]) as wire:
                yield wire, starve
        finally:
            process.kill()
            log = process.stderr.read()
            print(log, file=sys.stderr)
    assert "Traceback" not in log


def test_the_first_request_to_every_api_is_answered(starved):
    wire, starve = starved
    broker_change = {"resource_type": 4, "resource_name": "1", "configs": [{"name": "num.io.threads", "value": "2"}]}
    altering = row(IncrementalAlterConfigsRequest.API_KEY, None, resources=[broker_change])
    for each in [altering, *rows("orders", bytes(range(16)))]:
        starve()
        assert wire.call(each.request, each.versions(wire)[-1]) is not None


def test_the_first_batch_in_each_compression_is_stored(starved):
    wire, starve = starved
    assert wire.produce("orders", batch_of(b"opens the segment")).error_code == ErrorCode.NONE
    for compression in Compression:
        starve()
        assert wire.produce("orders", batch_of(b"a", compression=compression)).error_code == ErrorCode.NONE
    assert values_in(wire.fetch("orders", 1)) == [b"a"] * len(Compression)
