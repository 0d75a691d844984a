"""Keeps parsing and comparing off the event loop.

A command that needs a slow result raises `NeedsWork`, having changed nothing. The shell runs that on another thread,
then calls the command again:

    work = Work(parser)
    while True:
        try:
            return register(state, work, subject, schema)
        except NeedsWork as needed:
            await asyncio.to_thread(needed.run)

A result is kept under its inputs, which cannot change. So the call that succeeds has seen one state from start to end,
and if another request changed the subject meanwhile, the command asks for the work that the new state needs.
"""

from collections.abc import Callable, Iterable
from functools import partial

from kbroker.schemas.errors import InvalidSchema, RegistryError
from kbroker.schemas.parsed import ParsedSchema
from kbroker.schemas.parser import Parser, Source

# A reader and a writer.
Pair = tuple[Source, Source]


class NeedsWork(Exception):
    def __init__(self, run: Callable[[], None]) -> None:
        super().__init__("call run() on any thread, then repeat the command with the same Work")
        self.run = run


class Work:
    """The slow results of one request. With `inline`, they are worked out on the spot and nothing raises NeedsWork."""

    def __init__(self, parser: Parser, *, inline: bool = False) -> None:
        self._parser = parser
        self._inline = inline
        self._parsed: dict[Source, ParsedSchema | RegistryError] = {}
        self._reasons: dict[Pair, list[str]] = {}

    def parse(self, source: Source) -> ParsedSchema:
        [parsed] = self.parse_all([source])
        if isinstance(parsed, RegistryError):
            raise parsed
        return parsed

    def parse_all(self, sources: list[Source]) -> list[ParsedSchema | RegistryError]:
        for source in sources:
            if source not in self._parsed and (parsed := self._parser.remembered(source)):
                self._parsed[source] = parsed
        if missing := [source for source in sources if source not in self._parsed]:
            self._do(partial(self._parse, missing))
        return [self._parsed[source] for source in sources]

    def compare_all(self, pairs: list[Pair]) -> list[list[str]]:
        """For each pair, why the reader cannot read all that the writer can write."""
        if missing := [pair for pair in pairs if pair not in self._reasons]:
            self._do(partial(self._compare, missing))
        return [self._reasons[pair] for pair in pairs]

    def _do(self, job: Callable[[], None]) -> None:
        if not self._inline:
            raise NeedsWork(job)
        job()

    def _parse(self, sources: Iterable[Source]) -> None:
        for source in sources:
            if source not in self._parsed:
                try:
                    self._parsed[source] = self._parser.parse(source)
                except InvalidSchema as error:
                    self._parsed[source] = error

    def _compare(self, pairs: list[Pair]) -> None:
        for pair in pairs:
            self._reasons[pair] = self._cannot_read(*pair)

    def _cannot_read(self, reader: Source, writer: Source) -> list[str]:
        if reader.type is not writer.type:
            return [f"the reader is {reader.type}, but the writer is {writer.type}"]
        if reader == writer:
            return []
        self._parse([reader, writer])
        try:
            return self.parse(reader).cannot_read(self.parse(writer))
        except RegistryError as error:
            return [f"they cannot be compared. {error.message.rstrip('.')}"]
        except RecursionError:
            return ["they cannot be compared, since their types are nested too deeply"]
