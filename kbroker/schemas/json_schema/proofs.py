"""Settles claims that rest on each other, in cycles and in chains longer than the stack allows.

A claim holds until it gives a reason. One that is met again inside itself, or too deep down, is taken to hold for now.
If it fails later, the claims that asked about it are tried again. A failure is final, so this ends.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import islice

from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.limits import MAX_COMPARISON_STEPS, MAX_REASONS

_MAX_DEPTH = 40


class Proofs:
    def __init__(self) -> None:
        self._tests: dict[Hashable, Callable[[], Iterable[str]]] = {}
        self._reasons: dict[Hashable, list[str]] = {}
        self._askers: defaultdict[Hashable, dict[Hashable, None]] = defaultdict(dict)
        self._running: list[Hashable] = []
        self._waiting: dict[Hashable, None] = {}
        self._steps = 0

    def reasons_against(self, claim: Hashable, test: Callable[[], Iterable[str]]) -> list[str]:
        """`test` may ask about other claims. Only the outermost call's empty answer is final."""
        self._steps += 1
        if self._steps > MAX_COMPARISON_STEPS:
            raise InvalidSchema(f"the comparison takes more than {MAX_COMPARISON_STEPS} steps.")
        if claim not in self._tests:
            self._tests[claim] = test
            if len(self._running) < _MAX_DEPTH:
                self._try(claim)
            else:
                self._waiting[claim] = None
        if self._running:
            self._askers[claim][self._running[-1]] = None
        while not self._running and self._waiting and claim not in self._reasons:
            self._try(self._waiting.popitem()[0])
        return self._reasons.get(claim, [])

    def _try(self, claim: Hashable) -> None:
        if claim in self._reasons:
            return
        self._running.append(claim)
        reasons = list(dict.fromkeys(islice(self._tests[claim](), MAX_REASONS)))
        self._running.pop()
        if reasons:
            self._reasons[claim] = reasons
            self._waiting |= self._askers.pop(claim, {})
