"""A value as somebody gave it, and the error that points back to where they did."""

import re
from collections.abc import Collection, Mapping

import msgspec

# A client can send any amount of text, and the reply that quotes it has to stay small.
_MAX_QUOTED_CHARS = 200
_SECRET_NAME = (
    r"(password|secret|jaas\.config|sasl\.users|keystore\.key|key\.pem|certificate\.chain|truststore\.certificates)$"
)


class ConfigError(ValueError):
    """Settings that cannot be used. The message is for a person, or for the client that sent them."""


class Entry(msgspec.Struct, frozen=True):
    """One `name=value`, not yet checked."""

    name: str
    value: object
    origin: str = ""
    """Where to go to change it, such as a flag, or a file and line."""

    def locate(self, message: str) -> str:
        return f"{self.origin}: {message}" if self.origin else message

    @property
    def shown_value(self) -> str:
        """The value as text, unless it is a secret."""
        return "[hidden]" if re.search(_SECRET_NAME, self.name) else as_text(self.value)

    def invalid(self, reason: str) -> ConfigError:
        value = shorten(self.shown_value)
        return ConfigError(self.locate(f"Invalid value {value!r} for configuration {self.name}: {reason}"))


def as_text(value: object) -> str:
    """Spell a value as a properties file does."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{item}" for key, item in value.items())
    return str(value).strip()


def shorten(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED_CHARS else text[:_MAX_QUOTED_CHARS] + "..."


def suggest(name: str, known_names: Collection[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    import difflib

    nearest = difflib.get_close_matches(shorten(name).lower().replace("_", "."), known_names, n=1)
    return f"; did you mean {nearest[0]}?" if nearest else ""
