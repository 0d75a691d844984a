"""The [[schemas]] of a seed file. Only a file that has some imports this."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.seeding import TopicSeed
from kbroker.cli.rendering.schema_files import read_schema
from kbroker.cli.rendering.terminal import BadInput, Failure
from kbroker.control.schemas.registry import Registry
from kbroker.control.schemas.seed_schemas import Rehearsal, SchemaSeed
from kbroker.schemas.errors import RegistryError, RegistryErrorCode
from kbroker.schemas.model import Schema, SchemaType

_KEYS = "subject, type, schema, schema_file and references"


class _Schema(msgspec.Struct, forbid_unknown_fields=True):
    subject: str
    type: str | None = None
    schema: str | None = None
    schema_file: str | None = None
    references: dict[str, str] = {}


def read_schemas(path: Path, tables: Sequence[dict[str, Any]]) -> Rehearsal:
    """Raises BadInput."""
    seeds: list[SchemaSeed] = []
    for number, table in enumerate(tables, 1):
        place = f"{path}, schema {number}" + (f" ('{table['subject']}')" if "subject" in table else "")
        try:
            seeds.append(_read(msgspec.convert(table, _Schema), path.parent, seeds))
        except msgspec.ValidationError as error:
            hint = f"; a schema has {_KEYS}" if "unknown field" in str(error) else ""
            if "$.references" in str(error):
                hint = '; write references = { "NAME" = "SUBJECT" }, with the quotes'
            raise BadInput(f"{place}: {str(error).replace('`$.', '`')}{hint}") from None
        except ValueError as error:
            raise BadInput(f"{place}: {error}") from None
    try:
        return Rehearsal.alone(seeds)
    except RegistryError as error:
        raise BadInput(f"{path}, {error.message}") from None


async def seed_with_schemas(
    path: Path,
    schemas: Rehearsal,
    topics_for: Callable[[Rehearsal], list[TopicSeed]],
    add_the_rest: Callable[[], Awaitable[None]],
    cluster: Cluster,
) -> None:
    """The topics count as whole only once their schemas are stored. Raises KafkaError for a topic."""
    with closing(Registry(cluster)) as registry:
        try:
            rehearsal = await schemas.repeat_on(registry)

            async def finish() -> None:
                await add_the_rest()
                await rehearsal.store(registry)

            await cluster.seeder.seed(topics_for(rehearsal), last_step=finish)
        except RegistryError as error:
            failure = Failure if error.code is RegistryErrorCode.STORE_ERROR else BadInput
            raise failure(f"{path}, {error.message}") from None


def _read(given: _Schema, folder: Path, earlier: Sequence[SchemaSeed]) -> SchemaSeed:
    if given.type and given.type.upper() not in SchemaType.__members__:
        raise ValueError(f"type is one of {', '.join(SchemaType)}, and not '{given.type}'")
    for name, subject in given.references.items():
        if not any(each.subject == subject for each in earlier):
            raise ValueError(f"the reference '{name}' is to subject '{subject}'; put its [[schemas]] above this one")
    schema = _schema(given, folder)
    return SchemaSeed(given.subject, schema.type, schema.text, given.references)


def _schema(given: _Schema, folder: Path) -> Schema:
    if given.schema is not None and given.schema_file is None:
        return Schema(given.schema, SchemaType((given.type or SchemaType.AVRO).upper()))
    if given.schema is not None or given.schema_file is None:
        raise ValueError("give either schema or schema_file")
    path = folder / given.schema_file
    try:
        with path.open("rb") as file:
            return read_schema(file, given.type, ())
    except OSError as error:
        raise ValueError(f"schema_file: cannot read {path}: {error.strerror}") from None
    except BadInput as error:
        raise ValueError(f"schema_file: {error.message}") from None
