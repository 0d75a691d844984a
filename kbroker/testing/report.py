"""What a failed test's report says of its broker."""

import tempfile
from collections import Counter
from pathlib import Path

from kbroker.config.entry import Entry
from kbroker.system import command_line
from kbroker.testing.host import Host
from kbroker.testing.snapshot import Snapshot


def describe_failure(host: Host) -> list[str]:
    timeline = host.call_even_if_stopped(host.timeline.lines) or ["Nothing happened in the broker."]
    causes = host.call_even_if_stopped(host.likely_causes)
    return timeline + ([""] if causes else []) + [f"Likely cause: {cause}" for cause in causes]


def describe_chaos(host: Host, seed: int, test_id: str) -> list[str]:
    fired = host.call_even_if_stopped(lambda: Counter(host.fired))
    return [
        "",
        f"Faults that fired with seed {seed}:" if fired else f"No fault fired with seed {seed}.",
        *(f"  {fault}" + (f" ({count} times)" if count > 1 else "") for fault, count in fired.items()),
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
