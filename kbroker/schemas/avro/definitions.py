"""Checks an Avro schema's JSON as Java does, and resolves its names.

The avro library checks too little and prints differently from Java, whose print is what registries store. So this
keeps each attribute, in a plain form: a type is a primitive's name, a full name, a list (a union) or an object, and
named types are in a table.
"""

import re
from typing import Any

from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.json_text import excerpt
from kbroker.schemas.model import JsonObject

PRIMITIVES = frozenset({"null", "boolean", "int", "long", "float", "double", "bytes", "string"})
CHILD_KEYS = {"array": "items", "map": "values"}

_NAMED = ("record", "error", "enum", "fixed")
_RESERVED = frozenset({"doc", "fields", "items", "name", "namespace", "size", "symbols", "values", "type", "aliases"})
_FIELD_RESERVED = frozenset({"default", "doc", "name", "order", "type", "aliases"})
_NAME = re.compile(r"[^\W\d]\w*")


class Definitions:
    """A definition has its own attributes in the order of Java's print, and all others under `properties`."""

    def __init__(self) -> None:
        self.named: dict[str, JsonObject] = {}
        self._defined_here: set[str] = set()

    def add_document(self, document: Any) -> Any:
        """Returns its type. It may repeat a definition of an earlier document, as two references often do."""
        self._defined_here = set()
        return self._type(document, "")

    def _type(self, node: Any, namespace: str) -> Any:
        if isinstance(node, str):
            return self._resolve(node, namespace)
        if isinstance(node, list):
            return self._union(node, namespace)
        if not isinstance(node, dict) or not isinstance(kind := node.get("type"), str):
            raise InvalidSchema(f'{excerpt(node)} is not a type. Give a name, a list, or an object with a "type" name.')
        if kind in _NAMED:
            return self._define(node, namespace)
        properties = _others(node, _RESERVED)
        if child := CHILD_KEYS.get(kind):
            if child not in node:
                raise InvalidSchema(f'the {kind} {excerpt(node)} has no "{child}".')
            return {"type": kind, child: self._type(node[child], namespace), "properties": properties}
        if kind in PRIMITIVES and properties:
            return {"type": kind, "properties": properties}
        return self._resolve(kind, namespace)

    def _resolve(self, name: str, namespace: str) -> str:
        if name in PRIMITIVES:
            return name
        for full_name in (_full_name(name, namespace), name):
            if full_name in self.named:
                return full_name
        raise InvalidSchema(f"the type {excerpt(name)} is not defined. Define it before its use, or add a reference.")

    def _union(self, node: list[Any], namespace: str) -> list[Any]:
        branches = [self._type(branch, namespace) for branch in node]
        if any(isinstance(branch, list) for branch in branches):
            raise InvalidSchema(f"the union {excerpt(node)} holds another union.")
        _check_distinct([each if isinstance(each, str) else each["type"] for each in branches], "a union has the type")
        return branches

    def _define(self, node: JsonObject, namespace: str) -> str:
        kind, name = node["type"], node.get("name")
        if not isinstance(name, str):
            raise InvalidSchema(f'the {kind} {excerpt(node)} has no "name".')
        full_name = _full_name(name, node["namespace"] if isinstance(node.get("namespace"), str) else namespace)
        namespace, _, name = full_name.rpartition(".")
        _check_name(name, f"a {kind}")
        if full_name in PRIMITIVES or full_name in self._defined_here:
            raise InvalidSchema(f"the type '{full_name}' is defined twice. Use its name the second time.")
        self._defined_here.add(full_name)
        earlier = self.named.get(full_name)
        definition = self.named[full_name] = {"type": kind} | _doc(node)
        if kind == "enum":
            definition |= _enum(node, full_name)
        elif kind == "fixed":
            if type(node.get("size")) is not int or not 0 <= node["size"] < 2**31:
                raise InvalidSchema(f"the fixed type '{full_name}' needs a \"size\" of 0 or more.")
            definition["size"] = node["size"]
        else:
            if not isinstance(node.get("fields"), list):
                raise InvalidSchema(f"the record '{full_name}' needs a list of \"fields\".")
            definition["fields"] = [self._field(field, full_name, namespace) for field in node["fields"]]
            _check_distinct([field["name"] for field in definition["fields"]], f"'{full_name}' has the field")
        definition["properties"] = _others(node, _RESERVED | {"default"} if kind == "enum" else _RESERVED)
        if aliases := _aliases(node, full_name):
            definition["aliases"] = list(dict.fromkeys(_full_name(alias, namespace) for alias in aliases))
        if earlier not in (None, definition):
            raise InvalidSchema(f"the type '{full_name}' is also defined, differently, in a reference.")
        return full_name

    def _field(self, node: Any, record: str, namespace: str) -> JsonObject:
        if not isinstance(node, dict) or "name" not in node or "type" not in node:
            raise InvalidSchema(f'the field {excerpt(node)} of \'{record}\' needs a "name" and a "type".')
        _check_name(node["name"], f"a field of '{record}'")
        field = {"name": node["name"], "type": self._type(node["type"], namespace)} | _doc(node)
        if "default" in node:
            field["default"] = node["default"]
        order = str(node.get("order", "ascending")).lower()
        if order not in ("ascending", "descending", "ignore"):
            raise InvalidSchema(f"the order of '{record}.{node['name']}' must be ascending, descending or ignore.")
        if order != "ascending":
            field["order"] = order
        if aliases := _aliases(node, f"{record}.{node['name']}"):
            field["aliases"] = aliases
        return field | {"properties": _others(node, _FIELD_RESERVED)}


def _enum(node: JsonObject, name: str) -> JsonObject:
    symbols = node.get("symbols")
    if not isinstance(symbols, list):
        raise InvalidSchema(f"the enum '{name}' needs a list of \"symbols\".")
    for symbol in symbols:
        _check_name(symbol, f"a symbol of '{name}'")
    _check_distinct(symbols, f"'{name}' has the symbol")
    if node.get("default") is None:
        return {"symbols": symbols}
    if node["default"] not in symbols:
        raise InvalidSchema(f"the default of the enum '{name}', {excerpt(node['default'])}, is not one of its symbols.")
    return {"symbols": symbols, "default": node["default"]}


def _full_name(name: str, namespace: str) -> str:
    return name.removeprefix(".") if "." in name or not namespace else f"{namespace}.{name}"


def _doc(node: JsonObject) -> JsonObject:
    return {"doc": node["doc"]} if isinstance(node.get("doc"), str) else {}


def _others(node: JsonObject, reserved: frozenset[str]) -> JsonObject:
    return {name: value for name, value in node.items() if name not in reserved}


def _aliases(node: JsonObject, owner: str) -> list[str]:
    aliases = node.get("aliases", [])
    if not isinstance(aliases, list) or not all(isinstance(alias, str) for alias in aliases):
        raise InvalidSchema(f"the aliases of '{owner}' must be a list of names.")
    return list(dict.fromkeys(aliases))


def _check_name(name: Any, owner: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InvalidSchema(f"{excerpt(name)} cannot name {owner}. Use letters, '_' and, after the first, digits.")


def _check_distinct(names: list[str], fault: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise InvalidSchema(f"{fault} '{name}' twice.")
        seen.add(name)
