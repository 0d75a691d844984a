"""The waits of an `EmbeddedBroker`, each in a blocking and an async form. The work is done in `control.waits`."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from kbroker.broker.cluster import Cluster
from kbroker.control import waits
from kbroker.control.topics.records import Record
from kbroker.control.wording import quoted
from kbroker.testing.arguments import Data, Duration, as_bytes, at_least, check_name, seconds
from kbroker.testing.host import Host

ResultT = TypeVar("ResultT")
Predicate = Callable[[Record], object]

TIMEOUT_S = 30.0
_SILENCE_S = 1.0


class PendingWait(Generic[ResultT]):
    """A failure is carried as a result, so that its traceback ends in the test and not on the broker's thread."""

    def __init__(self, host: Host, wait: Callable[[Cluster], Awaitable[ResultT]], *, with_causes: bool = True) -> None:
        self._host = host
        self._wait = wait
        self._with_causes = with_causes

    def result(self, name: str | None = None) -> ResultT:
        """`name` is the blocking method's, if it has an async form."""
        __tracebackhide__ = True
        blocker = name if _is_in_task() else None
        return _outcome(self._host.run(lambda cluster: self._explained(cluster, blocker)))

    async def result_async(self) -> ResultT:
        __tracebackhide__ = True
        return _outcome(await asyncio.wrap_future(self._host.submit(self._explained)))

    async def _explained(self, cluster: Cluster, blocker: str | None = None) -> ResultT | AssertionError:
        self._host.diary.was_consulted |= self._with_causes
        try:
            return await self._wait(cluster)
        except waits.TooManyRecords as too_many:
            return AssertionError(str(too_many))
        except waits.WaitTimedOut as timed_out:
            causes = self._host.diary.causes_of_timeout(blocker) if self._with_causes else []
            return AssertionError("\n".join([str(timed_out), *(f"Likely cause: {cause}" for cause in causes)]))


class Waits:
    _host: Host

    def wait_for_records(self, topic: str, count: int = 1, timeout: Duration = TIMEOUT_S) -> list[Record]:
        """Returns `records(topic)` once it has at least `count`."""
        __tracebackhide__ = True
        return self._records_wait(topic, count, timeout).result("wait_for_records")

    def wait_for_record(
        self, topic: str, *, key: Data = None, where: Predicate | None = None, timeout: Duration = TIMEOUT_S
    ) -> Record:
        """Returns the first record, old or new, that has the key and for which `where(record)` is true."""
        __tracebackhide__ = True
        return self._record_wait(topic, key, where, timeout).result("wait_for_record")

    def assert_no_more_records(self, topic: str, count: int = 0, within: Duration = _SILENCE_S) -> None:
        """Watches the topic for that long, and fails as soon as it has more than `count` records in all."""
        __tracebackhide__ = True
        if _is_in_task():
            raise RuntimeError(
                "assert_no_more_records() would block the running event loop, and pass because nothing on that loop "
                "could produce; use `await assert_no_more_records_async(...)`"
            )
        self._silence_wait(topic, count, within).result()

    def wait_for_group(self, group: str, members: int = 1, timeout: Duration = TIMEOUT_S) -> None:
        """Returns once the group has exactly so many members, and is not rebalancing."""
        __tracebackhide__ = True
        self._group_wait(group, members, timeout).result("wait_for_group")

    def wait_until_consuming(self, group: str, members: int | None = None, timeout: Duration = TIMEOUT_S) -> None:
        """Returns once the group has its position in every partition of its topics, and so misses no later record."""
        __tracebackhide__ = True
        self._consuming_wait(group, members, timeout).result("wait_until_consuming")

    def wait_until_caught_up(self, group: str, timeout: Duration = TIMEOUT_S) -> None:
        """Returns once the group reads some topic, and its `lag` is 0."""
        __tracebackhide__ = True
        self._lag_wait(group, timeout).result("wait_until_caught_up")

    async def wait_for_records_async(self, topic: str, count: int = 1, timeout: Duration = TIMEOUT_S) -> list[Record]:
        __tracebackhide__ = True
        return await self._records_wait(topic, count, timeout).result_async()

    async def wait_for_record_async(
        self, topic: str, *, key: Data = None, where: Predicate | None = None, timeout: Duration = TIMEOUT_S
    ) -> Record:
        __tracebackhide__ = True
        return await self._record_wait(topic, key, where, timeout).result_async()

    async def assert_no_more_records_async(self, topic: str, count: int = 0, within: Duration = _SILENCE_S) -> None:
        __tracebackhide__ = True
        await self._silence_wait(topic, count, within).result_async()

    async def wait_for_group_async(self, group: str, members: int = 1, timeout: Duration = TIMEOUT_S) -> None:
        __tracebackhide__ = True
        await self._group_wait(group, members, timeout).result_async()

    async def wait_until_consuming_async(
        self, group: str, members: int | None = None, timeout: Duration = TIMEOUT_S
    ) -> None:
        __tracebackhide__ = True
        await self._consuming_wait(group, members, timeout).result_async()

    async def wait_until_caught_up_async(self, group: str, timeout: Duration = TIMEOUT_S) -> None:
        __tracebackhide__ = True
        await self._lag_wait(group, timeout).result_async()

    def _records_wait(self, topic: str, count: int, timeout: Duration) -> PendingWait[list[Record]]:
        check_name("a topic", topic)
        count, timeout_s = at_least(0, "count", count), seconds("a timeout", timeout)
        self._host.call(lambda _: self._host.diary.note_wait(topic))
        return PendingWait(self._host, lambda cluster: waits.wait_for_records(cluster, topic, count, timeout_s))

    def _record_wait(self, topic: str, key: Data, where: Predicate | None, timeout: Duration) -> PendingWait[Record]:
        check_name("a topic", topic)
        key, timeout_s = as_bytes("a key", key), seconds("a timeout", timeout)
        if key is None and where is None:
            raise TypeError(
                'give key= or where=, as in wait_for_record("orders", key="alice"); or use wait_for_records'
            )
        if where is not None and (not callable(where) or inspect.iscoroutinefunction(where)):
            raise TypeError(f"where is a plain function that takes a Record, and not {where!r}")
        phrases = [f"with key {quoted(key)}"] * (key is not None) + ["that satisfies `where`"] * (where is not None)

        async def choose(records: list[Record]) -> Record | None:
            keyed = [record for record in records if key in (None, record.key)]
            if not (keyed and where):
                return next(iter(keyed), None)
            # Off the broker's thread, since it may call `decode`, or stop at a breakpoint.
            return await asyncio.to_thread(next, (record for record in keyed if where(record)), None)

        wanted = " ".join(phrases)
        self._host.call(lambda _: self._host.diary.note_wait(topic))
        return PendingWait(self._host, lambda cluster: waits.wait_for_record(cluster, topic, choose, wanted, timeout_s))

    def _silence_wait(self, topic: str, count: int, within: Duration) -> PendingWait[None]:
        check_name("a topic", topic)
        count, within_s = at_least(0, "count", count), seconds("within", within)
        return PendingWait(self._host, lambda cluster: waits.assert_no_more_records(cluster, topic, count, within_s))

    def _group_wait(self, group: str, members: int, timeout: Duration) -> PendingWait[None]:
        check_name("a group", group)
        members, timeout_s = at_least(0, "members", members), seconds("a timeout", timeout)
        return PendingWait(self._host, lambda cluster: waits.wait_for_group(cluster, group, members, timeout_s))

    def _consuming_wait(self, group: str, members: int | None, timeout: Duration) -> PendingWait[None]:
        check_name("a group", group)
        if members is not None:
            at_least(1, "members", members)
        host, timeout_s = self._host, seconds("a timeout", timeout)
        return PendingWait(
            host, lambda cluster: waits.wait_until_consuming(cluster, host.fetches, group, members, timeout_s)
        )

    def _lag_wait(self, group: str, timeout: Duration) -> PendingWait[None]:
        check_name("a group", group)
        timeout_s = seconds("a timeout", timeout)
        return PendingWait(self._host, lambda cluster: waits.wait_until_caught_up(cluster, group, timeout_s))


def _is_in_task() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:  # no loop runs on this thread
        return False


def _outcome(result: ResultT | AssertionError) -> ResultT:
    __tracebackhide__ = True
    if isinstance(result, AssertionError):
        raise result
    return result
