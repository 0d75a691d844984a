"""The table of settings as a reader wants it, for `--help-settings` and the reference page."""

from typing import Any

from kbroker.config.broker import BrokerConfig
from kbroker.config.entry import as_text
from kbroker.config.setting import Setting, table_of
from kbroker.config.value_types import NAMED_NUMBERS


def broker_areas() -> dict[str, list[Setting[Any]]]:
    """The broker's settings, under the title of each area."""
    return {area.__doc__ or area.__name__: list(table_of(area).values()) for area in BrokerConfig.__bases__}


def describe_default(row: Setting[Any]) -> str:
    if row.synonyms:
        return f"from {row.synonyms[0].name}"
    if row.default in (None, ""):
        return "none"
    return NAMED_NUMBERS.get(row.default, as_text(row.default))
