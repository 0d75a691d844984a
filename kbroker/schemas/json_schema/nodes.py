"""A JSON Schema as a graph of constraints, with each `$ref` followed and the drafts' differences removed.

A node holds only keywords that constrain, under their names of draft 2020-12. `$ref`, `anyOf` and `oneOf` become parts
of `allOf`, so that a schema is always all of its parts, and a choice is a part with nothing else in it.
"""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urldefrag

from referencing import Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT4, DRAFT6, DRAFT7, specification_with

from kbroker.schemas.errors import InvalidSchema

UPPER_BOUNDS = ("maxLength", "maxItems", "maxProperties", "maxContains")
LOWER_BOUNDS = ("minLength", "minItems", "minProperties", "minContains")

_PLAIN = (*UPPER_BOUNDS, *LOWER_BOUNDS, "pattern", "multipleOf", "uniqueItems", "enum")
_SUBSCHEMAS = ("additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")


@dataclass(eq=False)
class Node:
    keywords: dict[str, Any] = field(default_factory=dict)
    parts: list["Node"] = field(default_factory=list)
    has_default: bool = False


def link(document: Any, resolver: Any, draft: Specification[Any]) -> Node:
    """Raises InvalidSchema for a `$ref` that leads nowhere. The resolver knows only the schema's references."""
    return _Linker().link(document, resolver, draft)


class _Linker:
    """Works from a queue, since a chain of references can be far longer than the stack allows."""

    def __init__(self) -> None:
        self._nodes: dict[int, Node] = {}
        self._queue: list[tuple[Node, Any, Any, Specification[Any]]] = []

    def link(self, document: Any, resolver: Any, draft: Specification[Any]) -> Node:
        root = self._node(document, resolver, draft)
        while self._queue:
            self._fill(*self._queue.pop())
        return root

    def _node(self, schema: Any, resolver: Any, draft: Specification[Any]) -> Node:
        if isinstance(schema, bool):
            return Node({} if schema else {"type": frozenset()})
        if not isinstance(schema, dict):
            raise InvalidSchema("a $ref leads to something that is not a schema.")
        if id(schema) not in self._nodes:
            self._nodes[id(schema)] = Node()
            self._queue.append((self._nodes[id(schema)], schema, resolver, draft))
        return self._nodes[id(schema)]

    def _fill(self, node: Node, schema: dict[str, Any], resolver: Any, draft: Specification[Any]) -> None:
        draft = specification_with(schema.get("$schema", ""), default=draft)

        def child(inner: Any) -> Node:
            scope = resolver.in_subresource(draft.create_resource(inner)) if isinstance(inner, dict) else resolver
            return self._node(inner, scope, draft)

        node.has_default = "default" in schema
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword in schema:
                node.parts.append(self._follow(schema[keyword], resolver, draft))
        for inner in (*schema.get("definitions", {}).values(), *schema.get("$defs", {}).values()):
            if isinstance(inner, dict):
                child(inner)
        if "$ref" in schema and draft in (DRAFT4, DRAFT6, DRAFT7):
            return
        node.parts += map(child, schema.get("allOf", ()))
        node.parts += [Node({key: list(map(child, schema[key]))}) for key in ("anyOf", "oneOf") if key in schema]
        if "const" in schema:
            node.parts.append(Node({"enum": [schema["const"]]}))
        keywords = node.keywords
        keywords |= {key: schema[key] for key in _PLAIN if key in schema} | _number_bounds(schema)
        keywords |= {key: child(schema[key]) for key in (*_SUBSCHEMAS, *_UNEVALUATED) if key in schema}
        for key in ("properties", "patternProperties", "dependentSchemas"):
            if key in schema:
                keywords[key] = {name: child(inner) for name, inner in schema[key].items()}
        if "type" in schema:
            keywords["type"] = frozenset([schema["type"]] if isinstance(schema["type"], str) else schema["type"])
        if "required" in schema:
            keywords["required"] = list(schema["required"])
        for name, needs in (schema.get("dependencies", {}) | schema.get("dependentRequired", {})).items():
            needed = Node({"required": needs}) if isinstance(needs, list) else child(needs)
            keywords.setdefault("dependentSchemas", {})[name] = needed
        first, rest = schema.get("prefixItems"), schema.get("items")
        if isinstance(rest, list):
            first, rest = rest, schema.get("additionalItems")
        if first:
            keywords["prefixItems"] = list(map(child, first))
        if rest is not None:
            keywords["items"] = child(rest)

    def _follow(self, target: str, resolver: Any, draft: Specification[Any]) -> Node:
        try:
            resolved = resolver.lookup(target)
            if address := urldefrag(target).url:
                document = resolver.lookup(address).contents
                if isinstance(document, dict):
                    draft = specification_with(document.get("$schema", ""), default=draft)
        except Unresolvable:
            message = f"the $ref {target!r} leads nowhere. Nothing is fetched: register it, and add it as a reference."
            raise InvalidSchema(message) from None
        return self._node(resolved.contents, resolved.resolver, draft)


def _number_bounds(schema: dict[str, Any]) -> dict[str, tuple[float, bool]]:
    """Pairs that are smaller when tighter: the limit (negated for a minimum), and whether it is inclusive."""
    bounds = {}
    for key, exclusive_key, sign in (("maximum", "exclusiveMaximum", 1), ("minimum", "exclusiveMinimum", -1)):
        exclusive = schema.get(exclusive_key)
        given = [(sign * schema[key], exclusive is not True)] if key in schema else []
        if exclusive is not None and not isinstance(exclusive, bool):
            given.append((sign * exclusive, False))
        if given:
            bounds[key] = min(given)
    return bounds
