"""Writes resolved Avro types out again: as Java prints them, and as the avro library needs them."""

from collections.abc import Iterable, Mapping
from typing import Any

from kbroker.schemas.avro.definitions import CHILD_KEYS, PRIMITIVES
from kbroker.schemas.json_text import write_json
from kbroker.schemas.model import JsonObject

# With this before it, every name is a full one to the library, which then applies none of its own rules for names.
NAME_PREFIX = "_."
# The library is not told of logical types: it warns about some, and they play no part in compatibility.
PROPERTIES = "ownProperties"


def print_schema(root: Any, named: Mapping[str, JsonObject], *, known: Iterable[str] = (), normalize: bool) -> str:
    """A type is defined at its first use, unless it is `known` from a reference."""
    seen = set(known)

    def attributes(node: JsonObject, namespace: str, *, is_field: bool = False) -> JsonObject:
        printed: JsonObject = {}
        for key, value in node.items():
            if key == "properties":
                printed |= _sorted_keys(value) if normalize else value
            elif key == "fields":
                printed[key] = [attributes(field, namespace, is_field=True) for field in value]
            elif key in CHILD_KEYS.values() or (key == "type" and is_field):
                printed[key] = type_of(value, namespace)
            elif key == "aliases":
                aliases = value if is_field else [_alias(alias, namespace) for alias in value]
                printed[key] = sorted(aliases) if normalize else aliases
            else:
                printed[key] = _sorted_keys(value) if normalize else value
        return printed

    def type_of(node: Any, namespace: str) -> Any:
        if isinstance(node, list):
            return [type_of(branch, namespace) for branch in node]
        if isinstance(node, dict):
            return attributes(node, namespace)
        if node in PRIMITIVES:
            return node
        own_namespace, _, name = node.rpartition(".")
        if node in seen:
            return name if own_namespace == namespace and name not in PRIMITIVES else node
        seen.add(node)
        head = {"type": named[node]["type"], "name": name}
        if own_namespace != namespace:
            head["namespace"] = own_namespace
        return head | attributes(named[node], own_namespace)

    return write_json(type_of(root, ""))


def for_library(root: Any, named: Mapping[str, JsonObject]) -> Any:
    seen = set()

    def type_of(node: Any) -> Any:
        if isinstance(node, list):
            return [type_of(branch) for branch in node]
        if isinstance(node, dict):
            children = {key: type_of(node[key]) for key in CHILD_KEYS.values() if key in node}
            return {"type": node["type"], PROPERTIES: node["properties"]} | children
        if node in PRIMITIVES:
            return node
        if node in seen:
            return NAME_PREFIX + node
        seen.add(node)
        definition = named[node]
        plain = _only(definition, "type", "symbols", "default", "size")
        plain |= {"name": NAME_PREFIX + node, PROPERTIES: definition["properties"]}
        plain["aliases"] = [NAME_PREFIX + alias for alias in definition.get("aliases", ())]
        if "fields" in definition:
            plain["type"] = "record"
            plain["fields"] = [
                _only(field, "name", "default", "aliases") | {"type": type_of(field["type"])}
                for field in definition["fields"]
            ]
        return plain

    return type_of(root)


def _only(node: JsonObject, *keys: str) -> JsonObject:
    return {key: node[key] for key in keys if key in node}


def _alias(alias: str, namespace: str) -> str:
    own_namespace, _, name = alias.rpartition(".")
    return name if own_namespace == namespace else f"{own_namespace}.{name}"


def _sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted_keys(value[key]) for key in sorted(value)}
    return [_sorted_keys(each) for each in value] if isinstance(value, list) else value
