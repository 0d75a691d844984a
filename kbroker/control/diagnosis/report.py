"""What a failed test's report says of its broker."""

from collections import Counter
from collections.abc import Sequence


def failure_lines(timeline: Sequence[str], causes: Sequence[str]) -> list[str]:
    events = timeline or ["Nothing happened in the broker."]
    return [*events, *([""] if causes else []), *(f"Likely cause: {cause}" for cause in causes)]


def chaos_lines(fired: Counter[str], seed: int) -> list[str]:
    return [
        "",
        f"Faults that fired with seed {seed}:" if fired else f"No fault fired with seed {seed}.",
        *(f"  {fault}" + (f" ({count} times)" if count > 1 else "") for fault, count in fired.items()),
    ]
