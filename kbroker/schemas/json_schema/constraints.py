"""What a set of nodes, all of which hold, says about a value and its parts."""

from collections.abc import Iterable
from typing import Any

from kbroker.schemas.json_schema.nodes import Node
from kbroker.schemas.json_schema.patterns import matches
from kbroker.schemas.json_text import write_json

Nodes = tuple[Node, ...]

NUMBERS = frozenset({"integer", "number"})
TYPES = frozenset({"null", "boolean", "string", "array", "object"}) | NUMBERS
_TYPE_NAMES = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object", int: "integer"}


def flatten(nodes: Iterable[Node]) -> Nodes:
    """The nodes and all their parts, without those that constrain nothing."""
    found = list(dict.fromkeys(nodes))
    seen = set(found)
    for node in found:
        fresh = [part for part in dict.fromkeys(node.parts) if part not in seen]
        seen.update(fresh)
        found += fresh
    return tuple(node for node in found if node.keywords)


def values_of(nodes: Nodes, keyword: str) -> list[Any]:
    return [node.keywords[keyword] for node in nodes if keyword in node.keywords]


def branches_of(node: Node) -> list[Node]:
    return node.keywords.get("anyOf") or node.keywords.get("oneOf") or []


def overlap(branches: list[Node]) -> bool:
    kinds = [name for branch in branches for name in types_of(flatten([branch]))]
    return len(kinds) > len(set(kinds))


def widened(types: frozenset[str]) -> frozenset[str]:
    return types | NUMBERS if "number" in types else types


def types_of(nodes: Nodes) -> frozenset[str]:
    listed = [{_TYPE_NAMES.get(type(_whole(value)), "number") for value in each} for each in values_of(nodes, "enum")]
    return TYPES.intersection(*map(widened, values_of(nodes, "type")), *listed)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def spelled(values: list[Any]) -> set[str]:
    return {write_json(_whole(value), sort_keys=True) for value in values}


def for_property(node: Node, name: str) -> list[Node]:
    keywords = node.keywords
    found = [inner for pattern, inner in keywords.get("patternProperties", {}).items() if matches(pattern, name)]
    if name in keywords.get("properties", {}):
        found.append(keywords["properties"][name])
    return found or values_of((node,), "additionalProperties")


def for_other_properties(writer: Nodes, except_patterns: Iterable[str]) -> list[list[Node]]:
    """What holds for each kind of property that the writer does not name."""
    # A node that limits its other properties speaks for all of them, whatever patterns the other nodes have.
    limiting = tuple(node for node in writer if "additionalProperties" in node.keywords) or writer
    patterned = [each for patterns in values_of(limiting, "patternProperties") for each in patterns.items()]
    rest = values_of(writer, "additionalProperties") or values_of(writer, "unevaluatedProperties")
    return [[inner] for pattern, inner in patterned if pattern not in except_patterns] + [rest]


def named_properties(node: Node) -> set[str]:
    parts = flatten([node])
    branches = flatten(branch for part in parts for branch in (*branches_of(part), *values_of((part,), "then")))
    return {name for each in values_of(parts + branches, "properties") for name in each}


def for_item(node: Node, index: int) -> list[Node]:
    first: list[Node] = node.keywords.get("prefixItems", [])
    return first[index : index + 1] or values_of((node,), "items") or values_of((node,), "unevaluatedItems")
