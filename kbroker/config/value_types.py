"""The types that a setting can have. Each reads the spellings that Kafka reads, and can say what it expects."""

import re
from collections.abc import Mapping
from enum import StrEnum
from os import PathLike
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from kbroker.config.entry import as_text

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
E = TypeVar("E", bound=StrEnum)

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1
NAMED_NUMBERS: Mapping[object, str] = {
    INT_MAX: "2^31-1",
    LONG_MAX: "2^63-1",
    -INT_MAX - 1: "-2^31",
    -LONG_MAX - 1: "-2^63",
}


class ValueType(Protocol[T_co]):
    @property
    def kafka_type(self) -> str:
        """Kafka's name for the type, such as LONG."""

    @property
    def expected(self) -> str:
        """The words that complete "expected ..."."""

    def parse(self, value: object) -> T_co:
        """Read text or a plain Python value. Raises ValueError for one that is not as expected."""


class Boolean:
    kafka_type = "BOOLEAN"
    expected = "true or false"

    def parse(self, value: object) -> bool:
        text = as_text(value).lower()
        if text not in ("true", "false"):
            raise ValueError(value)
        return text == "true"


class Int:
    kafka_type = "INT"
    _largest = INT_MAX

    def __init__(self, at_least: int | None = None, at_most: int | None = None, *, but_not: int | None = None) -> None:
        self._at_least = -self._largest - 1 if at_least is None else at_least
        self._at_most = self._largest if at_most is None else at_most
        self._but_not = but_not

    @property
    def expected(self) -> str:
        low, high = (NAMED_NUMBERS.get(bound, bound) for bound in (self._at_least, self._at_most))
        exception = "" if self._but_not is None else f", other than {self._but_not}"
        return f"a whole number from {low} to {high}{exception}"

    def parse(self, value: object) -> int:
        text = as_text(value)
        number = int(text)
        # Python reads 1_000 as a number, and Kafka does not.
        if "_" in text or number == self._but_not or not self._at_least <= number <= self._at_most:
            raise ValueError(value)
        return number


class Long(Int):
    kafka_type = "LONG"
    _largest = LONG_MAX


class Double:
    kafka_type = "DOUBLE"
    expected = "a number"

    def parse(self, value: object) -> float:
        return float(as_text(value))


class Ratio(Double):
    expected = "a number from 0 to 1"

    def parse(self, value: object) -> float:
        ratio = super().parse(value)
        if not 0 <= ratio <= 1:
            raise ValueError(value)
        return ratio


class Text:
    kafka_type = "STRING"

    def __init__(self, expected: str = "text", pattern: str = r"(?s).+") -> None:
        self.expected = expected
        self._pattern = pattern

    def parse(self, value: object) -> str:
        text = as_text(value)
        if not re.fullmatch(self._pattern, text):
            raise ValueError(value)
        return text


class Folder:
    kafka_type = "STRING"
    expected = "a folder's path, unquoted"

    def parse(self, value: object) -> Path:
        text = str(value) if isinstance(value, PathLike) else as_text(value)
        # Quotes would become part of the name. A control character is an escape that nobody meant, as in C:\temp.
        if not text or text[0] in "'\"" or min(text) < " ":
            raise ValueError(value)
        try:
            return Path(text).expanduser()
        except RuntimeError as error:
            raise ValueError(value) from error


class File(Folder):
    expected = "a file's path, unquoted"


class Password:
    """Its value is never shown."""

    kafka_type = "PASSWORD"
    expected = "text"

    def parse(self, value: object) -> str | None:
        return as_text(value) or None


class Users:
    """Text is split at commas. A Python list or mapping is not, so that it can hold a password with a comma in it."""

    kafka_type = "PASSWORD"
    expected = "a comma-separated list, each item NAME:PASSWORD, with no name twice"

    def parse(self, value: object) -> Mapping[str, str]:
        if isinstance(value, Mapping):
            pairs = list(value.items())
        else:
            pairs = [item.partition(":")[::2] for item in ListOf(Text()).parse(value)]
        if len(dict(pairs)) < len(pairs) or not all(isinstance(text, str) and text for pair in pairs for text in pair):
            raise ValueError
        return dict(pairs)


class Choice(Generic[E]):
    kafka_type = "STRING"

    def __init__(self, choices: type[E]) -> None:
        self._choices = choices

    @property
    def expected(self) -> str:
        *others, last = self._choices
        return f"{', '.join(others)} or {last}" if others else str(last)

    def parse(self, value: object) -> E:
        return self._choices(as_text(value))


class ListOf(Generic[T]):
    """Text is split at commas. A Python list or path is not, so that it can name a folder with a comma in it."""

    kafka_type = "LIST"

    def __init__(self, item_type: ValueType[T], *, may_be_empty: bool = True, skips_blanks: bool = False) -> None:
        """`skips_blanks` is for the lists in which Kafka 3 passes over an empty item, as after a last comma."""
        self._item_type = item_type
        self._skips_blanks = skips_blanks
        self._may_be_empty = may_be_empty

    @property
    def expected(self) -> str:
        return f"a comma-separated list, each item {self._item_type.expected}"

    def parse(self, value: object) -> tuple[T, ...]:
        if isinstance(value, list | tuple):
            items = list(value)
        elif isinstance(value, PathLike):
            items = [value]
        else:
            text = as_text(value)
            items = [item for item in text.split(",") if item.strip() or (text and not self._skips_blanks)]
        if not items and not self._may_be_empty:
            raise ValueError(value)
        return tuple(map(self._item_type.parse, items))


class OrUnset(Generic[T]):
    """An empty value is None."""

    def __init__(self, value_type: ValueType[T]) -> None:
        self._value_type = value_type

    @property
    def kafka_type(self) -> str:
        return self._value_type.kafka_type

    @property
    def expected(self) -> str:
        return self._value_type.expected

    def parse(self, value: object) -> T | None:
        return self._value_type.parse(value) if as_text(value) else None
