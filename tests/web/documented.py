"""Holds the calls of the HTTP tests against the OpenAPI document."""

import json
import re
from functools import cached_property

from jsonschema import Draft202012Validator

from tests.support.console import Console


class DocumentedConsole(Console):
    """A call that succeeds must have the body, the status and the answer that the document gives for its route."""

    @cached_property
    def document(self):
        document = json.loads(self.send("GET", "/api/openapi.json")[1])
        for schema in document["components"]["schemas"].values():
            if "properties" in schema:
                schema["additionalProperties"] = False  # later versions may add fields, but this one lists them all
        return document

    def call(self, method, path, body=None):
        status, data = self.send(method, path, body)
        assert status < 300, data
        operation, answer = self._operation(method, path.partition("?")[0]), json.loads(data)
        if body and not isinstance(body, bytes):
            self.check(json.loads(json.dumps(body)), operation["requestBody"])
        self.check(answer, operation["responses"].get("2XX") or operation["responses"][str(status)])
        return answer

    def timeline(self, pattern):
        return re.search(pattern, self.send("GET", "/api/timeline")[1].decode(), re.DOTALL)

    def check(self, value, described):
        schema = described["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(value)

    def _operation(self, method, path):
        return next(
            operations[method.lower()]
            for template, operations in self.document["paths"].items()
            if method.lower() in operations and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)
        )


class ConsoleOfJson(DocumentedConsole):
    def __init__(self, ready):
        """`ready` is what `serve --json` has printed."""
        self.ready, self.url, self.token = ready, ready["console_url"], ready["token"]
        self.port = int(self.url.rpartition(":")[2])
