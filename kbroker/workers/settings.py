"""The settings of a `ParallelConsumer`, checked before anything connects."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, get_args

from msgspec import Struct

Ordering = Literal["partition", "key", "none"]


class Settings(Struct, frozen=True, kw_only=True):
    ordering: Ordering
    retries: int
    backoff_ms: int
    max_backoff_ms: int
    max_in_flight: int
    max_in_flight_bytes: int
    commit_interval_ms: int
    drain_timeout_ms: int

    def __post_init__(self) -> None:
        if self.ordering not in get_args(Ordering):
            raise ValueError(f'ordering is "partition", "key" or "none", and not {self.ordering!r}')
        for name in ("retries", "backoff_ms", "max_backoff_ms", "drain_timeout_ms"):
            check_count(name, getattr(self, name), minimum=0)
        for name in ("max_in_flight", "max_in_flight_bytes", "commit_interval_ms"):
            check_count(name, getattr(self, name), minimum=1)

    def backoff_after_ms(self, failed_tries: int) -> int:
        # Past this many doublings, any back-off has reached any maximum.
        doublings = min(failed_tries - 1, self.max_backoff_ms.bit_length())
        return min(self.backoff_ms << doublings, self.max_backoff_ms)


def check_count(name: str, value: object, *, minimum: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{name} is a whole number, and not {value!r}")
    if value < minimum:
        raise ValueError(f"{name} is at least {minimum}, and not {value}")


def check_callback(name: str, callback: Callable[..., object], *parameters: str) -> None:
    if not callable(callback):
        raise TypeError(f"{name} is a function of ({', '.join(parameters)}), and not {callback!r}")
    if any(
        is_lazy(callback)
        for is_lazy in (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    ):
        raise TypeError(
            f"{name} is async or a generator, so it would return, and its record be committed, before it had run; "
            "pass a plain function, which may call asyncio.run()"
        )
    # Found later, this would send every record to on_error, or show only once the first record had failed.
    try:
        with suppress(ValueError):  # some built-in functions do not tell
            inspect.signature(callback, follow_wrapped=False).bind(*parameters)
    except TypeError as error:
        raise TypeError(f"{name} is called with ({', '.join(parameters)}), which it does not take: {error}") from None


def topic_names(topics: str | Iterable[str]) -> list[str]:
    names = [topics] if isinstance(topics, str) else list(topics)
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f'topics is one or more names, such as ["orders"], and not {topics!r}')
    return names


def client_config(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the `KafkaConsumer`."""
    if not given.get("group_id"):
        raise ValueError("group_id is required: progress is kept as the group's committed offsets")
    if given.get("enable_auto_commit"):
        raise ValueError(
            "enable_auto_commit would commit records that are fetched but not yet handled, and a crash would lose "
            "them; leave it out, as finished records are committed every commit_interval_ms"
        )
    if "auto_commit_interval_ms" in given:
        raise ValueError("auto_commit_interval_ms has no effect, as auto-commit is off; set commit_interval_ms")
    if "consumer_timeout_ms" in given:
        raise ValueError("consumer_timeout_ms has no effect, as run() goes on until stop(); call that from a timer")
    # kafka-python's own default, "latest", would skip the backlog of a new group without a word.
    return {"auto_offset_reset": "earliest", **given, "enable_auto_commit": False}
