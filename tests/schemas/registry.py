"""A registry whose topic is a list, and short ways to write schemas."""

import json
from contextlib import contextmanager
from functools import partial

import pytest

from kbroker.schemas.coding import MessageCoder
from kbroker.schemas.errors import RegistryError
from kbroker.schemas.lookup import lookup
from kbroker.schemas.model import Config, Level, Reference, Schema, SchemaType
from kbroker.schemas.parser import Parser, Source
from kbroker.schemas.registration import register
from kbroker.schemas.settings import set_config
from kbroker.schemas.sources import source_by_id
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import Work

# Shared, so that protoc runs once for each text.
PARSER = Parser()


class Registry:
    def __init__(self, log=()):
        self.state = RegistryState()
        self.log = []
        self.append(log)
        self.coder = MessageCoder(partial(source_by_id, self.state), PARSER)

    def append(self, records):
        for record in records:
            assert self.state.apply(record.key, record.value) is None
            self.log.append(record)

    def run(self, command, *arguments, **options):
        step = command(self.state, *arguments, **options)
        self.append(step.records)
        return step.result

    def ask(self, query, *arguments, **options):
        return query(self.state, Work(PARSER, inline=True), *arguments, **options)

    def register(self, subject, schema, **options):
        return self.run(register, Work(PARSER, inline=True), subject, schema, **options)

    def lookup(self, subject, schema, **options):
        return self.ask(lookup, subject, schema, **options)

    def set_level(self, level, subject=None):
        self.run(set_config, subject, Config(compatibility_level=Level(level)))

    def compacted(self, keep_tombstones=False):
        last = {record.key: index for index, record in enumerate(self.log)}
        kept = [record for index, record in enumerate(self.log) if last[record.key] == index]
        return Registry(record for record in kept if keep_tombstones or record.value is not None)


@contextmanager
def refused(code, match=None):
    with pytest.raises(RegistryError, match=match) as caught:
        yield
    assert caught.value.code == code


def record(name="R", /, **fields):
    """A field is its type, or a pair of its type and default."""
    listed = [
        {"name": key, "type": each[0], "default": each[1]} if isinstance(each, tuple) else {"name": key, "type": each}
        for key, each in fields.items()
    ]
    return {"type": "record", "name": name, "fields": listed}


def avro(document, *references, **contract):
    return Schema(json.dumps(document), SchemaType.AVRO, tuple(Reference(*each) for each in references), **contract)


def json_schema(document, *references):
    return Schema(json.dumps(document), SchemaType.JSON, tuple(Reference(*each) for each in references))


def protobuf(text, *references):
    return Schema(text, SchemaType.PROTOBUF, tuple(Reference(*each) for each in references))


def parse(kind, schema, imports=(), parser=PARSER):
    def text(each):
        return each if kind == "PROTOBUF" else json.dumps(each)

    return parser.parse(Source(SchemaType(kind), text(schema), tuple((name, text(each)) for name, each in imports)))
