"""A parsed JSON Schema, of draft 4 to 2020-12. One that names no draft is of draft 7. Nothing is ever fetched."""

from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import urljoin

from jsonschema import Draft7Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema_specifications import REGISTRY as META_SCHEMAS
from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT3, specification_with

from kbroker.schemas.errors import CodingError, InvalidSchema
from kbroker.schemas.json_schema import compatibility
from kbroker.schemas.json_schema.nodes import link
from kbroker.schemas.json_schema.patterns import matches
from kbroker.schemas.json_text import read_json, write_json
from kbroker.schemas.parsed import ParsedSchema


class JsonSchema(ParsedSchema):
    def __init__(self, text: str, imports: tuple[tuple[str, str], ...]) -> None:
        try:
            document = read_json(text)
            checker, draft = _draft_of(document)
            checker.check_schema(document, format_checker=None)
            root = draft.create_resource(document)
            base = root.id() or ""
            documents = [(name, read_json(imported)) for name, imported in imports]
            registry = _registry(base, documents).with_resource(base, root).crawl()
            self._root = link(document, META_SCHEMAS.combine(registry).resolver(base), draft)
        except SchemaError as error:
            raise InvalidSchema(f"at {error.json_path}, {error.message[:300]}.") from None
        except ValueError as error:
            raise InvalidSchema(f"{error}.") from None
        except (TypeError, AttributeError) as error:
            # The meta-schema does not look inside unknown keywords, but a $ref may lead there.
            raise InvalidSchema(f"a part of it is not a valid schema ({error}).") from None
        self.canonical = write_json(document)
        self.normalized = write_json(document, sort_keys=True)
        self.name = document.get("title") if isinstance(document, dict) else None
        # A document that names its draft would get the library's own validator, without these keywords.
        safe = {"pattern": _pattern, "patternProperties": _pattern_properties, "additionalProperties": _additional}
        self._validator = validators.extend(checker, safe)(  # type: ignore[no-untyped-call]
            _without_draft(document), registry=_registry(base, documents, checker)
        )

    def cannot_read(self, writer: Self) -> list[str]:
        try:
            return compatibility.cannot_read(self._root, writer._root)
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise InvalidSchema(f"a $ref leads to a keyword with a bad value ({error}).") from None

    def decode(self, payload: bytes) -> tuple[Any, str | None]:
        """Does not validate: a record that breaks its schema is one that a person wants to see."""
        try:
            return read_json(payload), self.name
        except ValueError as error:
            raise CodingError(f"The data after the schema id cannot be read: {error}.") from None

    def encode(self, value: Any, message_name: str | None = None) -> tuple[bytes, bytes]:
        try:
            data = write_json(value).encode()
            fault = best_match(self._validator.iter_errors(read_json(data)))
        except (ValueError, TypeError, RecursionError, Unresolvable) as error:
            raise CodingError(f"The value cannot be checked against the JSON Schema: {error}.") from None
        if fault:
            raise CodingError(f"The value does not fit the JSON Schema: at {fault.json_path}, {fault.message[:300]}.")
        return b"", data


def _draft_of(document: Any) -> tuple[Any, Specification[Any]]:
    if not isinstance(document, dict | bool):
        raise ValueError("a JSON Schema is an object, true or false")
    checker: Any = Draft7Validator
    if isinstance(document, dict) and isinstance(named := document.get("$schema"), str):
        # People write either scheme for every draft.
        for scheme in ("http:", "https:"):
            checker = validators.validator_for({"$schema": scheme + named.partition(":")[2]}, default=checker)
    draft = specification_with(checker.ID_OF(checker.META_SCHEMA))
    if draft is DRAFT3:
        raise ValueError("draft 3 is not supported; use draft 4 or later")
    return checker, draft


def _registry(base: str, documents: list[tuple[str, Any]], validating_with: Any = None) -> Registry[Any]:
    """A reference is found by its name, also relative to the `$id` of any of the documents."""
    drafts = [_draft_of(document) for _, document in documents]
    resources = [
        (name, draft.create_resource(_without_draft(document) if checker is validating_with else document))
        for (name, document), (checker, draft) in zip(documents, drafts, strict=True)
    ]
    bases = dict.fromkeys([*(urljoin(base, resource.id() or name) for name, resource in resources), base, ""])
    found = {urljoin(each, name).rstrip("#"): resource for each in bases for name, resource in resources}
    return Registry().with_resources(found.items())


def _without_draft(document: Any) -> Any:
    return (
        {key: value for key, value in document.items() if key != "$schema"} if isinstance(document, dict) else document
    )


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and matches(pattern, value) is False:
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        for pattern, inner in patterns.items():
            for name in value:
                if matches(pattern, name):
                    yield from validator.descend(value[name], inner, path=name)


def _additional(validator: Any, inner: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        patterns = schema.get("patternProperties", ())
        if name in schema.get("properties", ()) or any(matches(pattern, name) is not False for pattern in patterns):
            continue
        if inner is False:
            yield ValidationError(f"the property {name!r} is not allowed")
        else:
            yield from validator.descend(value[name], inner, path=name)
