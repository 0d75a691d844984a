"""The standard output that Windows gets."""

import os

import pytest

from kbroker.system.piped_output import reporting_closed_pipe
from tests.support.systems import needs_linux


def test_it_writes_the_same_bytes_and_leaves_the_descriptor_open(tmp_path):
    with (tmp_path / "output").open("w", encoding="utf-8") as original:
        with reporting_closed_pipe(original) as stream:
            stream.write("é\n")
        original.write("more")
    assert (tmp_path / "output").read_bytes() == "é\nmore".encode()


@needs_linux("eventfd, which refuses a short write with EINVAL")
def test_a_write_that_fails_with_einval_is_a_closed_pipe():
    with open(os.eventfd(0), "w") as original:
        stream = reporting_closed_pipe(original)
        stream.write("x")
        with pytest.raises(BrokenPipeError):
            stream.close()
