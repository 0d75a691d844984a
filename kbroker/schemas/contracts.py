"""Metadata and rule sets. The registry stores, merges and returns them; clients run the rules."""

from typing import Any

import msgspec

from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.json_text import read_json, write_json
from kbroker.schemas.model import Config, JsonObject, Schema


class _Metadata(msgspec.Struct, omit_defaults=True):
    tags: dict[str, list[str]] = {}
    properties: dict[str, str | int | float | bool] = {}
    sensitive: list[str] = []


def clean_metadata(metadata: JsonObject | None) -> JsonObject | None:
    """One spelling for equal metadata: clients differ in order, and in sending nulls and empty parts."""
    if metadata is None:
        return None
    try:
        given = msgspec.convert(_without_nulls(_plain(metadata)), _Metadata)
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidSchema(f"the metadata is not valid: {error}.") from None
    tags = {path: sorted(set(names)) for path, names in given.tags.items()}
    properties = {name: each if isinstance(each, str) else write_json(each) for name, each in given.properties.items()}
    parts = {"tags": tags, "properties": properties, "sensitive": sorted(set(given.sensitive))}
    return {name: part for name, part in parts.items() if part}


def clean_rule_set(rule_set: JsonObject | None) -> JsonObject | None:
    if rule_set is None:
        return None
    try:
        cleaned = {name: part for name, part in _without_nulls(_plain(rule_set)).items() if part != []}
        for name in cleaned:
            if name.endswith("Rules"):
                cleaned[name] = [_clean_rule(rule) for rule in msgspec.convert(cleaned[name], list[JsonObject])]
                if len({rule["name"] for rule in cleaned[name]}) < len(cleaned[name]):
                    raise ValueError(f"two of its {name} have the same name")
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidSchema(f"the rule set is not valid: {error}.") from None
    return cleaned


def property_of(schema: Schema, name: str) -> str | None:
    value: str | None = (schema.metadata or {}).get("properties", {}).get(name)
    return value


def with_inherited(schema: Schema, previous: Schema | None, config: Config) -> Schema:
    """Fills in what is absent from the previous version, then puts it between the config's defaults and overrides."""
    metadata = previous.metadata if previous and schema.metadata is None else schema.metadata
    rule_set = previous.rule_set if previous and schema.rule_set is None else schema.rule_set
    return msgspec.structs.replace(
        schema,
        metadata=clean_metadata(_merge(config.default_metadata, metadata, config.override_metadata)) or None,
        rule_set=_merge(config.default_rule_set, rule_set, config.override_rule_set) or None,
    )


def _merge(*layers: JsonObject | None) -> JsonObject:
    """A later layer's property, tag or rule replaces an earlier one of the same name."""
    merged: JsonObject = {}
    for layer in layers:
        for name, part in (layer or {}).items():
            earlier = merged.get(name)
            if isinstance(part, dict) and isinstance(earlier, dict):
                part = earlier | part
            elif isinstance(part, list) and isinstance(earlier, list):
                named = {each.get("name") if isinstance(each, dict) else str(each): each for each in earlier + part}
                part = list(named.values())
            merged[name] = part
    return merged


def _clean_rule(rule: JsonObject) -> JsonObject:
    if not isinstance(rule.get("name"), str) or not rule["name"]:
        raise ValueError("each rule needs a name")
    return {"disabled": False} | {name: part for name, part in rule.items() if part not in ([], {})}


def _plain(document: JsonObject) -> Any:
    """A private copy that is known to be storable."""
    try:
        return read_json(write_json(document).encode())
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    return value
