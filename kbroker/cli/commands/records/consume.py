"""`kbroker consume`. It joins no group and commits nothing, so looking never disturbs an application."""

import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from kbroker.cli.commands.completion import complete_topic
from kbroker.cli.commands.records.reading import TopicReader, Wanted, arrivals, backlog
from kbroker.cli.commands.remote import (
    bootstrap_option,
    connected,
    open_registry,
    partitions_option,
    protocol_string,
    refuse_unused_registry_url,
    registry_option,
    whole_number,
)
from kbroker.cli.rendering.output import counted, remark
from kbroker.cli.rendering.progress import Progress, prints_to_a_file
from kbroker.cli.rendering.record_printers import (
    Found,
    Printer,
    RecordTable,
    as_text,
    json_lines,
    raw_values,
    text_values,
)
from kbroker.cli.rendering.terminal import BadInput, argument_type
from kbroker.client.errors import ClientError
from kbroker.client.records.positions import FORMS, Edge, Position, parse_position
from kbroker.control.topics.text_search import TextSearch

if TYPE_CHECKING:
    from kbroker.cli.rendering.decoded_records import DecodingPrinters

_RECORDS_PER_WRITE = 256
_BYTES_PER_WRITE = 256 * 1024


@click.command()
@click.argument(
    "names", type=protocol_string, nargs=-1, required=True, metavar="TOPIC...", shell_complete=complete_topic
)
@click.option(
    "--from",
    "start",
    type=argument_type(parse_position),
    default="beginning",
    show_default=True,
    metavar="WHERE",
    help=f"One of: {FORMS}.",
)
@click.option("--until", "stop", type=argument_type(parse_position), metavar="WHERE", help="Stop before this position.")
@click.option("-k", "--key", "keys", multiple=True, metavar="KEY", help="Only records with this key. May be repeated.")
@click.option(
    "--contains", "text", metavar="TEXT", help="Only records with this text, in any case, in a key, value or header."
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
    names: Sequence[str],
    start: Position,
    stop: Position | None,
    keys: Sequence[str],
    text: str | None,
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
    """Print the records of topics, and stop at their end.

    \b
      kbroker consume orders --from -10 --follow
      kbroker consume orders refunds --key ann --from 2h --until 1h
      kbroker consume orders --json | kbroker produce copy --json
    """
    if as_json + table + values > 1:
        raise BadInput("--json, --table and --values each choose the output; pass only one of them")
    if not decode:
        refuse_unused_registry_url("--decode")
    if follow and stop is not None:
        raise BadInput("--until stops at a position, and --follow does not stop; pass only one of them")
    names = list(dict.fromkeys(names))
    printer = json_lines if as_json else _printer_for_text(table, values, names)
    wanted = Wanted(partitions, start, stop or Edge.END, committed=not uncommitted, follow=follow)
    with connected(address) as connection:
        decoding = None
        if decode:
            from kbroker.cli.rendering.decoded_records import DecodingPrinters

            decoding = DecodingPrinters(open_registry(registry_url, connection), names)
            if isinstance(printer, RecordTable):
                printer = decoding.in_table(printer)
            else:
                printer = decoding.json_lines if as_json else decoding.values
        select = _Selection(keys, text, decoding)
        readers = [TopicReader(connection, name, wanted) for name in names]
        size = sum(reader.backlog_size for reader in readers)
        printed = _print_backlog(itertools.islice(select(backlog(readers)), count), printer, min(size, count or size))
        if printed == count:
            return
        if any(reader.is_held_back for reader in readers):
            remark("An open transaction holds back later records; --uncommitted shows them.")
        elif not printed and sys.stdout.isatty():
            nothing = "No record matches." if keys or text or stop else "There are no records; --follow waits for some."
            remark("Waiting for records; Ctrl-C stops." if follow else nothing)
        for arrived in arrivals(readers) if follow else ():
            printed += sum(_print(itertools.islice(select(arrived), count and count - printed), printer))
            if printed == count:
                return


class _Selection:
    """The records that have one of the keys, and the text. A key may be given as the table shows it."""

    def __init__(self, keys: Sequence[str], text: str | None, decoding: "DecodingPrinters | None") -> None:
        self._shown_keys, self._keys = set(keys), set(map(os.fsencode, keys))
        self._text = TextSearch(text) if text else None
        self._decoding = decoding

    def __call__(self, records: Iterator[Found]) -> Iterator[Found]:
        return filter(self._is_wanted, records) if self._keys or self._text else records

    def _is_wanted(self, found: Found) -> bool:
        topic, _, record = found
        forms = [record, self._decoding.decoded(topic, record)] if self._decoding else [record]
        if self._keys and not any(self._is_key(form.key) for form in forms):
            return False
        return self._text is None or any(map(self._text.is_in_record, forms))

    def _is_key(self, key: bytes | None) -> bool:
        return key is not None and (key in self._keys or as_text(key) in self._shown_keys)


def _printer_for_text(table: bool, values: bool, names: Sequence[str]) -> Printer:
    on_terminal = sys.stdout.isatty()
    if table or (on_terminal and not values):
        topic_width = max(map(len, names)) if len(names) > 1 else 0
        return RecordTable(styled=on_terminal and not os.environ.get("NO_COLOR"), topic_width=topic_width)
    return text_values if on_terminal else raw_values


def _print_backlog(records: Iterator[Found], printer: Printer, expected_count: int) -> int:
    printed = 0
    with Progress(expected_count, wanted=prints_to_a_file()) as progress:
        for count in _print(records, printer):
            printed += count
            progress.update(printed, counted(printed, "record"))
    return printed


def _print(records: Iterator[Found], printer: Printer) -> Iterator[int]:
    """Yields the number of records in each write."""
    for some in _in_chunks(records):
        sys.stdout.buffer.write(printer(some))
        sys.stdout.buffer.flush()
        yield len(some)


def _in_chunks(records: Iterator[Found]) -> Iterator[list[Found]]:
    some: list[Found] = []
    size_bytes = 0
    try:
        for received in records:
            some.append(received)
            size_bytes += len(received[2].value or b"")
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
