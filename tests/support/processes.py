"""kbroker and Apache Kafka as child processes, for tests and for the benchmark.

Each is a context manager, starts again on the same port and data, and never outlives its `with` block.
"""

import abc
import os
import random
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.support.systems import STOP_SIGNAL, OutputFile, kill, send_signal
from tests.support.waiting import PATIENCE_S, wait_until

APACHE_KAFKA_SCRIPT = Path(__file__).parents[2] / "scripts" / "apache-kafka"
ADDRESS = re.compile(r"(?:localhost|127\.0\.0\.1):(\d+)")
# ApiVersions v0 with correlation id 1 and no client id, which every broker answers.
API_VERSIONS_FRAME = struct.pack(">ihhih", 10, 18, 0, 1, -1)


def free_ports(count):
    return [_reserve_port() for _ in range(count)]


def lasting_ports(count):
    """Free ports in a row, below those that the system hands out, so they stay free however long a server is down."""
    while True:
        first = random.SystemRandom().randrange(10_000, 30_000)
        if not any(map(is_listening, ports := range(first, first + count))):
            return list(ports)


def _reserve_port():
    """Leaves it in TIME_WAIT: a server can bind it by number, and for a minute nobody who asks for any port gets it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def answers(port):
    """Whether a broker on this port replies to a request."""
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S) as connection:
            connection.sendall(API_VERSIONS_FRAME)
            return bool(connection.recv(65536))
    except ConnectionError:
        return False


class ServerProcess(abc.ABC):
    """What the two brokers share. `log` is all that one has printed, over all its starts."""

    def __init__(self, data_dir, settings, port):
        self.data_dir = Path(data_dir)
        self.settings = dict(settings or {})
        self.port = port
        self.process = None
        self._output = OutputFile()

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._output.read()

    @abc.abstractmethod
    def launch(self):
        """Starts the process without waiting for it."""

    @abc.abstractmethod
    def _is_ready(self, printed):
        """`printed` is its output since the launch."""

    def add_listener(self, protocol, port):
        """Beside the plaintext one, from the next start."""
        self.settings["listeners"] = f"{self._own_listeners()},{protocol}://127.0.0.1:{port}"
        self.settings["listener.security.protocol.map"] = (
            f"PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,{protocol}:{protocol}"
        )

    def start(self):
        """Returns once the broker serves requests."""
        logged_before = len(self.log)
        self.launch()
        try:
            wait_until(lambda: self._is_ready(self._log_while_alive()[logged_before:]), lambda: f"a start:\n{self.log}")
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        kill(self.process)

    def stop(self):
        """Stops it with SIGTERM, and returns its exit status."""
        send_signal(self.process, STOP_SIGNAL)
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self.kill()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    def _spawn(self, command, environment=None):
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            env=os.environ | (environment or {}),
        )

    def _own_listeners(self):
        return f"PLAINTEXT://127.0.0.1:{self.port}"

    def _log_while_alive(self):
        assert self.process.poll() is None, f"the broker exited with status {self.process.returncode}:\n{self.log}"
        return self.log

    def _assignments(self):
        return [f"{key}={value}" for key, value in self.settings.items()]


class BrokerProcess(ServerProcess):
    """`kbroker serve`. Leaving the `with` block fails if it logged a traceback."""

    def __init__(self, data_dir, settings=None, *, port=0, arguments=(), open_files_limit=None, python_options=()):
        super().__init__(data_dir, settings, port)
        self._arguments = arguments
        self._open_files_limit = open_files_limit
        self._python_options = python_options

    def launch(self):
        command = [sys.executable, *self._python_options, "-m", "kbroker", "serve", *self._arguments]
        command += ["--port", str(self.port), "--data-dir", str(self.data_dir)]
        for assignment in self._assignments():
            command += ["--override", assignment]
        if self._open_files_limit:
            command = ["sh", "-c", f'ulimit -n {self._open_files_limit} && exec "$@"', "sh", *command]
        self._spawn(command)

    def assert_no_traceback(self, since=0):
        """`since` is an earlier length of the log."""
        log = self.log[since:]
        assert "Traceback (most recent call last)" not in log, f"the broker logged a traceback:\n{log}"

    def __exit__(self, *exception):
        self.kill()
        self.assert_no_traceback()

    def _is_ready(self, printed):
        # A warning may come first, and may give ZooKeeper's address.
        whole_lines = printed[: printed.rfind("\n") + 1]
        if found := re.search(f"is ready at (?s:.*?){ADDRESS.pattern}", whole_lines):
            self.port = self.port or int(found[1])
        return bool(found)


class ApacheKafka(ServerProcess):
    """One node of the real Kafka, by way of scripts/apache-kafka. `version` defaults to that script's."""

    def __init__(self, data_dir, settings=None, *, version=None):
        port, self.controller_port = free_ports(2)
        super().__init__(data_dir, settings, port)
        self._environment = {
            "APACHE_KAFKA_DATA": str(data_dir),
            "APACHE_KAFKA_CONTROLLER_PORT": str(self.controller_port),
        }
        if version:
            self._environment["APACHE_KAFKA_VERSION"] = version

    def format(self):
        """Fetches the jars and prepares the data folder, so that a start is only a start."""
        self._spawn(self._command("format"), self._environment)
        assert self.process.wait() == 0, f"Apache Kafka could not be set up:\n{self.log}"

    def launch(self):
        self._spawn(self._command("serve"), self._environment)

    def start(self):
        if not (self.data_dir / "logs").exists():
            self.format()
        return super().start()

    def _own_listeners(self):
        return f"{super()._own_listeners()},CONTROLLER://127.0.0.1:{self._environment['APACHE_KAFKA_CONTROLLER_PORT']}"

    def _command(self, verb):
        return [APACHE_KAFKA_SCRIPT, verb, str(self.port), *self._assignments()]

    def _is_ready(self, printed):
        """Kafka opens its listeners one at a time."""
        ports = map(int, ADDRESS.findall(self.settings.get("listeners", "")))
        return answers(self.port) and all(map(is_listening, ports))
