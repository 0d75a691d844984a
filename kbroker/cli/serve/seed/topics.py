"""The [[topics]] of a seed file, as batches that their logs will take."""

import mmap
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kbroker.broker.topics.seeding import TopicSeed
from kbroker.cli.lines import BadLine, read_lines
from kbroker.cli.serve.seed.tables import Table, blaming, flatten
from kbroker.client.records.placement import Placement
from kbroker.config import BrokerConfig, TopicConfig
from kbroker.config.entry import as_text
from kbroker.control.diagnosis.overdue import OverdueRecords
from kbroker.control.topics.record_json import Encoders, parse_record
from kbroker.topics.names import INTERNAL_TOPICS, SCHEMAS, check_topic_name, collision_key
from kbroker_protocol.batch import NO_TIMESTAMP
from kbroker_protocol.records import build_batch

if TYPE_CHECKING:
    from kbroker.control.schemas.seed_schemas import Rehearsal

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


def read_topics(
    path: Path, tables: Sequence[Table], config: BrokerConfig, schemas: "Rehearsal | None"
) -> tuple[list[TopicSeed], dict[str, str]]:
    """Also gives the warnings, by topic. Raises BadInput."""
    seeds: dict[str, TopicSeed] = {}
    warnings = {}
    for number, table in enumerate(tables, 1):
        with blaming(path, "topic", number, table.get("name"), _Topic):
            topic = msgspec.convert(table, _Topic, strict=False)
            if other := seeds.get(collision_key(topic.name)):
                raise ValueError(f"the file already has topic '{other.name}'")
            seeds[collision_key(topic.name)], warning = _prepare(topic, path.parent, config, schemas)
            if warning:
                warnings[topic.name] = warning
    return list(seeds.values()), warnings


def _prepare(
    topic: _Topic, folder: Path, broker_config: BrokerConfig, schemas: "Rehearsal | None"
) -> tuple[TopicSeed, str | None]:
    check_topic_name(topic.name)
    if topic.name in INTERNAL_TOPICS:
        raise ValueError("only the broker creates its internal topics")
    if schemas and topic.name == SCHEMAS:
        raise ValueError("the Schema Registry writes this topic; remove it, or the [[schemas]]")
    encoders = _encoders(topic, schemas)
    configs = {name: as_text(value) for name, value in flatten(topic.config)}
    config = TopicConfig(broker_config, configs)
    rules, overdue = config.log_config(), OverdueRecords.by_config(topic.name, config)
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
        overdue.note(record.timestamp_ms, now_ms)
        unpacked_bytes += len(text)
        if unpacked_bytes >= _PACK_BYTES:
            batches += _pack(placement)
            unpacked_bytes = 0
    batches += _pack(placement)
    return TopicSeed(topic.name, partition_count, configs, batches, topic.replication_factor), overdue.warning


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
