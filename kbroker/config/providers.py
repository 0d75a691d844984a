"""Kafka's own config providers, which fill `${name:path:key}` from a variable, a properties file or a folder.

Only the settings that a broker starts with are filled, never one that a client sets.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from kbroker.config.entry import ConfigError, Entry, as_text
from kbroker.config.properties import read_properties
from kbroker.config.text_file import read_text

_PLACEHOLDER = r"\$\{([^}:]*):(?:((?:[A-Za-z]:[/\\])?[^}:]*):)?([^}]*)\}"  # a path may have a drive letter
_PACKAGE = "org.apache.kafka.common.config.provider"


def _from_variable(_path: str, key: str) -> str:
    if key not in os.environ:
        raise ConfigError(f"the variable {key} is not set")
    return os.environ[key]


def _from_file(path: str, key: str) -> str:
    values = {entry.name: str(entry.value) for entry in read_properties(Path(path))}
    if key not in values:
        raise ConfigError(f"{path} has no {key}")
    return values[key]


_PROVIDERS: dict[str, Callable[[str, str], str]] = {
    f"{_PACKAGE}.EnvVarConfigProvider": _from_variable,
    f"{_PACKAGE}.FileConfigProvider": _from_file,
    f"{_PACKAGE}.DirectoryConfigProvider": lambda path, key: read_text(Path(path, key)).rstrip("\r\n"),
}


def fill_placeholders(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """One that names no listed provider stays, as in Kafka. Raises ConfigError."""
    names = map(str.strip, as_text(entries["config.providers"].value).split(","))
    classes = {name: entry for name in names if (entry := entries.get(f"config.providers.{name}.class"))}

    def value_of(placeholder: re.Match[str]) -> str:
        name, path, key = placeholder.groups("")
        if name not in classes:
            return placeholder[0]
        if (provider := _PROVIDERS.get(as_text(classes[name].value))) is None:
            raise ConfigError(f"kbroker runs no Java classes, and the provider {name} is not one of Kafka's")
        return provider(path, key)

    filled = dict(entries)
    for name, entry in entries.items():
        try:
            if isinstance(entry.value, str):
                filled[name] = replace(entry, value=re.sub(_PLACEHOLDER, value_of, entry.value))
        except ConfigError as error:
            raise ConfigError(entry.locate(f"cannot fill ${{...}} in {name}: {error}")) from None
    return filled
