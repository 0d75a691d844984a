"""`kbroker produce`. However it ends, it says how many records were written."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase

import click
from msgspec import Struct

from kbroker.cli.commands.remote import (
    bootstrap_option,
    connected,
    key_and_value,
    open_registry,
    partitions_of,
    protocol_string,
    refuse_unused_registry_url,
    registry_option,
    whole_number,
)
from kbroker.cli.lines import BadLine, read_lines
from kbroker.cli.rendering.output import counted, remark, warn
from kbroker.cli.rendering.progress import Progress
from kbroker.cli.rendering.terminal import BadInput, Failure, Interrupted, argument_type
from kbroker.client import configs, topics
from kbroker.client.cluster import ClusterConnection
from kbroker.client.errors import ClientError, NoSuchPartition, Refused, did_you_mean
from kbroker.client.producer import Producer, RecordRefused
from kbroker.control.record_json import Encoders, UnknownField, parse_record
from kbroker.system import is_file_on_disk
from kbroker.topics.names import INTERNAL_TOPICS
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.records import Record


class _LineFormat(Struct, frozen=True):
    as_json: bool
    key: bytes | None
    key_separator: bytes | None
    headers: list[tuple[str, bytes]]
    partition: int | None
    ignore_partitions: bool
    encoders: Encoders

    def parse(self, line: bytes, now_ms: int) -> tuple[Record, int | None]:
        """Raises ValueError, with the reason."""
        if self.as_json:
            record, partition = parse_record(line, now_ms, self.encoders)
            record.headers = [*record.headers, *self.headers]
            return record, self.partition if self.partition is not None or self.ignore_partitions else partition
        key = self.key
        if self.key_separator:
            key, separator, line = line.partition(self.key_separator)
            if not separator:
                raise ValueError(f"it has no {os.fsdecode(self.key_separator)!r} between a key and a value")
        if key is not None and (encode := self.encoders.get("key")):
            key = encode(key, None)
        if encode := self.encoders.get("value"):
            line = encode(line, None)
        return Record(key, line, self.headers, now_ms), self.partition


@argument_type
def _separator(text: str) -> bytes:
    if not text:
        raise ValueError("it cannot be empty")
    return b"\t" if text == r"\t" else os.fsencode(text)


@click.command()
@click.argument("topic", type=protocol_string)
@click.argument("file", type=click.File("rb"), default="-")
@click.option(
    "--json", "as_json", is_flag=True, help="Read JSON Lines, with key, value, headers, partition, timestamp."
)
@click.option("-k", "--key", type=os.fsencode, metavar="KEY", help="The key of every record.")
@click.option(
    "-K", "--key-separator", type=_separator, metavar="TEXT", help=r"Each line is a key, this text (or \t), a value."
)
@click.option(
    "-H",
    "--header",
    "headers",
    type=key_and_value,
    multiple=True,
    metavar="KEY=VALUE",
    help="A header for every record. May be repeated.",
)
@click.option("-p", "--partition", type=whole_number(0), metavar="N", help="Write every record to this partition.")
@click.option(
    "--ignore-partitions", is_flag=True, help="With --json: ignore the partition field, and place records by key."
)
@click.option("--subject", type=protocol_string, metavar="NAME", help="Encode JSON values with this subject's schema.")
@click.option("--key-subject", type=protocol_string, metavar="NAME", help="The same for keys.")
@click.option("--message", metavar="NAME", help="With --subject: a Protobuf message other than the schema's first.")
@registry_option
@bootstrap_option
def produce(
    topic: str,
    file: BufferedIOBase,
    as_json: bool,
    key: bytes | None,
    key_separator: bytes | None,
    headers: Sequence[tuple[str, str]],
    partition: int | None,
    ignore_partitions: bool,
    subject: str | None,
    key_subject: str | None,
    message: str | None,
    registry_url: str | None,
    address: str,
) -> None:
    """Write each line of a file, or of standard input, as a record.

    Keys go to the partitions that Java's producer would choose. Blank lines are left out.

    \b
      echo hello | kbroker produce greetings
      echo '{"key": "a", "value": {"total": 3}}' | kbroker produce orders --json
    """
    if as_json + (key is not None) + (key_separator is not None) > 1:
        raise BadInput("--json, --key and --key-separator each give the key; pass only one of them")
    if topic in INTERNAL_TOPICS:
        # Apache Kafka would let it be created, with the wrong settings.
        raise BadInput(f"topic '{topic}' holds the broker's own state, and only the broker writes to it")
    encoded_headers = [(name, value.encode()) for name, value in headers]
    if "" in (subject, key_subject):
        raise BadInput("a subject's name cannot be empty")
    if message and not subject:
        raise BadInput("--message does nothing without --subject")
    if not (subject or key_subject):
        refuse_unused_registry_url("--subject or --key-subject")
    with connected(address) as connection:
        encoders: Encoders = {}
        if subject or key_subject:
            from kbroker.cli.rendering.decoded_records import registry_encoders

            encoders = registry_encoders(open_registry(registry_url, connection), key_subject, subject, message)
        line_format = _LineFormat(as_json, key, key_separator, encoded_headers, partition, ignore_partitions, encoders)
        found = _find_or_create(connection, topic)
        if partition is not None:
            partitions_of(found, [partition])
        producer = Producer(connection, found)
        if file.isatty():
            remark(f"Type one record a line, and Ctrl-D to finish. They go to topic '{topic}'.")
        try:
            _write_lines(file, line_format, producer)
        except (BadLine, RecordRefused) as error:
            later = ", some of them from later lines" if producer.highest_written_number > error.number else ""
            raise Failure(f"line {error.number}: {_as_sentence(error)} {_tally(producer)}{later}.") from None
        except (ClientError, OSError) as error:
            raise Failure(f"{_as_sentence(error)} {_tally(producer)}.") from None
        except KeyboardInterrupt:
            raise Interrupted(f"Stopped. {_tally(producer)}.") from None
        finally:
            warn(producer.overdue.warning)
    remark(f"Wrote {counted(producer.written_count, 'record')} to '{topic}'.")


def _find_or_create(connection: ClusterConnection, name: str) -> topics.Topic:
    if topics.find(connection, [name]) or not configs.creates_topics_on_demand(connection):
        return topics.get(connection, name)
    suggestion = did_you_mean(name, topics.names(connection))
    try:
        topic = topics.create(connection, name)
    except Refused as error:
        if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
            raise
        return topics.get(connection, name)
    aside = f"; {suggestion}" if suggestion else "."
    remark(f"Created topic '{name}' with {counted(len(topic.partitions), 'partition')}{aside}")
    return topic


def _write_lines(file: BufferedIOBase, line_format: _LineFormat, producer: Producer) -> None:
    size_bytes = _size_of(file)
    with Progress(size_bytes, wanted=not file.isatty()) as progress:
        for lines in read_lines(file):
            now_ms = time.time_ns() // 1_000_000
            try:
                for number, line in lines:
                    _add(producer, number, line, line_format, now_ms)
            finally:
                with _ctrl_c_deferred():
                    producer.flush()
            progress.update(file.tell() if size_bytes else 0, counted(producer.written_count, "record"))


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """So that what was written is the first so many lines, in every partition. A second Ctrl-C does not wait."""
    interrupts = []

    def defer(number: int, _frame: object) -> None:
        interrupts.append(number)
        signal.signal(signal.SIGINT, previous)

    previous = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupts:
        signal.raise_signal(signal.SIGINT)


def _add(producer: Producer, number: int, line: bytes, line_format: _LineFormat, now_ms: int) -> None:
    try:
        producer.placement.add(number, *line_format.parse(line, now_ms))
    except UnknownField as error:
        raise BadLine(number, f"{error}; to write each line as it is, leave out --json") from None
    except NoSuchPartition as error:
        raise BadLine(number, f"{error}; add partitions, or pass --ignore-partitions") from None
    except ValueError as error:
        raise BadLine(number, str(error)) from None


def _size_of(file: BufferedIOBase) -> int | None:
    """Of a file on disk. A pipe has none."""
    if not is_file_on_disk(file):
        return None
    position = file.tell()
    size_bytes = file.seek(0, os.SEEK_END)
    file.seek(position)
    return size_bytes


def _as_sentence(error: Exception) -> str:
    return str(error) if str(error).endswith((".", "?")) else f"{error}."


def _tally(producer: Producer) -> str:
    count = producer.written_count
    doubt = f", and perhaps {producer.unanswered_count:,} more" if producer.unanswered_count else ""
    return f"{counted(count, 'record')} {'was' if count == 1 else 'were'} written{doubt}"
