"""Finds the nodes that say the same, in one or two schemas. Most of a new version is unchanged, and needs no proof."""

import json
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from kbroker.schemas.json_schema.nodes import Node
from kbroker.schemas.limits import MAX_NESTING


class Likeness:
    """Starts with all nodes in one class, and splits classes until their members' children are alike too."""

    def __init__(self, roots: Iterable[Node]) -> None:
        nodes = list(roots)
        self._classes = dict.fromkeys(nodes, 0)
        for node in nodes:
            for child in (*_children(node.keywords), *node.parts):
                if child not in self._classes:
                    self._classes[child] = 0
                    nodes.append(child)
        self._shapes = {node: _shape(node.keywords) for node in nodes}
        self._children = {node: list(_children(node.keywords)) for node in nodes}
        count = 1
        for _ in range(MAX_NESTING):
            numbers: dict[Hashable, int] = {}
            self._classes = {node: numbers.setdefault(self._whole(node), len(numbers)) for node in nodes}
            if len(numbers) == count:
                return
            count = len(numbers)
        self._classes = {node: number for number, node in enumerate(nodes)}

    def of_keywords(self, node: Node) -> Hashable:
        """Equal for nodes whose own keywords say the same."""
        if node not in self._classes:
            return node
        # These two depend on what the node's parts evaluate.
        if "unevaluatedProperties" in node.keywords or "unevaluatedItems" in node.keywords:
            return self._classes[node]
        return self._own(node)

    def of_children(self, nodes: Iterable[Node]) -> set[int]:
        return {self._classes[child] for node in nodes for child in self._children.get(node, ())}

    def _own(self, node: Node) -> Hashable:
        return self._shapes[node], tuple(self._classes[child] for child in self._children[node])

    def _whole(self, node: Node) -> Hashable:
        return self._own(node), tuple(self._classes[part] for part in node.parts), node.has_default


def _children(value: Any) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif isinstance(value, dict | list):
        for each in (value[key] for key in sorted(value)) if isinstance(value, dict) else value:
            yield from _children(each)


def _shape(keywords: dict[str, Any]) -> str:
    """The keywords with a blank for each child."""
    return json.dumps(keywords, sort_keys=True, default=lambda each: None if isinstance(each, Node) else sorted(each))
