"""What the test fixture costs.

`embedded`: from `EmbeddedBroker()` through start to the end of its `with` block, which deletes its folder. Each
measurement is the median in a new process, without the first, which imports the code. `embedded-cluster` is the same
for the three nodes of an `EmbeddedCluster`.

`plugin`: the processor time of `pytest.main` for one empty test with the plugin's entry point, less that of one
without. Each run is a fork of a process that has imported pytest and nothing of ours, since the time to start Python
and import pytest varies by more than the figure. The two take turns to go first. Other plugins are off.
"""

import os
import subprocess
import sys
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from statistics import median

import kbroker
import kbroker_protocol
import kbroker_storage
from scripts.benchmark.contenders import Contender, scratch_folder
from scripts.benchmark.row import AtMost, OwnRow, Row

START_AND_STOP = """
import sys, time, kbroker.testing
embedded = getattr(kbroker.testing, sys.argv[1])
times_s = []
while len(times_s) < 4 or sum(times_s[1:]) < float(sys.argv[2]):
    started = time.perf_counter()
    with embedded():
        pass
    times_s.append(time.perf_counter() - started)
print(*(each * 1000 for each in times_s[1:]))
"""


def milliseconds_to_start_and_stop(class_name: str, contender: Contender, duration_s: float) -> float:
    return median(map(float, contender.install.run_python(START_AND_STOP, class_name, str(duration_s)).split()))


def milliseconds_added_to_pytest(_contender: Contender, quick: bool) -> list[float]:
    with scratch_folder() as folder:
        with_plugin, without = _project(folder / "with"), _project(folder / "without")
        _install_entry_point(with_plugin / "site-packages")
        others = [f"-pno:{plugin.name}" for plugin in entry_points(group="pytest11")]
        # Users' runs find the plugin compiled, and find it only through its entry point.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        timer = Path(__file__).parents[1] / "pytest_timer.py"
        command = [sys.executable, "-P", timer, with_plugin, without, "6" if quick else "61", *others]
        output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
        return [float(line) for line in output.split()[1:]]


def _project(folder: Path) -> Path:
    (folder / "site-packages").mkdir(parents=True)
    is_loaded = folder.name == "with"
    source = f"import sys\ndef test_nothing():\n    assert ('kbroker.testing.plugin' in sys.modules) is {is_loaded}\n"
    (folder / "test_nothing.py").write_text(source)
    return folder


def _install_entry_point(folder: Path) -> None:
    """As a wheel would, with its list of files, which pytest reads through."""
    info = folder / "measured-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: measured\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pytest11]\nmeasured = kbroker.testing.plugin\n")
    packages = [Path(package.__path__[0]) for package in (kbroker, kbroker_protocol, kbroker_storage)]
    sources = [path.relative_to(package.parent) for package in packages for path in package.rglob("*.py")]
    compiled = [path.parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}.pyc" for path in sources]
    (info / "RECORD").write_text("".join(f"{path},,\n" for path in sources + compiled))
    for package in packages:
        (folder / package.name).symlink_to(package)


ROWS = [
    Row(
        name="embedded",
        title="Start and stop an embedded broker",
        unit="ms",
        measure=partial(milliseconds_to_start_and_stop, "EmbeddedBroker"),
        target=AtMost(20),
        against_earlier=AtMost(1),
        has_pure_side=True,
        has_kafka_side=False,
        measurement_s=0.25,
        usual_s=18,
    ),
    Row(
        name="embedded-cluster",
        title="Start and stop an embedded cluster of three nodes",
        unit="ms",
        measure=partial(milliseconds_to_start_and_stop, "EmbeddedCluster"),
        target=AtMost(50),
        has_kafka_side=False,
        measurement_s=0.5,
        usual_s=6,
    ),
    OwnRow(
        name="plugin",
        title="Added to a pytest run that does not use the plugin",
        unit="ms",
        measure=milliseconds_added_to_pytest,
        target=AtMost(10),
    ),
]
