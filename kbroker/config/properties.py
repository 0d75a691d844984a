"""Reading a Java properties file into entries that know their line."""

from pathlib import Path

import javaproperties

from kbroker.config.entry import ConfigError, Entry
from kbroker.config.text_file import read_text


def read_properties(path: Path) -> list[Entry]:
    text = read_text(path)
    entries = []
    line = 1
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                entries.append(Entry(element.key.strip(), element.value, f"{path}, line {line}"))
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError:
        raise ConfigError(rf"{path}, line {line}: \u needs four hex digits; write a backslash as \\") from None
    return entries
