"""Java's login configuration, as a line or as a file of named sections. It holds secrets, so no error quotes it."""

import re
from collections import deque
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?:\s | (?://|(?<!\S)\#)[^\n]* | /\*.*?\*/)*+
    (?: (?P<mark>[{};=]) | (?P<word>[\w.$*@+-]+) | (?P<quoted>"(?:\\.|[^\\"\n])*" | '(?:\\.|[^\\'\n])*') | \Z )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_FLAGS = ("required", "requisite", "sufficient", "optional")


class JaasError(ValueError):
    pass


class LoginModule(NamedTuple):
    class_name: str
    options: dict[str, str]


def parse_line(text: str) -> list[LoginModule]:
    """Raises JaasError."""
    tokens = _Tokens(text)
    modules = [_module(tokens)]
    while tokens.remain:
        modules.append(_module(tokens))
    return modules


def parse_file(text: str) -> dict[str, list[LoginModule]]:
    """By section. Raises JaasError."""
    tokens = _Tokens(text)
    sections: dict[str, list[LoginModule]] = {}
    while tokens.remain:
        modules = sections.setdefault(tokens.text("a section's name, such as KafkaServer"), [])
        tokens.expect("{")
        while not tokens.skip("}"):
            modules.append(_module(tokens))
        tokens.expect(";")
    return sections


def quote(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


class _Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens: deque[re.Match[str]] = deque()
        self._position = 0
        while (token := _TOKEN.match(text, self._position)) and token.lastgroup:
            self._tokens.append(token)
            self._position = token.end()
        if token is None:
            self._tokens.clear()
            raise self.error('a value between plain "quotes"')

    @property
    def remain(self) -> bool:
        return bool(self._tokens)

    def skip(self, mark: str) -> bool:
        return self.remain and self._tokens[0]["mark"] == mark and bool(self._take())

    def expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise self.error(f"'{mark}'")

    def text(self, wanted: str) -> str:
        if not self.remain or self._tokens[0]["mark"]:
            raise self.error(wanted)
        token = self._take()
        return token["word"] or re.sub(r"\\(.)", lambda pair: _ESCAPES.get(pair[1], pair[1]), token["quoted"][1:-1])

    def error(self, wanted: str) -> JaasError:
        before = self._text[: self._position]
        line, column = before.count("\n") + 1, len(before.rpartition("\n")[2])
        place = f"line {line}, column {column}" if "\n" in self._text.strip() else f"character {column}"
        return JaasError(f"expected {wanted} after {place}")

    def _take(self) -> re.Match[str]:
        self._position = self._tokens[0].end()
        return self._tokens.popleft()


def _module(tokens: _Tokens) -> LoginModule:
    module = LoginModule(tokens.text("a login module's class"), {})
    missing_flag = tokens.error("the word required")
    if tokens.text("the word required").lower() not in _FLAGS:
        raise missing_flag
    while not tokens.skip(";"):
        name = tokens.text("""';' or name="value\"""")
        tokens.expect("=")
        module.options[name] = tokens.text("a quoted value")
        if re.fullmatch(r"\$\{.+\}", module.options[name]):
            raise tokens.error("the value itself, since ${...} is not replaced,")
    return module
