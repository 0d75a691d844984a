"""What a failed test's report says of its broker."""

import queue
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from kbroker.config.entry import Entry
from kbroker.control.diagnosis.report import chaos_lines, failure_lines
from kbroker.system import command_line
from kbroker.testing.host import Host
from kbroker.testing.snapshot import Snapshot

_SIGNS_OF_SILENCE = AssertionError, TimeoutError, ConnectionError, queue.Empty, pytest.fail.Exception


def describe_failure(host: Host, error: BaseException | None, *, is_shared: bool) -> list[str]:
    """A broker that other tests share says nothing of one that did not use it."""
    diary = host.diary
    if is_shared and host.call_even_if_stopped(lambda: diary.is_idle):
        return []
    needs_clients = _could_be_silence(error) and (diary.was_consulted or not is_shared)
    timeline = host.call_even_if_stopped(diary.timeline.lines)
    causes = host.call_even_if_stopped(lambda: diary.likely_causes(needs_clients=needs_clients))
    return failure_lines(timeline, causes)


def describe_chaos(host: Host, seed: int, test_id: str) -> list[str]:
    fired = host.call_even_if_stopped(lambda: Counter(host.diary.fired))
    return [
        *chaos_lines(fired, seed),
        f"For the same schedule again: {command_line(['pytest', test_id])} --kafka-seed={seed}",
    ]


def keep_data(host: Host) -> list[str]:
    """Copies it as it is at the failure, before the test's fixtures are torn down."""
    snapshot = host.call_even_if_stopped(lambda: Snapshot({}, host.config.log_dirs))
    folders = [Path(tempfile.mkdtemp(prefix="kbroker-kept-")) for _ in host.config.log_dirs]
    snapshot._write(folders)
    settings = dict(host.portable_settings)
    if len(folders) == 1:
        command = ["kbroker", "--data-dir", str(folders[0])]
    else:
        command, settings["log.dirs"] = ["kbroker"], folders
    for name, value in settings.items():
        if value is not None:
            command += ["--override", f"{name}={Entry(name, value).shown_value}"]
    return ["", f"The data is kept. To serve it: {command_line(command)}"]


def _could_be_silence(error: BaseException | None) -> bool:
    """Whether a test would fail so if its application never reached the broker. Each client has its own exceptions."""
    is_clients = any("Kafka" in kind.__name__ for kind in type(error).__mro__)
    return is_clients or isinstance(error, _SIGNS_OF_SILENCE)
