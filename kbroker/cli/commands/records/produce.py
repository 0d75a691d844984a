"""`kbroker produce`. However it ends, it says how many records were written."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase

import click

from kbroker.cli.commands.completion import complete_topic
from kbroker.cli.commands.records.destination import Destination
from kbroker.cli.commands.records.line_format import LineFormat
from kbroker.cli.commands.remote import (
    bootstrap_option,
    connected,
    key_and_value,
    open_registry,
    protocol_string,
    refuse_unused_registry_url,
    registry_option,
    whole_number,
)
from kbroker.cli.lines import BadLine, Chunks, read_lines, read_whole
from kbroker.cli.rendering.output import counted, remark
from kbroker.cli.rendering.progress import Progress
from kbroker.cli.rendering.terminal import BadInput, Failure, Interrupted, argument_type
from kbroker.client.errors import ClientError, NoSuchPartition
from kbroker.client.records.producer import RecordRefused
from kbroker.control.topics.record_json import Encoders, UnknownField
from kbroker.system import is_file_on_disk
from kbroker.topics.names import INTERNAL_TOPICS


@argument_type
def _separator(text: str) -> bytes:
    if not text:
        raise ValueError("it cannot be empty")
    return b"\t" if text == r"\t" else os.fsencode(text)


@click.command()
@click.argument("topic", type=protocol_string, shell_complete=complete_topic)
@click.argument("file", type=click.File("rb"), default="-")
@click.option(
    "--json", "as_json", is_flag=True, help="Read JSON Lines, with key, value, headers, partition, timestamp."
)
@click.option("-k", "--key", type=os.fsencode, metavar="KEY", help="The key of every record.")
@click.option(
    "-K", "--key-separator", type=_separator, metavar="TEXT", help=r"Each line is a key, this text (or \t), a value."
)
@click.option(
    "--key-field", metavar="NAME", help="Each line is a JSON object, and this field, such as user.id, is its key."
)
@click.option("--whole-file", is_flag=True, help="Write all of the input as one record, byte for byte.")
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
    key_field: str | None,
    whole_file: bool,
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
      kbroker produce orders order.bin --whole-file --key ann
    """
    if as_json + (key is not None) + (key_separator is not None) + (key_field is not None) > 1:
        raise BadInput("--json, --key, --key-separator and --key-field each give the key; pass only one of them")
    if key_field == "":
        raise BadInput("--key-field needs the name of a field")
    if whole_file and key_separator:
        raise BadInput("--key-separator splits lines; with --whole-file, give the key with --key or --key-field")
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
        line_format = LineFormat(
            as_json=as_json,
            key=key,
            key_separator=key_separator,
            key_field=key_field,
            headers=encoded_headers,
            partition=partition,
            ignore_partitions=ignore_partitions,
            encoders=encoders,
        )
        destination = Destination(connection, topic)
        # Only JSON lines can tell how many partitions a new topic needs.
        if not line_format.names_partitions:
            try:
                destination.producer_for(partition)
            except ValueError as error:
                raise BadInput(str(error)) from None
        if file.isatty():
            what = "the record" if whole_file else "one record a line"
            remark(f"Type {what}, and Ctrl-D to finish. It goes to topic '{topic}'.")
        try:
            _write(file, read_whole(file) if whole_file else read_lines(file), line_format, destination)
            destination.producer_for(None)  # a script may count on the topic, even if it had nothing to write
        except (BadLine, RecordRefused) as error:
            place = "cannot write the file" if whole_file else f"line {error.number}"
            is_overtaken = destination.producer and destination.producer.highest_written_number > error.number
            later = ", some of them from later lines" if is_overtaken else ""
            raise Failure(f"{place}: {_as_sentence(error)} {_tally(destination)}{later}.") from None
        except (ClientError, OSError) as error:
            raise Failure(f"{_as_sentence(error)} {_tally(destination)}.") from None
        except KeyboardInterrupt:
            raise Interrupted(f"Stopped. {_tally(destination)}.") from None
        finally:
            destination.report()
    remark(f"Wrote {counted(destination.written_count, 'record')} to '{topic}'.")


def _write(file: BufferedIOBase, chunks: Chunks, line_format: LineFormat, destination: Destination) -> None:
    size_bytes = _size_of(file)
    with Progress(size_bytes, wanted=not file.isatty()) as progress:
        for lines in chunks:
            now_ms = time.time_ns() // 1_000_000
            try:
                for number, line in lines:
                    _add(destination, number, line, line_format, now_ms)
            finally:
                if destination.producer:
                    with _ctrl_c_deferred():
                        destination.producer.flush()
            progress.update(file.tell() if size_bytes else 0, counted(destination.written_count, "record"))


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


def _add(destination: Destination, number: int, line: bytes, line_format: LineFormat, now_ms: int) -> None:
    try:
        record, partition = line_format.parse(line, now_ms)
        destination.producer_for(partition, lambda: line_format.origin(line)).placement.add(number, record, partition)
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


def _tally(destination: Destination) -> str:
    count, producer = destination.written_count, destination.producer
    doubt = f", and perhaps {producer.unanswered_count:,} more" if producer and producer.unanswered_count else ""
    return f"{counted(count, 'record')} {'was' if count == 1 else 'were'} written{doubt}"
