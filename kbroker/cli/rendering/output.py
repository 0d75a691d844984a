"""Tables for people and JSON for scripts. Results go to standard output, and remarks to standard error."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
import msgspec

from kbroker.cli.rendering.terminal import printable

Cell = str | int | None
COLUMN_GAP = "  "
_BEYOND_ASCII = re.compile(r"[^\x00-~]+")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Numbers line up on the right, and None shows as a dash. Nothing is cut or wrapped, so `grep` works."""
    listed = list(rows)
    texts = [list(map(_as_text, row)) for row in [headings, *listed]]
    widths = [max(map(width_of, column)) for column in zip(*texts, strict=True)]
    numeric = [any(isinstance(row[index], int) for row in listed) for index in range(len(headings))]
    heading, *lines = (COLUMN_GAP.join(map(pad, row, widths, numeric)).rstrip() for row in texts)
    click.echo("\n".join([click.style(heading, bold=True), *lines]))


def print_fields(fields: Sequence[tuple[str, Cell]]) -> None:
    width = max(len(label) for label, _ in fields)
    for label, value in fields:
        click.echo(click.style(label.ljust(width), bold=True) + COLUMN_GAP + _as_text(value))


def _as_text(cell: Cell) -> str:
    return "-" if cell is None else printable(str(cell))


def pad(text: str, width: int, on_the_left: bool = False) -> str:
    padding = " " * (width - width_of(text))
    return padding + text if on_the_left else text + padding


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def print_json(document: object) -> None:
    click.echo(msgspec.json.format(encode_json(document)))


def encode_json(document: object) -> bytes:
    """JSON escapes only the oldest control characters. This escapes the others too, so any terminal can show it."""
    encoded = msgspec.json.encode(document)
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _BEYOND_ASCII.sub(_escape_if_unprintable, encoded.decode()).encode()


def _escape_if_unprintable(found: re.Match[str]) -> str:
    if found[0].isprintable():
        return found[0]
    return "".join(f"\\u{unit}" for unit in found[0].encode("utf-16-be").hex(" ", 2).split())


def report(sentence: str, document: object, *, as_json: bool) -> None:
    """The outcome of a change."""
    if as_json:
        print_json(document)
    else:
        say(sentence)


def say(text: str) -> None:
    click.echo(printable(text))


def remark(text: str) -> None:
    sys.stdout.flush()
    click.echo(click.style(printable(text), dim=True), err=True)


def warn(text: str | None) -> None:
    if text:
        click.echo(click.style(f"Warning: {printable(text)}", fg="yellow"), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def local_time(timestamp_ms: int) -> str:
    """In a form that `--from` reads. A number that is no date stays a number."""
    if timestamp_ms < 0:
        return "-"
    try:
        moment = datetime.fromtimestamp(timestamp_ms // 1000)
    except (ValueError, OverflowError, OSError):
        return str(timestamp_ms)
    return f"{moment.isoformat()}.{timestamp_ms % 1000:03}"
