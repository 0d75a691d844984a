"""`kafka-get-offsets`, and the offsets that `kafka-consumer-groups --reset-offsets` moves a group to."""

import re
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from kbroker.cli.kafka_tools.connecting import CONNECTION_OPTIONS, connect
from kbroker.cli.kafka_tools.options import Options, ToolError, topic_pattern, whole_number
from kbroker.cli.kafka_tools.output import say
from kbroker.client.admin import topics
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import NoSuchPartition
from kbroker.config.text_file import read_text
from kbroker_protocol.topic_partition import TopicPartition

RESET_OPTIONS = "to-earliest to-latest to-current to-offset= shift-by= to-datetime= by-duration= from-file="

_OPTIONS = (
    f"{CONNECTION_OPTIONS} topic= partitions= topic-partitions= time= exclude-internal-topics offsets= max-wait-ms="
)
_NAMED_TIMES = {"latest": "-1", "earliest": "-2", "max-timestamp": "-3", "earliest-local": "-4"}
_DURATION = r"(?i)P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"
_DURATION_UNITS_S = 86_400, 3_600, 60, 1

Offsets = dict[TopicPartition, int]


def run_class(arguments: Sequence[str]) -> None:
    """Before Kafka 3, this was the only way to run `kafka-get-offsets`."""
    if not arguments or not arguments[0].endswith(".GetOffsetShell"):
        raise ToolError("kbroker's image has no Java; the only class with a stand-in is kafka.tools.GetOffsetShell")
    main(arguments[1:])


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments)
    time_text = options.one("time") or "latest"
    timestamp_ms = whole_number(_NAMED_TIMES.get(time_text, time_text), "--time", bits=63)
    if listed := options.one("topic-partitions"):
        options.refuse("topic partitions", "topic-partitions")
        rules = [rule.partition(":")[::2] for rule in listed.split(",")]
    else:
        rules = [(options.one("topic") or "", each) for each in (options.one("partitions") or "").split(",")]
    filters = [(topic_pattern(pattern or ".*"), _range_of(partitions)) for pattern, partitions in rules]
    with connect(options) as connection:
        places = sorted(
            TopicPartition(topic.name or "", each.partition_index)
            for topic in connection.look_up(None).topics
            if not (topic.is_internal and "exclude-internal-topics" in options)
            for each in topic.partitions
            if any(name.fullmatch(topic.name or "") and each.partition_index in numbers for name, numbers in filters)
        )
        if not places:
            raise ToolError("Could not match any topic-partitions with the specified filters")
        offsets = _offsets_at(connection, places, timestamp_ms)
    for place in places:
        if offsets[place] >= 0:
            say(f"{place.topic}:{place.partition}:{offsets[place]}")


def _range_of(text: str) -> range:
    """`2`, or `1-3` without its end. Either end may be left out."""
    low, dash, high = text.partition("-")
    start = whole_number(low or "0", "A partition")
    return range(start, whole_number(high, "A partition") if high else 2**31 if dash or not low else start + 1)


def _offsets_at(connection: ClusterConnection, places: Sequence[TopicPartition], timestamp_ms: int) -> Offsets:
    return connection.retrying(lambda: topics.list_offsets(connection, places, timestamp_ms))


def named_partitions(connection: ClusterConnection, options: Options) -> list[TopicPartition]:
    """Each --topic is `name` or `name:0,2`."""
    places = []
    for name, _, numbers in (text.partition(":") for text in options.all("topic")):
        count = len(topics.get(connection, name).partitions)
        for partition in (
            [whole_number(each, "A partition") for each in numbers.split(",")] if numbers else range(count)
        ):
            if not 0 <= partition < count:
                raise ToolError(str(NoSuchPartition(name, partition, count)))
            places.append(TopicPartition(name, partition))
    return places


def plan_reset(
    connection: ClusterConnection, options: Options, group: str, committed: Mapping[TopicPartition, int]
) -> Offsets:
    """The new offsets, each within its partition."""
    mode = options.one_of(RESET_OPTIONS.replace("=", ""), default="to-current")
    if mode == "from-file":
        wanted = _read_plan(Path(options.required(mode)), group)
        places = list(wanted)
    elif options.one_of("topic all-topics") == "topic":
        places = named_partitions(connection, options)
    else:
        places = list(committed)
    starts, ends = (_offsets_at(connection, places, edge) for edge in (topics.EARLIEST, topics.LATEST))
    match mode:
        case "to-earliest" | "to-latest":
            wanted = starts if mode == "to-earliest" else ends
        case "to-current":
            wanted = ends | dict(committed)
        case "to-offset":
            wanted = dict.fromkeys(places, options.number(mode, 0, bits=63))
        case "shift-by":
            if missing := [place for place in places if place not in committed]:
                raise ToolError(f"Cannot shift offset for partition {missing[0]} since there is no committed offset")
            wanted = {place: committed[place] + options.number(mode, 0, bits=63) for place in places}
        case "to-datetime" | "by-duration":
            text = options.required(mode)
            time_s = _parse_date_s(text) if mode == "to-datetime" else time.time() - _parse_duration_s(text)
            found = _offsets_at(connection, places, max(0, round(time_s * 1000)))
            wanted = ends | {place: offset for place, offset in found.items() if offset >= 0}
            for topic, partition in (place for place in places if found[place] < 0):
                say(f"\nWarn: Partition {partition} from topic {topic} is empty. Falling back to latest known offset.")
    return {place: min(max(wanted[place], starts[place]), ends[place]) for place in places}


def _read_plan(path: Path, group: str) -> Offsets:
    """Lines as --export prints them, which begin with the group if there were several."""
    lines = enumerate((line.strip().rstrip(",") for line in read_text(path).splitlines()), 1)
    rows = {number: [field.strip().strip('"') for field in line.split(",")] for number, line in lines if line}
    offsets = {}
    for number, fields in rows.items():
        place = f"{path}, line {number}"
        if len(fields) not in (3, 4) or len(fields) != len(rows[min(rows)]):
            raise ToolError(f"{place}: expected TOPIC,PARTITION,OFFSET, with GROUP before it on every line or on none")
        *groups, topic, partition, offset = fields
        if groups in ([], [group]):
            key = TopicPartition(topic, whole_number(partition, f"{place}: the partition"))
            offsets[key] = whole_number(offset, f"{place}: the offset", bits=63)
    if not offsets:
        raise ToolError(f"{path} has no offsets for group '{group}'")
    return offsets


def _parse_date_s(text: str) -> float:
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        raise ToolError(f"--to-datetime is like 2025-01-31T09:00:00.000, and not {text!r}") from None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _parse_duration_s(text: str) -> float:
    if not (match := re.fullmatch(_DURATION, text)):
        raise ToolError(f"--by-duration is like P1DT2H30M, and not {text!r}")
    return sum(float(amount or 0) * unit_s for amount, unit_s in zip(match.groups(), _DURATION_UNITS_S, strict=True))
