"""A broker's HTTP side, for tests and for the benchmark."""

import http.client
import json
import re
from contextlib import closing, contextmanager
from urllib.parse import urlencode

from tests.support.waiting import PATIENCE_S, wait_until


class Console:
    patience_s = PATIENCE_S

    def __init__(self, broker):
        """`broker` is a `BrokerProcess` that has been started once."""
        self.broker = broker
        found = wait_until(
            lambda: re.search(r"Console at http://localhost:(\d+)(/#token=(.+))?\n", broker.log), "the console's port"
        )
        self.port, self.token = int(found[1]), found[3]
        self.url = f"http://127.0.0.1:{self.port}"

    @contextmanager
    def response_to(self, method, path, body=None, headers=None):
        """A `body` that is not bytes goes as JSON."""
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        login = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=self.patience_s)) as connection:
            connection.request(method, path, data, login | (headers or {}))
            yield connection.getresponse()

    def send(self, method, path, body=None, headers=None):
        """Returns the status and the body."""
        with self.response_to(method, path, body, headers) as response:
            return response.status, response.read()

    def call(self, method, path, body=None):
        status, data = self.send(method, path, body)
        assert status < 300, data
        return json.loads(data)

    def get(self, path, **query):
        return self.call("GET", f"{path}?{urlencode({name: v for name, v in query.items() if v is not None})}")

    def post(self, path, **body):
        return self.call("POST", path, body)

    def script_path(self):
        return "/" + re.search(r'<script type="module" src="(.*?)"', self.send("GET", "/")[1].decode())[1]
