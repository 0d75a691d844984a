"""The three ways to print records. Each turns some of them into the bytes to write."""

from collections.abc import Callable, Sequence

import click

from kbroker.cli.rendering.output import COLUMN_GAP, encode_json, local_time, pad, width_of
from kbroker.cli.rendering.terminal import printable
from kbroker.control.topics.record_json import to_document
from kbroker_protocol.records import Record

Found = tuple[str, int, Record]
"""A record, after its topic and its partition."""
Printer = Callable[[Sequence[Found]], bytes]

_TIME_WIDTH = len("2025-01-31T09:00:00.000")
_WIDEST_KEY_COLUMN = 40


def as_text(data: bytes | None) -> str:
    return "null" if data is None else printable(data.decode(errors="backslashreplace"))


def headers_as_text(record: Record) -> str:
    listed = ", ".join(f"{printable(name)}={as_text(value)}" for name, value in record.headers)
    return listed and f"[{listed}]"


def json_lines(records: Sequence[Found]) -> bytes:
    documents = (
        {"topic": topic, "partition": partition, **to_document(record)} for topic, partition, record in records
    )
    return b"".join(encode_json(document) + b"\n" for document in documents)


def raw_values(records: Sequence[Found]) -> bytes:
    """For a pipe or a file: the bytes as they are, and an empty line for a null."""
    return b"".join((record.value or b"") + b"\n" for _, _, record in records)


def text_values(records: Sequence[Found]) -> bytes:
    return "".join(as_text(record.value) + "\n" for _, _, record in records).encode()


class RecordTable:
    """A table whose end is not known: columns widen when they must, and never narrow."""

    def __init__(self, *, styled: bool, topic_width: int = 0) -> None:
        """Without a width, there is no column for the topic."""
        self._topic_width = topic_width and max(topic_width, len("TOPIC"))
        self._styled = styled
        self._offset_width = len("OFFSET")
        self._key_width = len("null")
        self._has_heading = False

    def __call__(self, records: Sequence[Found]) -> bytes:
        keys = [as_text(record.key) for _, _, record in records]
        self._key_width = min(max(self._key_width, *map(width_of, keys)), _WIDEST_KEY_COLUMN)
        self._offset_width = max(self._offset_width, *(len(str(record.offset)) for _, _, record in records))
        lines = []
        if not self._has_heading:
            self._has_heading = True
            heading = [self._place("TOPIC", "PARTITION", "OFFSET", "TIME"), pad("KEY", self._key_width), "VALUE"]
            lines.append(click.style(COLUMN_GAP.join(heading), bold=True) if self._styled else COLUMN_GAP.join(heading))
        for (topic, partition, record), key in zip(records, keys, strict=True):
            cells = [
                self._dim(self._place(topic, str(partition), str(record.offset), local_time(record.timestamp_ms))),
                self._dim(pad(key, self._key_width), record.key is None),
                self._dim(as_text(record.value), record.value is None),
            ]
            if record.headers:
                cells.append(self._dim(headers_as_text(record)))
            lines.append(COLUMN_GAP.join(cells))
        return "".join(line + "\n" for line in lines).encode()

    def _place(self, topic: str, partition: str, offset: str, time: str) -> str:
        cells = [partition.rjust(len("PARTITION")), offset.rjust(self._offset_width), time.ljust(_TIME_WIDTH)]
        return COLUMN_GAP.join([topic.ljust(self._topic_width), *cells] if self._topic_width else cells)

    def _dim(self, text: str, wanted: bool = True) -> str:
        return click.style(text, dim=True) if wanted and self._styled else text
