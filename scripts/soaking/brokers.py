"""The process under test: one broker, or a cluster whose brokers can also crash one by one."""

import socket
from contextlib import ExitStack, closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from random import SystemRandom
from typing import Any

from tests.support.processes import BrokerProcess, answers, free_ports
from tests.support.waiting import PATIENCE_S, wait_until

# Below those that the system hands out, so that no client takes a port while its broker is down.
_FIRST_PORTS = range(20_000, 32_000)


class Brokers(BrokerProcess):
    def __init__(self, folder: Path, settings: dict[str, Any], count: int) -> None:
        self.ids = range(1, count + 1)
        self._ports = _consecutive_ports(count)
        [self._console_port] = free_ports(1)
        arguments = ["--no-console"]
        if count > 1:
            arguments = ["--brokers", str(count), "--test-controls", "--console-port", str(self._console_port)]
            settings = settings | {"min.insync.replicas": 2}
        super().__init__(folder, settings, port=self._ports[0], arguments=arguments)

    @property
    def addresses(self) -> list[str]:
        return [f"127.0.0.1:{port}" for port in self._ports]

    def await_service(self) -> None:
        wait_until(lambda: all(map(answers, self._ports)), lambda: f"a restart:\n{self.log}")

    def control(self, node_id: int, action: str) -> None:
        """By the test controls, which may open a moment after the brokers' ports."""

        def is_done() -> bool:
            console = HTTPConnection("127.0.0.1", self._console_port, timeout=PATIENCE_S)
            with closing(console), suppress(ConnectionRefusedError):
                console.request("POST", f"/api/brokers/{node_id}/{action}", "{}", {"Content-Type": "application/json"})
                reply = console.getresponse()
                assert reply.status == HTTPStatus.OK, f"cannot {action} broker {node_id}: {reply.read().decode()}"
                return True
            return False

        wait_until(is_done, lambda: f"the test controls:\n{self.log}")


def _consecutive_ports(count: int) -> range:
    while True:
        first = SystemRandom().choice(_FIRST_PORTS)
        with suppress(OSError), ExitStack() as bound:
            for port in range(first, first + count):
                bound.enter_context(socket.create_server(("127.0.0.1", port)))
            return range(first, first + count)
