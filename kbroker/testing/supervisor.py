"""The hooks that tie brokers to tests: their lifetimes, chaos, checks and reports.

They are registered when a test first asks for a broker, so that other runs pay nothing for them.
"""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import pytest

from kbroker.control.chaos.outages import Outages
from kbroker.control.chaos.rules import chaos_rules
from kbroker.faults import FaultRule
from kbroker.testing import report
from kbroker.testing.embedded import EmbeddedBroker
from kbroker.testing.host import Host

_SEED_FIXTURE = "_kafka_seed"


class Supervisor:
    def __init__(self, session: pytest.Session) -> None:
        self._hosts: list[Host] = []
        self._shared: set[Host] = set()
        """Those that outlast a test."""
        self._owners: list[pytest.FixtureRequest | pytest.Item | pytest.Session] = [session]
        """The last is the fixture that is being set up, or the test that is running."""
        self._seed: int | None = None
        self._chaos: list[tuple[Host, FaultRule]] = []
        self._has_failed = False
        self._released_hint: str | None = None
        """The version hint of a broker that has been closed."""

    @classmethod
    def install(cls, request: pytest.FixtureRequest) -> Callable[[EmbeddedBroker], None]:
        supervisor = cls(request.session)
        request.config.pluginmanager.register(supervisor)
        request.addfinalizer(partial(request.config.pluginmanager.unregister, supervisor))
        return supervisor.adopt

    def adopt(self, broker: EmbeddedBroker) -> None:
        host = broker._host
        host.keeps_folder = True  # for --kafka-keep, even if the test closes the broker itself
        self._hosts.append(host)
        owner = self._owners[-1]
        if not isinstance(owner, pytest.Item) and getattr(owner, "scope", "session") != "function":
            self._shared.add(host)
        owner.addfinalizer(partial(self._release, host))
        self._begin_chaos(host)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        self._owners.append(request)
        try:
            return (yield)
        finally:
            self._owners.pop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._has_failed = False
        for host in self._hosts:
            host.call_even_if_stopped(host.diary.forget)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        earlier_rules = {rule for host in self._hosts for rule in host.rules}
        self._seed = _seed_of(item)
        for host in self._hosts:
            self._begin_chaos(host)
        self._owners.append(item)
        has_passed = False
        try:
            yield
            has_passed = True
        finally:
            self._owners.pop()
            self._end_chaos()
            self._check(earlier_rules, has_passed)
        _check_chaos_was_possible(item, self._hosts)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome = yield
        self._has_failed |= not outcome.passed
        if hint := next(filter(None, (self._released_hint, *(host.diary.version_hint for host in self._hosts))), None):
            vars(outcome)["kbroker_hint"] = hint  # for the plugin's summary, which under xdist sees only reports
        for host in self._hosts if outcome.failed else ():
            if host.address is None:
                continue
            lines = report.describe_failure(
                host, call.excinfo.value if call.excinfo else None, is_shared=host in self._shared
            )
            if (seed := _seed_of(item)) is not None:
                lines += report.describe_chaos(host, seed, str(item.nodeid))
            if item.config.getoption("kafka_keep"):
                lines += report.keep_data(host)
            if lines:
                outcome.sections.append((f"kbroker at {host.address}", "\n".join(lines)))
        return outcome

    def _check(self, earlier_rules: set[FaultRule], has_passed: bool) -> None:
        """The faults that a test set end with it, even on a broker that goes on."""
        __tracebackhide__ = True
        own_rules = {host: [rule for rule in host.rules if rule not in earlier_rules] for host in self._hosts}
        for host, rules in own_rules.items():
            for rule in rules:
                host.remove_rule(rule)
        for host, rules in own_rules.items():
            host.check(rules if has_passed else [])

    def _begin_chaos(self, host: Host) -> None:
        if self._seed is None:
            return
        host.outages = Outages(self._seed, host.diary.fired.append)
        for rule in chaos_rules(self._seed):
            host.add_rule(rule)
            self._chaos.append((host, rule))

    def _end_chaos(self) -> None:
        for host, rule in self._chaos:
            host.outages = None
            host.remove_rule(rule)
        self._seed, self._chaos = None, []

    def _release(self, host: Host) -> None:
        __tracebackhide__ = True
        self._hosts.remove(host)
        self._shared.discard(host)
        host.keeps_folder = False
        host.close()
        self._released_hint = self._released_hint or host.diary.version_hint
        host.check([] if self._has_failed else host.rules)


def _seed_of(item: pytest.Item) -> int | None:
    seed: int | None = item.callspec.params.get(_SEED_FIXTURE) if hasattr(item, "callspec") else None
    return seed


def _check_chaos_was_possible(item: pytest.Item, hosts: list[Host]) -> None:
    """A test that passed without any trouble must not seem to have withstood it."""
    if item.get_closest_marker("kafka_chaos") and not (hosts and _seed_of(item) is not None):
        pytest.fail("kafka_chaos needs a test function with a broker from kafka_broker or kafka_broker_factory", False)
