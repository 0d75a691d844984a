"""Finds the version of a subject that a request's schema is. Whatever is served is found again.

Only the one subject is searched. Its stored texts are parsed too, since an outside registry prints them differently.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from kbroker.schemas.contracts import clean_metadata, clean_rule_set, with_inherited
from kbroker.schemas.errors import InvalidSchema, RegistryError, RegistryErrorCode
from kbroker.schemas.limits import MAX_REFERENCES, MAX_SCHEMA_BYTES, check_size
from kbroker.schemas.model import LATEST, Reference, Schema, SchemaType, Version
from kbroker.schemas.names import context_of, qualify
from kbroker.schemas.parsed import ParsedSchema
from kbroker.schemas.queries import list_versions
from kbroker.schemas.settings import get_config
from kbroker.schemas.sources import source_in, source_of
from kbroker.schemas.state import RegistryState
from kbroker.schemas.work import Work


class Candidate:
    """A request's schema, checked against the limits and set beside its subject."""

    def __init__(self, state: RegistryState, work: Work, subject: str, schema: Schema, normalize: bool) -> None:
        self._state = state
        self._work = work
        self.subject = qualify(subject)
        self.config = get_config(state, self.subject, default_to_global=True)
        self.normalize = normalize or bool(self.config.normalize)
        self.live = state.versions(self.subject)
        check_size(len(schema.text.encode(errors="replace")), MAX_SCHEMA_BYTES)
        if len(schema.references) > MAX_REFERENCES:
            raise InvalidSchema(f"it has more than {MAX_REFERENCES} references.")
        references = tuple(map(self._pinned, schema.references))
        self.given = Schema(
            schema.text, schema.type, references, clean_metadata(schema.metadata), clean_rule_set(schema.rule_set)
        )
        self.completed = with_inherited(self.given, self.live[-1].schema if self.live else None, self.config)

    def parsed(self) -> ParsedSchema:
        return self._work.parse(source_in(self._state, self.subject, self.given))

    def as_stored(self) -> Schema:
        parsed = self.parsed()
        if not self.normalize:
            return msgspec.structs.replace(self.completed, text=parsed.canonical)
        parsed.check_strictly()
        references = tuple(sorted(set(self.given.references)))
        return msgspec.structs.replace(self.completed, text=parsed.normalized, references=references)

    def find(self, versions: list[Version], *, loosely: bool = False) -> Version | None:
        """The best match, then the newest. With `loosely`, absent metadata or rules match any as a last resort."""
        given = self.given
        ordered = sorted(versions, key=lambda version: (version.deleted, -version.version))
        ordered = [version for version in ordered if version.schema.type is given.type]
        wanted = [(each.metadata or None, each.rule_set or None) for each in (given, self.completed)]
        groups = [[each for each in ordered if (each.schema.metadata, each.schema.rule_set) == pair] for pair in wanted]
        if loosely:
            groups.append([each for each in ordered if self._agrees_where_given(each.schema)])
        return next((version for group in groups if group for version in self._same_text(group)), None)

    def _agrees_where_given(self, stored: Schema) -> bool:
        given = self.given
        return given.metadata in (None, stored.metadata or {}) and given.rule_set in (None, stored.rule_set or {})

    def _same_text(self, versions: list[Version]) -> Iterator[Version]:
        """The closest matches come first, and they are also the cheapest to find."""
        alike = [each for each in versions if self._targets(each.schema) == self._targets(self.given)]
        alike.sort(key=lambda version: version.schema.references != self.given.references)
        yield from (version for version in alike if version.schema.text == self.given.text)
        parsed = self.parsed()
        yield from (version for version in alike if version.schema.text == self._form(parsed))
        yield from (version for version, stored in self._parse(alike) if self._form(stored) == self._form(parsed))
        if not self.given.references and (standalone := parsed.standalone(normalize=self.normalize)):
            for version, stored in self._parse([version for version in versions if version.schema.references]):
                if stored.standalone(normalize=self.normalize) == standalone:
                    yield version

    def _form(self, parsed: ParsedSchema) -> str:
        return parsed.normalized if self.normalize else parsed.canonical

    def _targets(self, schema: Schema) -> set[tuple[str, str, int]]:
        context = context_of(self.subject)
        return {(each.name, qualify(each.subject, context), each.version) for each in schema.references}

    def _parse(self, versions: list[Version]) -> list[tuple[Version, ParsedSchema]]:
        """Leaves out those that do not parse, which an outside registry may have taken."""
        sources = []
        for version in versions:
            with suppress(InvalidSchema):
                sources.append((version, source_of(self._state, version)))
        results = self._work.parse_all([source for _, source in sources])
        pairs = zip(sources, results, strict=True)
        return [(version, parsed) for (version, _), parsed in pairs if isinstance(parsed, ParsedSchema)]

    def _pinned(self, reference: Reference) -> Reference:
        if not reference.name or any("\ud800" <= character <= "\udfff" for character in reference.name):
            raise InvalidSchema(f"the reference to subject {reference.subject!r} needs a name, in valid Unicode.")
        if reference.version != LATEST:
            return reference
        versions = self._state.versions(qualify(reference.subject, context_of(self.subject)))
        if not versions:
            raise InvalidSchema(
                f"it refers to subject {reference.subject!r}, which has no version. Register one first."
            )
        return msgspec.structs.replace(reference, version=versions[-1].version)


def lookup(
    state: RegistryState, work: Work, subject: str, schema: Schema, *, normalize: bool = False, deleted: bool = False
) -> Version:
    versions = list_versions(state, subject, deleted=deleted)
    candidate = Candidate(state, work, subject, schema, normalize)
    if found := candidate.find(versions, loosely=True):
        return found
    candidate.parsed()
    raise RegistryError(RegistryErrorCode.SCHEMA_NOT_FOUND, f"Schema not found in subject {subject!r}.")


def schema_text(state: RegistryState, work: Work, version: Version, format: str | None = None) -> str:
    """The text to serve: `serialized` gives Protobuf as a descriptor, and `resolved` gives Avro with its references."""
    if format == "serialized" and version.schema.type is SchemaType.PROTOBUF:
        return work.parse(source_of(state, version)).serialized() or version.schema.text
    if format == "resolved" and version.schema.type is SchemaType.AVRO and version.schema.references:
        return work.parse(source_of(state, version)).standalone(normalize=False) or version.schema.text
    return version.schema.text
