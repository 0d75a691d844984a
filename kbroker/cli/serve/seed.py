"""The file behind `kbroker serve --seed`. All of it is read and checked before the broker opens its data.

Only the schemas' ids and compatibility have to wait for the registry's topic.
"""

import mmap
import time
import tomllib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kbroker.broker.cluster import Cluster
from kbroker.broker.topics.seeding import TopicSeed
from kbroker.cli.lines import BadLine, read_lines
from kbroker.cli.rendering.terminal import BadInput, Failure
from kbroker.client.placement import Placement
from kbroker.config import BrokerConfig, TopicConfig
from kbroker.config.entry import as_text
from kbroker.control.record_json import Encoders, parse_record
from kbroker.topics.names import INTERNAL_TOPICS, SCHEMAS, check_topic_name, collision_key
from kbroker_protocol.batch import NO_TIMESTAMP
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.records import build_batch

if TYPE_CHECKING:
    from kbroker.control.seed_schemas import Rehearsal

_KEYS = (
    "name, partitions, replication_factor, config, records, records_file, key_subject, value_subject, key_message and "
    "value_message"
)
_PACK_BYTES = 2 * 2**20


class _Topic(Struct, forbid_unknown_fields=True):
    name: str
    partitions: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    replication_factor: Annotated[int, Meta(ge=1, le=2**15 - 1)] | None = None
    config: dict[str, Any] = {}
    records: list[dict[str, Any]] = []
    records_file: str | None = None
    key_subject: str | None = None
    value_subject: str | None = None
    key_message: str | None = None
    value_message: str | None = None


class Seed(Struct):
    path: Path
    topics: list[TopicSeed]
    topic_tables: list[dict[str, Any]]
    schemas: "Rehearsal | None"


def read_seed(path: Path, config: BrokerConfig, *, has_registry: bool = False) -> Seed:
    """Raises BadInput, naming the line or the key."""
    topic_tables, schema_tables = _tables(path)
    schemas = None
    if schema_tables:
        if not has_registry:
            raise BadInput(f"{path} has schemas, but the Schema Registry is off; pass --registry")
        from kbroker.cli.serve.seed_schemas import read_schemas

        schemas = read_schemas(path, schema_tables)
    return Seed(path, _read_topics(path, topic_tables, config, schemas), topic_tables, schemas)


def _read_topics(
    path: Path, tables: Sequence[dict[str, Any]], config: BrokerConfig, schemas: "Rehearsal | None"
) -> list[TopicSeed]:
    seeds: dict[str, TopicSeed] = {}
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        place = f"{path}, topic " + (f"'{name}'" if name and isinstance(name, str) else str(number))
        try:
            topic = msgspec.convert(table, _Topic, strict=False)
            if other := seeds.get(collision_key(topic.name)):
                raise ValueError(f"the file already has topic '{other.name}'")
            seeds[collision_key(topic.name)] = _prepare(topic, path.parent, config, schemas)
        except msgspec.ValidationError as error:
            hint = f"; a topic has {_KEYS}" if "unknown field" in str(error) else ""
            raise BadInput(f"{place}: {str(error).replace('`$.', '`')}{hint}") from None
        except KafkaError as error:
            raise BadInput(f"{place}: {error.message}") from None
        except ValueError as error:
            raise BadInput(f"{place}: {error}") from None
    return list(seeds.values())


async def apply_seed(seed: Seed, cluster: Cluster) -> None:
    def topics_for(schemas: "Rehearsal") -> list[TopicSeed]:
        if seed.schemas and schemas.ids == seed.schemas.ids:
            return seed.topics
        # The records were encoded with the ids that an empty registry gives.
        return _read_topics(seed.path, seed.topic_tables, cluster.config, schemas)

    try:
        if seed.schemas:
            from kbroker.cli.serve.seed_schemas import seed_with_schemas

            await seed_with_schemas(seed.path, seed.schemas, topics_for, cluster)
        else:
            await cluster.seeder.seed(seed.topics)
    except KafkaError as error:
        failure = Failure if error.code is ErrorCode.KAFKA_STORAGE_ERROR else BadInput
        raise failure(f"{seed.path}, {error.message}") from None


def _tables(path: Path) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The topics and the schemas."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: it is not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    topics, schemas = document.pop("topics", []), document.pop("schemas", [])
    if document:
        way_out = "begin each topic with a line [[topics]], and each schema with [[schemas]]"
        raise BadInput(f"{path}: unknown key '{next(iter(document))}'; {way_out}")
    for kind, key, tables in ("topic", "name", topics), ("schema", "subject", schemas):
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise BadInput(f'{path}: begin each {kind} with a line [[{kind}s]], followed by {key} = "..."')
    return topics, schemas


def _prepare(topic: _Topic, folder: Path, broker_config: BrokerConfig, schemas: "Rehearsal | None") -> TopicSeed:
    check_topic_name(topic.name)
    if topic.name in INTERNAL_TOPICS:
        raise ValueError("only the broker creates its internal topics")
    if schemas and topic.name == SCHEMAS:
        raise ValueError("the Schema Registry writes this topic; remove it, or the [[schemas]]")
    encoders = _encoders(topic, schemas)
    configs = dict(_flatten(topic.config))
    rules = TopicConfig(broker_config, configs).log_config()
    partition_count = topic.partitions or broker_config.num_partitions
    placement = Placement(
        topic.name, partition_count, max_message_bytes=rules.max_message_bytes, compacted=rules.compact
    )
    now_ms = time.time_ns() // 1_000_000
    allowed_ms = range(now_ms - rules.timestamp_before_max_ms, now_ms + rules.timestamp_after_max_ms + 1)
    batches: list[tuple[int, memoryview]] = []
    unpacked_bytes = 0
    for number, (place, text) in enumerate(_record_texts(topic, folder)):
        try:
            record, partition = parse_record(text, now_ms, encoders)
            if (
                record.timestamp_ms not in allowed_ms
                and record.timestamp_ms != NO_TIMESTAMP
                and not rules.log_append_time
            ):
                side = "after" if record.timestamp_ms > now_ms else "before"
                raise ValueError(f"its timestamp is further from now than message.timestamp.{side}.max.ms allows")
            placement.add(number, record, 0 if partition is None and record.key is None else partition)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        unpacked_bytes += len(text)
        if unpacked_bytes >= _PACK_BYTES:
            batches += _pack(placement)
            unpacked_bytes = 0
    return TopicSeed(topic.name, partition_count, configs, [*batches, *_pack(placement)], topic.replication_factor)


def _encoders(topic: _Topic, schemas: "Rehearsal | None") -> Encoders:
    encoders = {}
    given = ("key", topic.key_subject, topic.key_message), ("value", topic.value_subject, topic.value_message)
    for part, subject, message in given:
        if subject is None:
            if message is not None:
                raise ValueError(f"{part}_message needs {part}_subject")
        elif schemas and subject in schemas.ids:
            encoders[part] = partial(_encode, schemas, part, subject, message)
        else:
            raise ValueError(f"{part}_subject: the file has no schema of subject '{subject}'; add it under [[schemas]]")
    return encoders


def _encode(
    schemas: "Rehearsal", part: str, subject: str, message: str | None, json: bytes, records_message: str | None
) -> bytes:
    try:
        return schemas.encode(subject, json, message or records_message)
    except ValueError as error:
        raise ValueError(f"cannot encode its {part} for subject '{subject}': {error}") from None


def _pack(placement: Placement) -> Iterator[tuple[int, memoryview]]:
    """Batches wait in mapped memory, which goes back to the system when they are dropped. The heap would keep it."""
    batches = [(partition, build_batch(record for _, record in batch)) for partition, batch in placement.drain()]
    if not batches:
        return
    memory = mmap.mmap(-1, sum(len(batch) for _, batch in batches))
    for partition, batch in batches:
        start = memory.tell()
        memory.write(batch)
        yield partition, memoryview(memory)[start : memory.tell()]


def _flatten(table: dict[str, Any], prefix: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
    """To TOML, an unquoted `retention.ms` is a table inside a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, [*prefix, key])
        else:
            yield ".".join([*prefix, key]), as_text(value)


def _record_texts(topic: _Topic, folder: Path) -> Iterator[tuple[str, bytes]]:
    """Each record as JSON, after the words that lead a person to it."""
    for number, table in enumerate(topic.records, 1):
        yield f"record {number}", msgspec.json.encode(table)
    if topic.records_file is None:
        return
    path = folder / topic.records_file
    try:
        with path.open("rb") as file:
            for lines in read_lines(file):
                yield from ((f"{path}, line {number}", line) for number, line in lines)
    except OSError as error:
        raise ValueError(f"records_file: cannot read {path}: {error.strerror}") from None
    except BadLine as error:
        raise ValueError(f"{path}, line {error.number}: {error}") from None
