"""The fetch row's work through an SSL listener. Both brokers have the same certificate, and speak TLS 1.3."""

from pathlib import Path

from scripts.benchmark.contenders import Contender, scratch_folder
from scripts.benchmark.row import AtLeast, Row, processor_time
from scripts.benchmark.rows.fetch import mebibytes_per_second
from tests.support.processes import ServerProcess, free_ports
from tests.support.security import Authority, trusting
from tests.support.wire import Wire


class TlsContender(Contender):
    def __init__(self, plain: Contender) -> None:
        def build(folder: Path) -> ServerProcess:
            server = plain.build(folder)
            server.add_listener("SSL", self._port)
            server.settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": ca.pem_store("broker")}
            return server

        super().__init__(plain.name, build)
        ca = Authority(self.enter_context(scratch_folder()))
        self._context = trusting(ca.path)
        [self._port] = free_ports(1)

    def connect(self) -> Wire:
        assert self.server.process.poll() is None
        wire = Wire(f"127.0.0.1:{self._port}", tls=self._context)
        # With another cipher on one side, the ratio would be that of the ciphers.
        assert wire.socket.cipher()[0] == "TLS_AES_256_GCM_SHA384", wire.socket.cipher()
        return wire


ROWS = [
    Row(
        name="fetch-tls",
        title="Fetch over TLS, 1 MiB at a time",
        unit="MiB/s",
        measure=mebibytes_per_second,
        own_broker=TlsContender,
        target=AtLeast(1),
        also=[processor_time()],
        measurement_s=0.5,
    ),
]
