"""Builds the source of one function, and the names that it refers to."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any


class FunctionSource:
    def __init__(self, parameters: str, **names: object) -> None:
        self._lines = [f"def function({parameters}):"]
        self._names = names
        self._depth = 1
        self._numbers = count()

    def line(self, *lines: str) -> None:
        self._lines += ("    " * self._depth + line for line in lines)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.line(opening + ":")
        self._depth += 1
        yield
        self._depth -= 1

    def variable(self, hint: str) -> str:
        return f"{hint}_{next(self._numbers)}"

    def constant(self, value: object) -> str:
        name = self.variable("constant")
        self._names[name] = value
        return name

    def compile(self, title: str) -> Any:
        exec(compile("\n".join(self._lines), f"<{title}>", "exec"), self._names)
        return self._names["function"]
