"""Whether a reader's JSON Schema accepts all that a writer's does, keyword by keyword.

The writer is a set of nodes that all hold. Each of the reader's keywords must follow from one of them, and what cannot
be shown to follow is a reason. As in Confluent's registry, a property with a default may become required, `format` is
not compared, and a `oneOf` may gain a branch.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

from kbroker.schemas.json_schema.constraints import (
    NUMBERS,
    TYPES,
    Nodes,
    branches_of,
    flatten,
    for_item,
    for_other_properties,
    for_property,
    named_properties,
    overlap,
    spelled,
    types_of,
    values_of,
    widened,
)
from kbroker.schemas.json_schema.likeness import Likeness
from kbroker.schemas.json_schema.nodes import LOWER_BOUNDS, UPPER_BOUNDS, Node
from kbroker.schemas.json_schema.proofs import Proofs

_ANYTHING = Node()
_ONLY = {name: Node({"type": frozenset({name})}) for name in TYPES}
_BOUNDED_TYPES = {"Length": "string", "Items": "array", "Contains": "array", "Properties": "object"}


def cannot_read(reader: Node, writer: Node) -> list[str]:
    return _Comparison(Likeness([reader, writer])).compare(reader, [writer], "")


class _Comparison:
    def __init__(self, likeness: Likeness) -> None:
        self._likeness = likeness
        self._proofs = Proofs()
        # A claim that is tried again must meet the same nodes.
        self._values: dict[str, Node] = {}

    def compare(self, reader: Node, writers: Iterable[Node], path: str) -> list[str]:
        return self._compare(reader, flatten(writers), path)

    def _compare(self, reader: Node, writer: Nodes, path: str) -> list[str]:
        """A definition that is used in several places is reported under the first path to it."""
        claim = reader, frozenset(writer)
        return self._proofs.reasons_against(claim, lambda: self._reasons(reader, writer, path))

    def _reasons(self, reader: Node, writer: Nodes, path: str) -> Iterator[str]:
        types = types_of(writer)
        unchanged = set(map(self._likeness.of_keywords, writer))
        parts = tuple(part for part in flatten([reader]) if self._likeness.of_keywords(part) not in unchanged)
        if not types or not parts:
            return
        if (
            values_of(writer, "anyOf")
            and not values_of(writer, "oneOf")
            and any(map(overlap, values_of(parts, "oneOf")))
        ):
            yield f"{_where(path)} must match one choice in the reader's oneOf, but can match more in the writer"
        direct = (reason for part in parts for reason in self._part(part, writer, types, path))
        choice = next((node for node in writer if branches_of(node)), None)
        if choice is None:
            yield from direct
        elif any(map(branches_of, parts)) or any(direct):
            # What does not follow from the writer as a whole must follow in each of its cases.
            rest = [node for node in writer if node is not choice]
            for branch in branches_of(choice):
                yield from self._compare(reader, tuple(dict.fromkeys([*rest, *flatten([branch])])), path)

    def _part(self, part: Node, writer: Nodes, types: frozenset[str], path: str) -> Iterator[str]:
        if branches_of(part):
            yield from self._choice(branches_of(part), writer, types, path)
            return
        yield from _plain_reasons(part.keywords, writer, types, _where(path))
        yield from self._conditions(part.keywords, writer, path)
        if "object" in types:
            yield from self._object(part, writer, path)
        if "array" in types:
            yield from self._array(part, writer, path)

    def _choice(self, branches: list[Node], writer: Nodes, types: frozenset[str], path: str) -> Iterator[str]:
        # The branch that is most like the writer is nearly always the one, and there can be hundreds.
        written = self._likeness.of_children(writer)
        branches = sorted(branches, key=lambda branch: -len(written & self._likeness.of_children(flatten([branch]))))
        if any(not self._compare(branch, writer, path) for branch in branches):
            return
        # Different branches may take the writer's different values or types.
        if (enums := values_of(writer, "enum")) and len(enums[0]) > 1 and all(len(each) > 1 for each in enums):
            cases = [self._values.setdefault(repr(value), Node({"enum": [value]})) for value in enums[0]]
        else:
            cases = [_ONLY[name] for name in sorted(types) if name != "integer" or "number" not in types]
        for case in cases:
            narrowed = tuple(dict.fromkeys([*writer, case]))
            if all(self._compare(branch, narrowed, path) for branch in branches):
                alike = [branch for branch in branches if types_of(flatten([branch])) & types_of(narrowed)]
                if alike:
                    yield from min((self._compare(branch, narrowed, path) for branch in alike), key=len)
                else:
                    kinds = " or ".join(sorted(types_of(narrowed)))
                    yield f"{_where(path)} can be {kinds} in the writer, which none of the reader's choices accepts"

    def _object(self, reader: Node, writer: Nodes, path: str) -> Iterator[str]:
        keywords = reader.keywords
        properties = keywords.get("properties", {})
        required = {name for names in values_of(writer, "required") for name in names}
        for name in keywords.get("required", ()):
            if name not in required and not (name in properties and properties[name].has_default):
                yield f"{_where(_inside(path, name))} is required by the reader, with no default, but not by the writer"
        written = dict.fromkeys(name for each in values_of(writer, "properties") for name in each)
        for name in properties | written:
            inner = _inside(path, name)
            given = [node for each in writer for node in for_property(each, name)] or values_of(
                writer, "unevaluatedProperties"
            )
            for wanted in for_property(reader, name):
                reasons = self.compare(wanted, given, inner)
                if reasons and name not in written and not flatten(given):
                    yield (
                        f"{_where(inner)} is only in the reader, and the writer allows any value there, since it does "
                        'not have "additionalProperties": false'
                    )
                else:
                    yield from reasons
        patterns = keywords.get("patternProperties", {})
        for pattern, wanted in patterns.items():
            same = [each[pattern] for each in values_of(writer, "patternProperties") if pattern in each]
            for given in [same] if same else for_other_properties(writer, ()):
                yield from self.compare(wanted, given, _inside(path, f"/{pattern}/"))
        for wanted in values_of((reader,), "additionalProperties"):
            for given in for_other_properties(writer, patterns):
                yield from self.compare(wanted, given, _inside(path, "*"))
        for wanted in values_of((reader,), "unevaluatedProperties"):
            # The writer's named properties must be named by the reader too, or fit what it allows for the others.
            named = named_properties(reader)
            given = values_of(writer, "unevaluatedProperties") + values_of(writer, "additionalProperties")
            if "additionalProperties" not in keywords:
                yield from self.compare(wanted, given, _inside(path, "*"))
                for name in written:
                    if name not in named and not for_property(reader, name):
                        given = [node for each in writer for node in for_property(each, name)]
                        yield from self.compare(wanted, given, _inside(path, name))
        for wanted in values_of((reader,), "propertyNames"):
            yield from self.compare(
                wanted, [_ONLY["string"], *values_of(writer, "propertyNames")], _inside(path, "(names)")
            )
        for name, wanted in keywords.get("dependentSchemas", {}).items():
            given = [each[name] for each in values_of(writer, "dependentSchemas") if name in each]
            if self._compare(wanted, tuple(dict.fromkeys([*writer, *flatten(given), _ONLY["object"]])), path):
                yield f"{_where(_inside(path, name))} has dependencies in the reader that the writer does not have"

    def _array(self, reader: Node, writer: Nodes, path: str) -> Iterator[str]:
        prefix = max(map(len, values_of((reader, *writer), "prefixItems")), default=0)
        for index in range(int(min([prefix + 1, *values_of(writer, "maxItems")]))):
            given = [node for each in writer for node in for_item(each, index)]
            for wanted in for_item(reader, index):
                yield from self.compare(wanted, given, f"{path}[{index if index < prefix else ''}]")
        wanted_item = reader.keywords.get("contains")
        if wanted_item and all(self.compare(wanted_item, [each], path) for each in values_of(writer, "contains")):
            yield f"{_where(path)} must contain an item in the reader that it need not contain in the writer"

    def _conditions(self, keywords: dict[str, Any], writer: Nodes, path: str) -> Iterator[str]:
        if "not" in keywords and all(self.compare(each, [keywords["not"]], path) for each in values_of(writer, "not")):
            yield f"{_where(path)} has a 'not' in the reader that excludes more than the writer does"
        if "if" in keywords and not any(self._same_condition(keywords, node.keywords, path) for node in writer):
            yield f"{_where(path)} has an 'if' in the reader that is new, changed or stricter"

    def _same_condition(self, reader: dict[str, Any], writer: dict[str, Any], path: str) -> bool:
        if "if" not in writer:
            return False
        pairs = [(reader["if"], writer["if"]), (writer["if"], reader["if"])]
        pairs += [(reader[key], writer.get(key, _ANYTHING)) for key in ("then", "else") if key in reader]
        return not any(self.compare(wanted, [given], path) for wanted, given in pairs)


def _plain_reasons(keywords: dict[str, Any], writer: Nodes, types: frozenset[str], where: str) -> Iterator[str]:
    """The keywords that hold no schema."""
    if "type" in keywords and (extra := types - widened(keywords["type"])):
        if keywords["type"]:
            allowed, other = " or ".join(sorted(keywords["type"])), " or ".join(sorted(extra))
            yield f"{where} must be {allowed} in the reader, but can be {other} in the writer"
        else:
            yield f"{where} is not allowed by the reader, but the writer can have it"
    if "enum" in keywords:
        if not (enums := values_of(writer, "enum")):
            yield f"{where} is limited to certain values in the reader, but not in the writer"
        elif lost := set.intersection(*map(spelled, enums)) - spelled(keywords["enum"]):
            yield f"{where} can be {', '.join(sorted(lost)[:10])} in the writer, which the reader does not allow"
    stricter = []
    for key in (*UPPER_BOUNDS, *LOWER_BOUNDS):
        if key in keywords and _BOUNDED_TYPES[key[3:]] in types:
            given = values_of(writer, key)
            if key in UPPER_BOUNDS:
                holds = any(limit <= keywords[key] for limit in given)
            else:
                holds = max(given, default=int(key == "minContains")) >= keywords[key]
            if not holds:
                stricter.append(key)
    if types & NUMBERS:
        bounds = [key for key in ("maximum", "minimum") if key in keywords]
        stricter += [key for key in bounds if not any(limit <= keywords[key] for limit in values_of(writer, key))]
        if "multipleOf" in keywords:
            steps = values_of(writer, "multipleOf") + ([] if "number" in types else [1])
            if all(Fraction(str(step)) % Fraction(str(keywords["multipleOf"])) for step in steps):
                stricter.append("multipleOf")
    for key, kind in (("pattern", "string"), ("uniqueItems", "array")):
        if keywords.get(key) and kind in types and keywords[key] not in values_of(writer, key):
            stricter.append(key)
    yield from (f"{where} has a '{key}' in the reader that is new or stricter" for key in stricter)


def _inside(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _where(path: str) -> str:
    return f"property '{path}'" if path else "the top-level value"
