"""Faults as a test sets them."""

from types import TracebackType
from typing import Self, TypedDict, Unpack

from kbroker.api.dispatch.catalog import SERVED_VERSIONS
from kbroker.control.faults.fault_rules import check_rule, find_api, find_error
from kbroker.faults import Effect, FaultRule
from kbroker.testing.arguments import Duration, at_least, check_name, seconds
from kbroker.testing.host import Host
from kbroker.testing.nodes import Node, id_of
from kbroker_protocol.errors import ErrorCode


class Narrowing(TypedDict, total=False):
    topic: str | None
    partition: int | None
    group: str | None
    client_id: str | None
    node: Node | int | None
    times: int | None


class Fault:
    """A fault that has been set. As a context manager it lasts for the block, and must fire within it."""

    def __init__(self, host: Host, rule: FaultRule, *, has_times: bool) -> None:
        self._host = host
        self._rule = rule
        self._has_times = has_times

    @property
    def fired(self) -> int:
        """How many requests have met it."""
        return self._rule.fired

    def cancel(self) -> None:
        """Withdraws it. It is then no failure if it never fired."""
        self._host.remove_rule(self._rule)

    def __enter__(self) -> Self:
        if not self._has_times:
            self._rule.times = None
            self._host.add_rule(self._rule)  # it may already have fired its once
        return self

    def __exit__(self, kind: type[BaseException] | None, _error: object, _traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        if kind is None and self._rule in self._host.rules:
            self._host.check([self._rule])
        self.cancel()

    def __repr__(self) -> str:
        return f"<Fault: {self._rule}; fired {self.fired}>"


class Faults:
    """Each fault is for one API, such as "Produce", and fires once, or `times` times, or throughout a `with` block.

    `topic`, `partition`, `group`, `client_id` and `node` narrow it. One that never fires fails the test.
    """

    def __init__(self, host: Host) -> None:
        self._host = host

    def error(self, api: str, error: str, *, realistic: bool = False, **narrowing: Unpack[Narrowing]) -> Fault:
        """Answers with this error, such as "NOT_LEADER_OR_FOLLOWER", in place of doing the work.

        If `realistic`, it meets only the requests that Kafka could answer so, and leaves what the real event leaves:
        after "REQUEST_TIMED_OUT" the record is in the log, and after "UNKNOWN_MEMBER_ID" the member is gone.
        """
        if not isinstance(realistic, bool):
            raise TypeError(f"realistic is True or False, and not {type(realistic).__name__}")
        return self._set(api, Effect.ERROR, narrowing, code=find_error(error), realistic=realistic)

    def delay(self, api: str, duration: Duration, **narrowing: Unpack[Narrowing]) -> Fault:
        """Does the work at once, and holds back the reply, and those behind it, for so many seconds or a timedelta."""
        return self._set(api, Effect.DELAY, narrowing, delay_ms=round(seconds("a delay", duration) * 1000))

    def throttle(self, api: str, duration: Duration, **narrowing: Unpack[Narrowing]) -> Fault:
        """Acts as a quota does: replies at once with this throttle time, and serves the connection no more until then.

        A throttled fetch gets no records.
        """
        return self._set(api, Effect.THROTTLE, narrowing, delay_ms=round(seconds("a throttle", duration) * 1000))

    def disconnect(self, api: str, **narrowing: Unpack[Narrowing]) -> Fault:
        """Closes the connection in place of doing the work."""
        return self._set(api, Effect.DISCONNECT, narrowing)

    def drop_response(self, api: str, **narrowing: Unpack[Narrowing]) -> Fault:
        """Does the work, and closes the connection in place of the reply."""
        return self._set(api, Effect.DROP_RESPONSE, narrowing)

    def _withdraw_all(self) -> None:
        """Those of chaos last as long as their test."""
        for rule in [each for each in self._host.rules if each.condition is None]:
            self._host.remove_rule(rule)

    def _set(
        self,
        api: str,
        effect: Effect,
        narrowing: Narrowing,
        code: ErrorCode = ErrorCode.NONE,
        delay_ms: int = 0,
        realistic: bool = False,
    ) -> Fault:
        if unknown := narrowing.keys() - Narrowing.__optional_keys__:
            raise TypeError(f"a fault takes topic, partition, group, client_id, node and times, and not {min(unknown)}")
        rule = FaultRule(find_api(api, SERVED_VERSIONS), effect, code, delay_ms, realistic=realistic)
        rule.topic, rule.group = narrowing.get("topic"), narrowing.get("group")
        rule.client_id = narrowing.get("client_id")
        if (partition := narrowing.get("partition")) is not None:
            rule.partition = at_least(0, "partition", partition)
        if (node := narrowing.get("node")) is not None:
            rule.node_id = id_of(self._host, node)
        for what, name in (("a topic", rule.topic), ("a group", rule.group), ("a client", rule.client_id)):
            if name is not None:
                check_name(what, name)
        times = narrowing.get("times")
        rule.times = 1 if times is None else at_least(1, "times", times)
        check_rule(rule)
        self._host.add_rule(rule)
        return Fault(self._host, rule, has_times=times is not None)
