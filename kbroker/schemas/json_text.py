"""JSON text, read within the limit on nesting and written compactly."""

import json
import math
from typing import Any

from kbroker.schemas.limits import MAX_NESTING

_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"


def read_json(text: str | bytes) -> Any:
    """Raises ValueError with the reason."""
    try:
        document = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    level = [document]
    for _ in range(MAX_NESTING + 1):
        containers = [each.values() if isinstance(each, dict) else each for each in level if type(each) in (dict, list)]
        if not containers:
            return document
        level = [child for container in containers for child in container]
    raise ValueError(_TOO_DEEP)


def write_json(document: Any, *, sort_keys: bool = False) -> str:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False, allow_nan=False, sort_keys=sort_keys)


def excerpt(value: Any) -> str:
    """A value as a message shows it."""
    text = json.dumps(value, default=repr)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
