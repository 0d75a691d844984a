"""Seeded histories of commands, and what must hold after any of them."""

import random
from collections import Counter

import msgspec
import pytest

from kbroker.schemas import queries
from kbroker.schemas.deletion import delete_subject, delete_version
from kbroker.schemas.errors import RegistryError
from kbroker.schemas.lookup import schema_text
from kbroker.schemas.model import Level, Mode
from kbroker.schemas.names import context_of
from kbroker.schemas.settings import delete_config, set_mode
from tests.schemas.registry import Registry, avro, json_schema, protobuf, record

SUBJECTS = ["a", "b", "base", ":.c:a", ":.c:base"]


def random_schema(rng):
    base = ("Base", "base", rng.choice([1, 2, -1]))
    schema = rng.choice(
        [
            avro(record("Base", **dict.fromkeys(rng.sample("xyz", 2), ("int", 0)))),
            avro(record("Base", x=("int", 0)) | dict(rng.sample([("p", 1), ("q", 2)], 2))),
            avro(record(inner="Base"), base),
            avro(record(inner=record("Base", x=("int", 0)))),
            avro({"type": "string", "note": "n"}),
            json_schema(dict(rng.sample([("type", "string"), ("note", "n")], 2))),
            protobuf('syntax = "proto3"; message M { map<string, int32> m = 2; optional int32 a = 1; }'),
        ]
    )
    metadata = rng.choice([None, None, None, {}, {"properties": {"v": rng.choice("12")}}])
    return msgspec.structs.replace(schema, metadata=metadata)


def play(seed, steps=150):
    """Yields the registry after each command that succeeds, with the version that it registered, if any."""
    rng, registry, done = random.Random(seed), Registry(), Counter()
    for _ in range(steps):
        subject, permanent = rng.choice(SUBJECTS), rng.random() < 0.5
        [action] = rng.choices(["register", "import", "version", "subject", "level", "config"], [10, 1, 4, 4, 2, 1])
        version = None
        try:
            if action == "register":
                version = registry.register(subject, random_schema(rng), normalize=rng.random() < 0.3)
            elif action == "import":
                schema_id = registry.state.highest_id(context_of(subject)) + rng.randint(1, 3)
                registry.run(set_mode, subject, Mode.IMPORT, force=True)
                try:
                    version = registry.register(
                        subject, random_schema(rng), schema_id=schema_id, version=rng.randint(1, 6)
                    )
                finally:
                    registry.run(set_mode, subject, Mode.READWRITE)
            elif action == "version":
                registry.run(delete_version, subject, rng.randint(1, 4), permanent=permanent)
            elif action == "subject":
                registry.run(delete_subject, subject, permanent=permanent)
            elif action == "level":
                registry.set_level(rng.choice([*Level, *[Level.NONE] * 7]), rng.choice([subject, None, ":.c:"]))
            else:
                registry.run(delete_config, subject)
        except RegistryError:
            continue
        done[action] += 1
        yield registry, version
    assert done["register"] > 10
    assert done["subject"] + done["version"] > 3


def everything(registry):
    state = registry.state
    versions = queries.list_schemas(state, deleted=True)
    by_id = [queries.get_by_id(state, each.id, each.subject) for each in versions]
    by_guid = [queries.ids_with_guid(state, each.guid) for each in versions]
    referrers = [list(state.referrers(each)) for each in versions]
    highest = {context: state.highest_id(context) for context in state.contexts()}
    return versions, by_id, by_guid, referrers, highest, state.configs, state.modes


@pytest.mark.parametrize("seed", range(8))
def test_whatever_is_served_is_found_again_by_lookup(seed):
    for step, (registry, _) in enumerate(play(seed)):
        for version in queries.list_schemas(registry.state, deleted=True) if step % 5 == 0 else ():
            served = queries.get_by_id(registry.state, version.id, version.subject)
            assert served.schema == version.schema == queries.get_by_guid(registry.state, version.guid).schema
            for format in (None, "serialized"):
                posted = msgspec.structs.replace(served.schema, text=registry.ask(schema_text, served, format))
                found = registry.lookup(version.subject, posted, deleted=version.deleted)
                assert found.schema == version.schema


@pytest.mark.parametrize("seed", range(8))
def test_a_replay_after_compaction_gives_the_same_state(seed):
    for step, (registry, _) in enumerate(play(seed)):
        assert everything(registry.compacted(keep_tombstones=step % 2)) == everything(registry)


@pytest.mark.parametrize("seed", range(8))
def test_an_id_never_goes_to_a_second_schema_across_restarts(seed):
    given = {}
    for registry, version in play(seed):
        if version:
            assert given.setdefault((context_of(version.subject), version.id), version.schema) == version.schema
        reopened = registry.compacted()
        registry.state, registry.log = reopened.state, reopened.log
