"""The file behind `kbroker serve --seed`. All of it is read and checked before the broker opens its data.

Only the schemas' ids and compatibility have to wait for the registry's topic.
"""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.seeding import TopicSeed
from kbroker.cli.rendering.terminal import BadInput, Failure
from kbroker.cli.serve.seed.acls import read_acls
from kbroker.cli.serve.seed.groups import OffsetSeed, commit_offsets, read_groups
from kbroker.cli.serve.seed.tables import Table, read_tables
from kbroker.cli.serve.seed.topics import read_topics
from kbroker.config import BrokerConfig
from kbroker.security.acls import Acl
from kbroker_protocol.errors import ErrorCode, KafkaError

if TYPE_CHECKING:
    from kbroker.control.schemas.seed_schemas import Rehearsal

logger = logging.getLogger(__name__)


class Seed(Struct):
    path: Path
    topics: list[TopicSeed]
    topic_tables: list[Table]
    schemas: "Rehearsal | None"
    offsets: list[OffsetSeed]
    acls: list[Acl]
    warnings: dict[str, str]
    """By topic."""


def read_seed(path: Path, config: BrokerConfig, *, has_registry: bool = False) -> Seed:
    """Raises BadInput, naming the line or the key."""
    tables = read_tables(path)
    schemas = None
    if tables["schema"]:
        if not has_registry:
            raise BadInput(f"{path} has schemas, but the Schema Registry is off; pass --registry")
        from kbroker.cli.serve.seed.schemas import read_schemas

        schemas = read_schemas(path, tables["schema"])
    acls = read_acls(path, tables["acl"], config)
    topics, warnings = read_topics(path, tables["topic"], config, schemas)
    return Seed(path, topics, tables["topic"], schemas, read_groups(path, tables["group"], topics), acls, warnings)


async def apply_seed(seed: Seed, cluster: Cluster) -> None:
    def topics_for(schemas: "Rehearsal") -> list[TopicSeed]:
        if seed.schemas and schemas.ids == seed.schemas.ids:
            return seed.topics
        # The records were encoded with the ids that an empty registry gives.
        return read_topics(seed.path, seed.topic_tables, cluster.config, schemas)[0]

    warnings = [warning for name, warning in seed.warnings.items() if cluster.topics.find(name) is None]
    add_the_rest = partial(_add_offsets_and_acls, seed, cluster)
    try:
        if seed.schemas:
            from kbroker.cli.serve.seed.schemas import seed_with_schemas

            await seed_with_schemas(seed.path, seed.schemas, topics_for, add_the_rest, cluster)
        else:
            await cluster.seeder.seed(seed.topics, last_step=add_the_rest)
    except KafkaError as error:
        failure = Failure if error.code is ErrorCode.KAFKA_STORAGE_ERROR else BadInput
        raise failure(f"{seed.path}, {error.message}") from None
    for warning in warnings:
        logger.warning("%s: %s", seed.path, warning)


async def _add_offsets_and_acls(seed: Seed, cluster: Cluster) -> None:
    """Each is added only if it is missing, so the next start makes up for a crash."""
    try:
        for offsets in seed.offsets:
            commit_offsets(cluster, offsets)
        if cluster.acls:
            for acl in seed.acls:
                cluster.acls.create(acl)
    except KafkaError as error:
        raise Failure(f"{seed.path}: cannot store its groups and ACLs: {error.message or error.code.name}") from None
