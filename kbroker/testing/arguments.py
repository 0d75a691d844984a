"""Checks on what a test passes in, so that a slip raises where it was made."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

Data = bytes | str | None
Duration = float | timedelta
Headers = Mapping[str, Data] | Iterable[tuple[str, Data]]


def milliseconds(duration: timedelta) -> int:
    if not isinstance(duration, timedelta):
        raise TypeError(f"a duration is a datetime.timedelta, such as timedelta(seconds=2), and not {duration!r}")
    if duration < timedelta(0):
        raise ValueError(f"a duration cannot be negative, and this one is {duration.total_seconds():g} s")
    return duration // timedelta(milliseconds=1)


def seconds(what: str, duration: Duration) -> float:
    if not isinstance(duration, int | float | timedelta):
        raise TypeError(f"{what} is a number of seconds or a timedelta, and not {duration!r}")
    duration_s = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not duration_s >= 0:
        raise ValueError(f"{what} must be 0 seconds or more, and not {duration_s:g}")
    return duration_s


def check_name(what: str, name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{what} is named by a str, and not by {name!r}")
    return name


def check_settings(config: Mapping[str, object] | None, example: str) -> Mapping[str, object]:
    if not isinstance(config, Mapping | None):
        raise TypeError(f"config is a mapping, such as {example}, and not {type(config).__name__}")
    return config or {}


def as_bytes(what: str, data: Data) -> bytes | None:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if data is None:
        return None
    raise TypeError(f"{what} is bytes, str or None, and not {type(data).__name__}; serialize it, as with json.dumps")


def as_headers(headers: Headers) -> list[tuple[str, bytes | None]]:
    pairs = headers.items() if isinstance(headers, Mapping) else headers
    return [(check_name("a header", name), as_bytes("a header's value", value)) for name, value in pairs]


def at_least(minimum: int, what: str, count: int) -> int:
    if not isinstance(count, int) or count < minimum:
        raise ValueError(f"{what} must be a whole number of at least {minimum}, and not {count!r}")
    return count
