"""Each operation of the document is put to the running broker. `DocumentedConsole` checks the answers."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import ValidationError

from kbroker.web import routes


def operations(console):
    """Each method, a path that exists, and what the document says of them."""
    for template, methods in console.document["paths"].items():
        for method, operation in methods.items():
            schemas = {each["name"]: each["schema"] for each in operation["parameters"] if each["in"] == "path"}
            values = {
                name: schema.get("enum", ["0" if schema["type"] == "integer" else "t"])[0]
                for name, schema in schemas.items()
            }
            yield method.upper(), template.format(**values), operation


def documented_fields(console, operation):
    if body := operation.get("requestBody"):
        name = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        return list(console.document["components"]["schemas"][name]["properties"])
    return [each["name"] for each in operation["parameters"] if each["in"] == "query"]


def test_every_route_in_the_source_is_one_operation(console):
    source = "".join(path.read_text(encoding="utf-8") for path in Path(routes.__file__).parent.rglob("*.py"))
    handlers = re.findall(r"^@routes\..*?^async def (\w+)", source, re.MULTILINE | re.DOTALL)
    names = [operation["operationId"] for _, _, operation in operations(console)]
    assert sorted(set(names)) == sorted(names) == sorted(handlers)


def test_each_route_takes_the_fields_that_the_document_lists(console):
    console.post("/api/topics", name="t")
    for method, path, operation in operations(console):
        status, body = console.send(method, f"{path}?misspelt=1")
        listed = re.search(rb"The (?:query|body) takes (.*?)\.", body) if status == 400 else None
        taken = listed[1].decode().split(", ") if listed and listed[1] != b"no fields" else []
        assert taken == documented_fields(console, operation), f"{method} {path}"
        if status >= 400:
            console.check(json.loads(body), operation["responses"]["default"])


def test_the_document_marks_the_routes_that_need_test_controls(secured_console):
    for method, path, operation in operations(secured_console):
        _, body = secured_console.send(method, f"{path}?misspelt=1")
        is_refused = b"This needs a broker started with --test-controls" in body
        assert is_refused == operation["x-needs-test-controls"], f"{method} {path}"


@pytest.mark.parametrize("answer", [{}, {"status": 5}, {"status": "ok", "more": 1}])
def test_an_answer_that_differs_from_the_document_is_noticed(console, answer):
    with pytest.raises(ValidationError):
        console.check(answer, console.document["paths"]["/health"]["get"]["responses"]["200"])
