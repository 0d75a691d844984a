"""Trouble on demand: which requests a fault is for, and how often it has fired.

The dispatcher carries faults out. It looks here only for an API that has one, so no other request pays anything.
"""

import enum
from collections.abc import Callable, Collection, Container, Mapping
from typing import Any

import msgspec

from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import ApiKey
from kbroker_protocol.topic_partition import TopicPartition

_SHORT_WAIT_MS = 10
_SHORT_WAITS = 500


class Effect(enum.Enum):
    ERROR = enum.auto()
    """The request is refused with a code."""
    DELAY = enum.auto()
    """The work is done at once, and the reply is held back."""
    THROTTLE = enum.auto()
    """The reply tells the client to wait, and the connection's next request is not served until then."""
    DISCONNECT = enum.auto()
    """The connection is closed before the work is done."""
    DROP_RESPONSE = enum.auto()
    """The work is done, and the connection is closed in place of the reply."""
    REBALANCE = enum.auto()
    """The request's group begins to rebalance, and the request is refused for that reason."""
    SHORT_WAIT = enum.auto()
    """A fetch waits only briefly for records. Nobody asks for this: see `FaultTable.shorten_fetches`."""


class Target(msgspec.Struct, frozen=True):
    """A request, as a fault sees it."""

    request: Any
    client_id: str
    topics: Collection[str]
    groups: Collection[str]
    node_id: int
    partitions: Callable[[], Mapping[TopicPartition, Any]]
    """For an API that names partitions: what the request says of each."""

    @property
    def committer(self) -> tuple[str, int]:
        """The member that sent an OffsetCommit, and its generation."""
        return self.request.member_id, self.request.generation_id_or_member_epoch


class FaultRule(msgspec.Struct, eq=False):
    api_key: ApiKey
    effect: Effect
    code: ErrorCode = ErrorCode.NONE
    delay_ms: int = 0
    topic: str | None = None
    partition: int | None = None
    group: str | None = None
    client_id: str | None = None
    node_id: int | None = None
    times: int | None = 1
    """None is until it is removed."""
    realistic: bool = False
    """An error is given only where Kafka could give it, and leaves what the real event leaves."""
    condition: Callable[[Target], bool] | None = None
    """Asked last, and once for each request that the rule would otherwise fire on."""
    fired: int = 0
    awaited: str | None = None
    """The kind of request that it needs, if it has let the last one pass for being of another kind."""

    @property
    def is_spent(self) -> bool:
        return self.times is not None and self.fired >= self.times

    def applies_to(self, target: Target) -> bool:
        return (
            self.client_id in (None, target.client_id)
            and self.node_id in (None, target.node_id)
            and (self.topic is None or self.topic in target.topics)
            and (self.group is None or self.group in target.groups)
            and (self.partition is None or any(map(self.covers, target.partitions())))
            and (self.condition is None or self.condition(target))
        )

    def covers(self, name: TopicPartition) -> bool:
        return self.topic in (None, name.topic) and self.partition in (None, name.partition)

    def __str__(self) -> str:
        what = {
            Effect.ERROR: self.code.name,
            Effect.DELAY: f"a delay of {self.delay_ms} ms",
            Effect.THROTTLE: f"a throttle of {self.delay_ms} ms",
            Effect.DISCONNECT: "a disconnection",
            Effect.DROP_RESPONSE: "a dropped response",
            Effect.REBALANCE: "a rebalance",
            Effect.SHORT_WAIT: "a short wait",
        }[self.effect]
        narrowed = {
            "topic": self.topic,
            "partition": self.partition,
            "group": self.group,
            "client": self.client_id,
            "broker": self.node_id,
        }
        limits = "".join(f", {kind} {name!r}" for kind, name in narrowed.items() if name is not None)
        excuse = f" (Kafka gives it only to {self.awaited})" if self.awaited and not self.fired else ""
        return f"{what} for {api_name(self.api_key)}{limits}{excuse}"


class FaultTable:
    def __init__(self) -> None:
        self.on_added: Callable[[], None] | None = None
        self._rules: dict[int, list[FaultRule]] = {}

    def add(self, rule: FaultRule, *, first: bool = False) -> None:
        rules = self._rules.setdefault(rule.api_key, [])
        if rule not in rules and not rule.is_spent:
            rules.insert(0 if first else len(rules), rule)
        if self.on_added:
            self.on_added()

    def remove(self, rule: FaultRule) -> None:
        self._rules[rule.api_key] = [other for other in self._rules.get(rule.api_key, ()) if other is not rule]

    def shorten_fetches(self, client_id: str) -> None:
        """For a client that has lost its coordinator, and has no other broker to ask for it.

        Its FindCoordinator would queue behind its own parked fetch. When that takes longer than `retry.backoff.ms`,
        librdkafka fails the request that it is retrying, gives up the coordinator again, and so on without end.
        """
        for rule in self._rules.get(ApiKey.FETCH, ()):
            if rule.effect is Effect.SHORT_WAIT and rule.client_id == client_id:
                self.remove(rule)
        self.add(
            FaultRule(ApiKey.FETCH, Effect.SHORT_WAIT, delay_ms=_SHORT_WAIT_MS, client_id=client_id, times=_SHORT_WAITS)
        )

    def has_rules_for(self, api_key: int) -> bool:
        return bool(self._rules.get(api_key))

    def fire(
        self,
        api_key: int,
        target: Target,
        effects: Container[Effect],
        is_possible: Callable[[FaultRule], bool] = lambda _: True,
    ) -> FaultRule | None:
        """The oldest rule with one of these effects that applies, which is thereby used once."""
        for rule in self._rules.get(api_key, ()):
            if rule.effect in effects and rule.applies_to(target) and is_possible(rule):
                rule.fired += 1
                if rule.is_spent:
                    self.remove(rule)
                return rule
        return None


def api_name(api_key: int) -> str:
    """As Kafka's protocol guide spells it: `OffsetCommit`."""
    return ApiKey(api_key).name.title().replace("_", "")
