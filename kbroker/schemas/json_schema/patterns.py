"""A schema's patterns run on RE2. Python's own engine can take hours on one, and holds every thread meanwhile."""

from functools import lru_cache
from typing import Any

import re2


def matches(pattern: str, text: str) -> bool | None:
    """None if RE2 cannot run the pattern, as with a look-ahead."""
    compiled = _compile(pattern)
    return None if compiled is None else compiled.search(text.encode(errors="replace")) is not None


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error:
        return None
