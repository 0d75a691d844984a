"""The client libraries under test, and the command that starts each one's driver (see drivers/serving.py).

What is not in the test environment is fetched or compiled once, into the user's cache.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec import Struct

from tests.support.java import SHORT_LIVED_JVM, client_jars, kafka_jars

DRIVERS = Path(__file__).parent / "drivers"


class Library(Struct, frozen=True):
    name: str
    command: Callable[[], list]
    is_full: bool = False
    lacks: tuple[str, ...] = ()


def cached_folder(name, fill):
    """A folder that `fill` has filled. It appears whole or not at all, so test workers may race for it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kbroker-tests" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            partial_folder = Path(work) / name
            fill(partial_folder)
            try:
                partial_folder.rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return folder


def python_driver(name):
    return [sys.executable, DRIVERS / f"{name}_driver.py"]


def old_kafka_python_driver(version):
    def install(folder):
        packages = [f"kafka-python=={version}", "six"]
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, *packages], check=True)
        # Its own copy of six cannot be imported from Python 3.12 on.
        shutil.copy(folder / "six.py", folder / "kafka" / "vendor" / "six.py")

    return ["env", f"PYTHONPATH={cached_folder(f'kafka-python-{version}', install)}", *python_driver("kafka_python")]


def java_driver(version):
    source = DRIVERS / "Driver.java"
    json_jars = [jar for part in ("core", "databind", "annotations") for jar in kafka_jars().glob(f"jackson-{part}-*")]
    token_jars = kafka_jars().glob("jose4j-*")
    class_path = os.pathsep.join(map(str, [client_jars(version) / "*", *json_jars, *token_jars]))
    classes = cached_folder(
        f"java-{version}-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}",
        lambda folder: subprocess.run(
            ["javac", "--release", "17", "-cp", class_path, "-d", folder, source], check=True
        ),
    )
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", *SHORT_LIVED_JVM, quiet, "-cp", f"{classes}{os.pathsep}{class_path}", "Driver"]


CONFLUENT_KAFKA = Library("confluent-kafka", partial(python_driver, "confluent_kafka"))
LIBRARIES = [
    Library("kafka-python", partial(python_driver, "kafka_python"), lacks=("consumer protocol",)),
    CONFLUENT_KAFKA,
    Library("aiokafka", partial(python_driver, "aiokafka"), lacks=("cooperative-sticky", "consumer protocol")),
    Library(
        "kafka-python-2.0.2",
        partial(old_kafka_python_driver, "2.0.2"),
        is_full=True,
        lacks=("cooperative-sticky", "static members", "idempotence", "consumer protocol"),
    ),
    Library("java-2.8", partial(java_driver, "2.8.2"), is_full=True, lacks=("consumer protocol",)),
    Library("java-3.9", partial(java_driver, "3.9.1"), is_full=True, lacks=("consumer protocol",)),
    Library("java-4", partial(java_driver, "4.4.0"), is_full=True),
]
