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
                # Its other lines would be read as names, and a private key logged in the warnings about them.
                if element.source.count("-----BEGIN ") > element.source.count("-----END "):
                    raise ConfigError(f"{path}, line {line}: the PEM text is cut off; end its lines with a backslash")
                entries.append(Entry(element.key.strip(), element.value, f"{path}, line {line}"))
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError:
        raise ConfigError(rf"{path}, line {line}: \u needs four hex digits; write a backslash as \\") from None
    return entries
