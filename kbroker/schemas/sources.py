"""Follows a schema's references, within the limits, to all the text that parsing it needs."""

from collections.abc import Callable

from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.limits import MAX_REFERENCED_CHARACTERS, MAX_REFERENCES
from kbroker.schemas.model import Schema, Version
from kbroker.schemas.names import context_of, qualify
from kbroker.schemas.parser import Source
from kbroker.schemas.queries import get_by_id_or_guid
from kbroker.schemas.state import RegistryState


def gather(schema: Schema, subject: str, fetch: Callable[[str, int], Schema | None]) -> Source:
    """`fetch` gives a subject's version, from any registry. Of two references with one name, the first met counts."""
    names: set[str] = set()
    imports: list[tuple[str, str]] = []

    def follow(referrer: Schema, context: str) -> None:
        for reference in referrer.references:
            if reference.name in names:
                continue
            names.add(reference.name)
            if len(names) > MAX_REFERENCES:
                raise InvalidSchema(f"it has more than {MAX_REFERENCES} references, counting theirs too.")
            target = qualify(reference.subject, context)
            found = fetch(target, reference.version)
            what = f"the reference {reference.name!r} is to version {reference.version} of subject {target!r}"
            if found is None:
                raise InvalidSchema(f"{what}, which does not exist. Register that first.")
            if found.type is not schema.type:
                raise InvalidSchema(f"{what}, which is {found.type} and not {schema.type}.")
            follow(found, context_of(target))
            imports.append((reference.name, found.text))

    follow(schema, context_of(subject))
    if sum(len(text) for _, text in imports) > MAX_REFERENCED_CHARACTERS:
        raise InvalidSchema(f"its references have more than {MAX_REFERENCED_CHARACTERS} characters in all.")
    return Source(schema.type, schema.text, tuple(imports))


def source_in(state: RegistryState, subject: str, schema: Schema) -> Source:
    def fetch(target: str, number: int) -> Schema | None:
        found = state.version(target, number)
        return found.schema if found else None

    return gather(schema, subject, fetch)


def source_of(state: RegistryState, version: Version) -> Source:
    return source_in(state, version.subject, version.schema)


def source_by_id(state: RegistryState, schema_id: int | str, subject: str | None = None) -> Source:
    return source_of(state, get_by_id_or_guid(state, schema_id, subject))
