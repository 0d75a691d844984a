"""A seed's schemas. They are first registered on a copy of the registry, so that a bad one changes nothing."""

import copy
from collections.abc import Sequence
from functools import partial

import msgspec

from kbroker.control.schemas.registry import Registry
from kbroker.schemas.coding import MessageCoder
from kbroker.schemas.errors import RegistryError
from kbroker.schemas.json_text import read_json
from kbroker.schemas.model import Level, Reference, Schema, SchemaType, Version
from kbroker.schemas.parser import Parser
from kbroker.schemas.records import Record, Step
from kbroker.schemas.registration import register
from kbroker.schemas.settings import resolve_alias
from kbroker.schemas.sources import source_of
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import Work


class SchemaSeed(msgspec.Struct, frozen=True):
    subject: str
    type: SchemaType
    text: str
    references: dict[str, str]
    """From the name that the text uses to the subject of an earlier schema in the seed."""


class Rehearsal:
    """What registering the seeds would do to `state`, which it takes over. It blocks, so no client may be waiting."""

    def __init__(self, seeds: Sequence[SchemaSeed], state: RegistryState, parser: Parser) -> None:
        """Raises RegistryError, naming the schema."""
        self._seeds, self._state, self._parser = seeds, state, parser
        self._versions: dict[str, Version] = {}
        self._writes: list[list[Record]] = []
        for number, seed in enumerate(seeds, 1):
            try:
                self._register(seed)
            except RegistryError as error:
                raise RegistryError(error.code, f"schema {number} ('{seed.subject}'): {error.message}") from None
        self._sources = {subject: source_of(state, version) for subject, version in self._versions.items()}

    @classmethod
    def alone(cls, seeds: Sequence[SchemaSeed]) -> "Rehearsal":
        """Checks all but compatibility, whose level only the registry knows."""
        return cls(seeds, RegistryState(Level.NONE), Parser())

    async def repeat_on(self, registry: Registry) -> "Rehearsal":
        return Rehearsal(self._seeds, await registry.ask(lambda state, _: copy.deepcopy(state)), self._parser)

    @property
    def ids(self) -> dict[str, int]:
        """Of each subject's last schema in the seed."""
        return {subject: version.id for subject, version in self._versions.items()}

    def encode(self, subject: str, json: bytes, message_name: str | None) -> bytes:
        """Raises ValueError."""
        coder = MessageCoder(lambda _: self._sources[subject], self._parser)
        return coder.encode(self._versions[subject].id, read_json(json), message_name=message_name).data

    async def store(self, registry: Registry) -> None:
        """Nobody may have changed the registry since `repeat_on`. Raises RegistryError."""
        for records in self._writes:
            await registry.change(partial(_write, records))

    def _register(self, seed: SchemaSeed) -> None:
        targets = {name: self._versions[subject] for name, subject in seed.references.items()}
        references = tuple(Reference(name, target.subject, target.version) for name, target in targets.items())
        subject, schema = resolve_alias(self._state, seed.subject), Schema(seed.text, seed.type, references)
        step = register(self._state, Work(self._parser, inline=True), subject, schema)
        for record in step.records:
            self._state.apply(record.key, record.value)
        if step.records:
            self._writes.append(step.records)
        self._versions[seed.subject] = step.result


def _write(records: list[Record], _state: RegistryState, _work: Work) -> Step[None]:
    return Step(records, None)
