"""What every HTTP handler works with."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from aiohttp import web

from kbroker.broker.broker import Broker
from kbroker.control.appends import AppendFeed
from kbroker.control.hints import Hints
from kbroker.faults import FaultRule
from kbroker.web.door import ConsoleOptions
from kbroker.web.history import History
from kbroker.web.traffic import Traffic
from kbroker.web.trends import Trends


class Console:
    def __init__(
        self, broker: Broker, history: History, hints: Hints, options: ConsoleOptions, bootstrap_servers: str
    ) -> None:
        self.broker = broker
        self.history = history
        self.hints = hints
        self.options = options
        self.bootstrap_servers = bootstrap_servers
        self.trends = Trends(broker)
        self.traffic = Traffic(broker)
        self.faults: dict[int, FaultRule] = {}
        self.fault_ids = count(1)
        self._feed: AppendFeed | None = None
        self._feed_users = 0

    @contextmanager
    def hearing_appends(self) -> Iterator[None]:
        """Producers pay for the feed, so it is open only while somebody waits."""
        feed = self._feed = self._feed or AppendFeed(self.broker)
        self._feed_users += 1
        try:
            yield
        finally:
            self._feed_users -= 1
            if not self._feed_users:
                feed.close()
                self._feed = None


CONSOLE = web.AppKey("console", Console)
