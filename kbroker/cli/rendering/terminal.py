"""What is written for a person. Text from a client or a file reaches the terminal as text, never as a control."""

import logging
import os
from collections.abc import Callable
from functools import wraps
from typing import IO, Any, TypeVar

import click

from kbroker.cli.rendering.repeats import RepeatFilter

_Value = TypeVar("_Value")


def printable(text: str) -> str:
    """Spell out line breaks, escape sequences, direction overrides and the like, as Python would."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def argument_type(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
    """Shows a ValueError's message. Before 8.4, click shows the argument in its place, even a password."""

    @wraps(parse)
    def convert(text: str) -> _Value:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return convert


def discard_output(stream: IO[str]) -> None:
    """For a stream that cannot be written. Python would try again as it exits, and complain."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class Failure(click.ClickException):
    """Ends the command with one line, and status 1."""

    def format_message(self) -> str:
        return printable(self.message)


class BadInput(Failure):
    """A failure that the arguments or the settings caused."""

    exit_code = 2


class Interrupted(Failure):
    """Ctrl-C, which is no error. The status is the one that shells give it."""

    exit_code = 130

    def show(self, file: IO[Any] | None = None) -> None:
        # The terminal has just echoed ^C.
        click.echo(f"\n{self.format_message()}".rstrip(), err=True)


class LogFormatter(logging.Formatter):
    """Only a record's first line starts at the margin, so that no text can pass for a record of its own."""

    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, "%H:%M:%S")
        lines = [f"{time} {record.levelname.lower()}: {record.getMessage()}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n    ".join(map(printable, lines))


def log_to_stderr(level: str) -> None:
    """The level is for kbroker's loggers. Libraries are heard from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    if level.upper() != "DEBUG":
        handler.addFilter(RepeatFilter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("kbroker").setLevel(level.upper())
