"""The machine's own Firefox, which Playwright cannot drive. Its Marionette port takes WebDriver's commands as JSON."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from itertools import count, takewhile

from tests.support.processes import free_ports
from tests.support.waiting import PATIENCE_S, wait_until

# With a proxy that refuses them, Firefox's own background requests go nowhere. Loopback never uses a proxy.
_PREFERENCES = {
    "marionette.port": 0,
    "network.proxy.type": 1,
    "network.proxy.failover_direct": False,
    "network.proxy.socks": "127.0.0.1",
    "dom.ipc.processPrelaunch.enabled": False,
}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._numbers = count()
        self._receive()  # its greeting
        self.command("NewSession")
        self.command("SetTimeouts", implicit=PATIENCE_S * 1000 // 2)

    def command(self, name, **parameters):
        data = json.dumps([0, next(self._numbers), f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(data), data))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error["message"]
        return result.get("value")

    def find(self, xpath):
        """Waits for an element that is not hidden, and returns its id."""
        found = self.command("FindElement", using="xpath", value=f"{xpath}[not(ancestor-or-self::*[@hidden])]")
        return next(iter(found.values()))

    def click(self, xpath):
        self.command("ElementClick", id=self.find(xpath))

    def type(self, xpath, text):
        self.command("ElementSendKeys", id=self.find(xpath), text=text)

    def text_of(self, xpath):
        return self.command("GetElementText", id=self.find(xpath))

    def _receive(self):
        size = b"".join(takewhile(bytes.isdigit, iter(lambda: self._stream.read(1), b"")))
        return json.loads(self._stream.read(int(size)))


@contextmanager
def firefox(profile):
    path = shutil.which("firefox-esr")
    assert path, "this needs firefox-esr on PATH"
    preferences = _PREFERENCES | {"network.proxy.socks_port": free_ports(1)[0]}
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(each)[1:-1]});\n" for each in preferences.items()))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile]
    port_file = profile / "MarionetteActivePort"
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
        try:
            port = int(wait_until(lambda: port_file.exists() and port_file.read_text(), "Marionette's port"))
            with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as link, link.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
