"""A Schema Registry's HTTP side, for tests and for the benchmark."""

import json
import re

import httpx2

from tests.support.waiting import PATIENCE_S, wait_until


def url_of(broker):
    """`broker` is a `BrokerProcess`. The URL is that of its latest start."""
    return wait_until(lambda: re.findall(r"Schema Registry at (\S+)\n", broker.log), "the registry's port")[-1]


def record_schema(name="R", /, **fields):
    """As the registry prints it. A field is its type."""
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": listed}, separators=(",", ":"))


def stored_version(subject, schema_id, schema):
    """The key and value in `_schemas` of a subject's first version."""
    place = {"subject": subject, "version": 1}
    key, value = {"keytype": "SCHEMA", **place, "magic": 1}, {**place, "id": schema_id, "schema": schema}
    return tuple(json.dumps(each, separators=(",", ":")).encode() for each in (key, value))


class RegistryClient(httpx2.Client):
    def __init__(self, url, verify=False, **options):
        """`verify` is an SSL context. Loading the system's certificates for plain HTTP would be slow."""
        super().__init__(base_url=url, timeout=PATIENCE_S, trust_env=False, verify=verify, **options)

    def call(self, method, path, **body):
        response = self.request(method, path, json=body or None)
        assert response.status_code == 200, response.text
        assert response.headers["Content-Type"] == "application/vnd.schemaregistry.v1+json"
        return response.json()

    def read(self, path):
        return self.call("GET", path)

    def register(self, subject, schema, **body):
        return self.call("POST", f"/subjects/{subject}/versions", schema=schema, **body)["id"]

    def refusal(self, method, path, **options):
        """The error's code and message."""
        response = self.request(method, path, **options)
        assert response.json().keys() == {"error_code", "message"}, response.text
        code, message = response.json()["error_code"], response.json()["message"]
        assert str(code).startswith(str(response.status_code))
        return code, message
