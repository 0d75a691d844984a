"""The tables of a seed file, and errors that lead a person to the one at fault."""

import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from kbroker.cli.rendering.terminal import BadInput
from kbroker_protocol.errors import KafkaError

Table = dict[str, Any]

# Each kind of table, and the key that names one.
_KINDS = {"topic": "name", "schema": "subject", "group": "name", "acl": "user"}


def read_tables(path: Path) -> dict[str, list[Table]]:
    """By kind. Raises BadInput."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: it is not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None
    by_kind = {kind: document.pop(f"{kind}s", []) for kind in _KINDS}
    if document:
        way_out = "begin each topic with a line [[topics]], and each schema with [[schemas]]"
        raise BadInput(
            f"{path}: unknown key '{next(iter(document))}'; {way_out}; there are also [[groups]] and [[acls]]"
        )
    for kind, tables in by_kind.items():
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise BadInput(f'{path}: begin each {kind} with a line [[{kind}s]], followed by {_KINDS[kind]} = "..."')
    return by_kind


@contextmanager
def blaming(path: Path, kind: str, number: int, name: object, shape: type[msgspec.Struct]) -> Iterator[None]:
    """Turns what is wrong with one table into BadInput."""
    place = f"{path}, {kind} " + (f"'{name}'" if name and isinstance(name, str) else str(number))
    try:
        yield
    except msgspec.ValidationError as error:
        *others, last = shape.__struct_fields__
        article = "an" if kind == "ACL" else "a"
        hint = f"; {article} {kind} has {', '.join(others)} and {last}" if "unknown field" in str(error) else ""
        raise BadInput(f"{place}: {str(error).replace('`$.', '`')}{hint}") from None
    except KafkaError as error:
        raise BadInput(f"{place}: {error.message}") from None
    except ValueError as error:
        raise BadInput(f"{place}: {error}") from None


def flatten(table: Table, prefix: Sequence[str] = ()) -> Iterator[tuple[str, Any]]:
    """To TOML, an unquoted `retention.ms` is a table inside a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, [*prefix, key])
        else:
            yield ".".join([*prefix, key]), value
