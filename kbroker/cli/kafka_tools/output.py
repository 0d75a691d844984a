"""Printing in the layout of Kafka's tools."""

import re
import sys
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

from kbroker.cli.rendering.terminal import printable


def say(text: str = "") -> None:
    _print(text, sys.stdout)


def remark(text: str) -> None:
    _print(text, sys.stderr)


def harmless(text: str) -> str:
    """For a terminal. Tabs and line breaks stay, since the layout is made of them."""
    return re.sub(r"[^\t\n]+", lambda run: printable(run[0]), text)


def print_columns(least_widths: Mapping[str, int], rows: Iterable[Sequence[object]]) -> None:
    """Under these headings. A column grows to fit its cells, unless its width is 0. A missing value is a dash."""
    lines = [list(least_widths), *(["-" if cell in (None, "") else str(cell) for cell in row] for row in rows)]
    widths = [
        least and max(least, *(len(line[at]) for line in lines)) for at, least in enumerate(least_widths.values())
    ]
    for line in lines:
        say(" ".join(map(str.ljust, line, widths)))


def uuid_text(uuid: bytes) -> str:
    return urlsafe_b64encode(uuid).decode().rstrip("=")


def _print(text: str, stream: TextIO) -> None:
    print(harmless(text) if stream.isatty() else text, file=stream)
