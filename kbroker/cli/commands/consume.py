"""`kbroker consume`. It joins no group and commits nothing, so looking never disturbs an application."""

import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import click

from kbroker.cli.commands.remote import (
    bootstrap_option,
    connected,
    open_registry,
    partitions_of,
    partitions_option,
    protocol_string,
    refuse_unused_registry_url,
    registry_option,
    whole_number,
)
from kbroker.cli.rendering.output import counted, remark
from kbroker.cli.rendering.progress import Progress, prints_to_a_file
from kbroker.cli.rendering.record_printers import Printer, RecordTable, json_lines, raw_values, text_values
from kbroker.cli.rendering.terminal import BadInput, argument_type
from kbroker.client import topics
from kbroker.client.consumer import Consumer, Received
from kbroker.client.errors import ClientError
from kbroker.client.positions import FORMS, Position, parse_position, resolve

_RECORDS_PER_WRITE = 256
_BYTES_PER_WRITE = 256 * 1024


@click.command()
@click.argument("topic", type=protocol_string)
@click.option(
    "--from",
    "position",
    type=argument_type(parse_position),
    default="beginning",
    show_default=True,
    metavar="WHERE",
    help=f"One of: {FORMS}.",
)
@click.option("-f", "--follow", is_flag=True, help="At the end, wait for more until Ctrl-C.")
@click.option("-n", "--count", type=whole_number(0), metavar="N", help="Stop after this many records.")
@partitions_option
@click.option("--uncommitted", is_flag=True, help="Include the records of open and aborted transactions.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, which `produce --json` reads.")
@click.option("--table", is_flag=True, help="Print a table: the default on a terminal.")
@click.option("--values", is_flag=True, help="Print only values, one a line: the default in a pipe.")
@click.option("--decode", is_flag=True, help="Print Avro, Protobuf and JSON Schema records as JSON.")
@registry_option
@bootstrap_option
def consume(
    topic: str,
    position: Position,
    follow: bool,
    count: int | None,
    partitions: Sequence[int],
    uncommitted: bool,
    as_json: bool,
    table: bool,
    values: bool,
    decode: bool,
    registry_url: str | None,
    address: str,
) -> None:
    """Print a topic's records, and stop at its end.

    \b
      kbroker consume orders --from -10 --follow
      kbroker consume orders --json | kbroker produce copy --json
    """
    if as_json + table + values > 1:
        raise BadInput("--json, --table and --values each choose the output; pass only one of them")
    if not decode:
        refuse_unused_registry_url("--decode")
    printer = partial(json_lines, topic) if as_json else _printer_for_text(table, values)
    with connected(address) as connection:
        if decode:
            from kbroker.cli.rendering.decoded_records import DecodingPrinters

            decoding = DecodingPrinters(open_registry(registry_url, connection), topic)
            if isinstance(printer, RecordTable):
                printer = decoding.in_table(printer)
            else:
                printer = decoding.json_lines if as_json else decoding.values
        found = topics.get_with_leaders(connection, topic, partitions)
        chosen = partitions_of(found, partitions)
        consumer = Consumer(
            connection, found, committed=not uncommitted, on_reconnect=_say_reconnecting if follow else None
        )
        ends = consumer.offsets_at([p.partition for p in chosen], topics.LATEST)
        held = {p.partition: range(p.start_offset, max(p.start_offset, ends[p.partition])) for p in chosen}
        spans = {p: range(start, held[p].stop) for p, start in resolve(position, consumer, held).items()}
        printed = _print_backlog(itertools.islice(consumer.read(spans), count), printer, spans, count)
        if printed == count:
            return
        if any(ends[p.partition] < p.end_offset for p in chosen):
            remark("An open transaction holds back later records; --uncommitted shows them.")
        elif not printed and sys.stdout.isatty():
            remark("Waiting for records; Ctrl-C stops." if follow else "There are no records; --follow waits for some.")
        if follow:
            positions = {partition: span.stop for partition, span in spans.items()}
            for arrived in _arrivals(consumer, positions, all_partitions=not partitions):
                printed += sum(_print(itertools.islice(arrived, count and count - printed), printer))
                if printed == count:
                    return


def _say_reconnecting(error: ClientError) -> None:
    remark(f"Reconnecting: {error}.")


def _printer_for_text(table: bool, values: bool) -> Printer:
    on_terminal = sys.stdout.isatty()
    if table or (on_terminal and not values):
        return RecordTable(styled=on_terminal and not os.environ.get("NO_COLOR"))
    return text_values if on_terminal else raw_values


def _print_backlog(records: Iterator[Received], printer: Printer, spans: Mapping[int, range], limit: int | None) -> int:
    offset_count = sum(map(len, spans.values()))
    printed = 0
    with Progress(min(offset_count, limit or offset_count), wanted=prints_to_a_file()) as progress:
        for count in _print(records, printer):
            printed += count
            progress.update(printed, counted(printed, "record"))
    return printed


def _arrivals(consumer: Consumer, positions: dict[int, int], *, all_partitions: bool) -> Iterator[Iterator[Received]]:
    while True:
        yield consumer.poll(positions)
        if all_partitions:
            for partition in range(len(positions), consumer.partition_count):
                positions[partition] = 0


def _print(records: Iterator[Received], printer: Printer) -> Iterator[int]:
    """Yields the number of records in each write."""
    for some in _in_chunks(records):
        sys.stdout.buffer.write(printer(some))
        sys.stdout.buffer.flush()
        yield len(some)


def _in_chunks(records: Iterator[Received]) -> Iterator[list[Received]]:
    some: list[Received] = []
    size_bytes = 0
    try:
        for received in records:
            some.append(received)
            size_bytes += len(received[1].value or b"")
            if len(some) == _RECORDS_PER_WRITE or size_bytes >= _BYTES_PER_WRITE:
                yield some
                some, size_bytes = [], 0
    except ClientError:
        # What came before the failure is still shown.
        if some:
            yield some
        raise
    if some:
        yield some
