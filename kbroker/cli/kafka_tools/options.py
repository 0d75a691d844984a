"""A command line, read as Kafka's tools read it, which no Python parser does.

An option has one dash or two. Its value follows `=` or is the next word, even one that starts with a dash. Words that
belong to no option are passed over.
"""

import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from kbroker import __version__
from kbroker.cli.kafka_tools.output import remark, say
from kbroker.config.entry import Entry, shorten
from kbroker.config.properties import read_properties
from kbroker_protocol.schema import MAX_STRING_BYTES

# Scripts choose their options by the first word of --version.
_KAFKA_VERSION = "4.4.0"


class ToolError(Exception):
    """Ends the tool with this message, and status 1."""


class Finished(Exception):
    """Ends a tool that has printed all that it has to say."""

    def __init__(self, status: int) -> None:
        self.status = status


class Options:
    def __init__(
        self,
        known: str,
        arguments: Sequence[str],
        *,
        may_be_shortened: bool = False,
        last_wins: bool = False,
        skips_bad_ones: bool = False,
    ) -> None:
        """`known` lists the options: `flag`, `name=` with a value, or `name=?` that may have one.

        Other spellings follow a name after `|`. Raises ToolError, or Finished after --help and --version.
        `last_wins` and `skips_bad_ones` let through what Kafka's tools refuse, and kbroker 0.1.0 took.
        """
        self._known = [*known.split(), "help", "version"]
        self._may_be_shortened, self._last_wins = may_be_shortened, last_wins
        self.in_order: list[tuple[str, str | None]] = []
        """Each option by its first name, with its value if it has one."""
        self.words: list[str] = []
        """Those that belong to no option."""
        rest = deque(arguments)
        while rest and (word := rest.popleft()) != "--":
            if word.startswith("-") and word != "-":
                try:
                    self._take(word, rest)
                except ToolError as error:
                    if not skips_bad_ones:
                        raise
                    remark(f"An option is ignored: {error}")
            else:
                self.words.append(word)
        self.words += rest
        if "version" in self:
            say(f"{_KAFKA_VERSION} (kbroker {__version__})")
            raise Finished(0)
        if "help" in self:
            say("\n".join(["kbroker's stand-in for this tool takes:", *map(_usage, self._known)]))
            raise Finished(0)

    def __contains__(self, name: str) -> bool:
        return any(given == name for given, _ in self.in_order)

    def all(self, name: str) -> list[str]:
        return [value for given, value in self.in_order if given == name and value is not None]

    def one(self, name: str) -> str | None:
        if len(values := self.all(name)) > 1 and not self._last_wins:
            raise ToolError(f"Found multiple arguments for option {name}, but you asked for only one")
        return values[-1] if values else None

    def required(self, name: str) -> str:
        if (value := self.one(name)) is None:
            raise ToolError(f'Missing required argument "[{name}]"')
        return value

    def number(self, name: str, default: int, bits: int = 31) -> int:
        return default if (text := self.one(name)) is None else whole_number(text, f"--{name}", bits)

    def one_of(self, names: str, default: str | None = None) -> str:
        """The one of these options that was given."""
        given = [name for name in names.split() if name in self] or ([default] if default else [])
        if len(given) != 1:
            raise ToolError(f"Command must include exactly one of {', '.join(f'--{name}' for name in names.split())}")
        return given[0]

    def refuse(self, names: str, action: str) -> None:
        """Options that would have no effect with this action."""
        if given := [name for name in names.split() if name in self]:
            raise ToolError(f'Option "[{given[0]}]" can\'t be used with option "[{action}]"')

    def properties(self, name: str, file_name: str, usual_path: str | None = None) -> dict[str, Entry]:
        """Those in the file that one option names, and over them each KEY=VALUE of the other."""
        path = self.one(file_name) or usual_path
        pairs = (text.partition("=") for text in self.all(name))
        entries = [*(read_properties(Path(path)) if path else ()), *(Entry(k, v, f"--{name}") for k, _, v in pairs)]
        return {entry.name: entry for entry in entries}

    def _take(self, word: str, rest: deque[str]) -> None:
        if self._is_short_with_value(word):
            word = f"{word[:2]}={word[2:]}"
        spelling, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
        names, takes_value, is_optional = self._find(spelling).partition("=")
        has_value = bool(takes_value and equals)
        if takes_value and not has_value:
            if has_value := bool(rest) and not (is_optional and rest[0].startswith("-")):
                value = rest.popleft()
            elif not is_optional:
                raise ToolError(f"Option {spelling} requires an argument")
        try:
            if len(value.encode()) > MAX_STRING_BYTES:
                raise ToolError(f"the value of {spelling} is longer than {MAX_STRING_BYTES} bytes")
        except UnicodeEncodeError:
            raise ToolError(f"the value of {spelling} is not UTF-8") from None
        self.in_order.append((names.partition("|")[0], value if has_value else None))

    def _is_short_with_value(self, word: str) -> bool:
        """As in `-blocalhost:9092`."""
        takes_value = any(option.endswith("=") for option in self._spelt(word[1]))
        return takes_value and not self._spelt(word[1:].partition("=")[0])

    def _spelt(self, spelling: str) -> list[str]:
        return [option for option in self._known if spelling in option.partition("=")[0].split("|")]

    def _find(self, spelling: str) -> str:
        found = self._spelt(spelling)
        if not found and self._may_be_shortened:
            found = [option for option in self._known if option.startswith(spelling)]
        if len(found) != 1:
            raise ToolError(f"{shorten(spelling)} is not a recognized option; --help lists those that are")
        return found[0]


def whole_number(text: str, what: str, bits: int = 31) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,19}", text.strip()) or abs(int(text)) >= 2**bits:
        raise ToolError(f"{what} must be a whole number below 2^{bits}, and not {shorten(text)!r}")
    return int(text)


def topic_pattern(text: str) -> re.Pattern[str]:
    """Commas separate alternatives, and quotes that a shell did not remove do not count."""
    try:
        return re.compile(text.replace(",", "|").replace(" ", "").strip("\"'"))
    except re.error as error:
        raise ToolError(f"{shorten(text)} is an invalid regex: {error}") from None


def _usage(option: str) -> str:
    names, takes_value, is_optional = option.partition("=")
    spellings = ", ".join(f"{'-' if len(name) == 1 else '--'}{name}" for name in names.split("|"))
    return f"  {spellings}{' [VALUE]' if is_optional else ' VALUE' if takes_value else ''}"
