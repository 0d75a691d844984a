"""The hints in the log of a broker that the command runs."""

import logging
from collections.abc import Hashable

from kbroker.broker.cluster import Cluster
from kbroker.control.diagnosis.hint import Hint
from kbroker.control.diagnosis.hints import Hints, no_client_hint

logger = logging.getLogger(__name__)

_MAX_LOGGED = 1000
_CHECK_INTERVAL_MS = 5000
_CHECKS_BEFORE_LONELY = 12


class HintLog:
    """Logs each hint once, when it has held for two checks in a row, as a transaction under way does not."""

    def __init__(self, cluster: Cluster, address: str) -> None:
        self.hints = Hints(cluster)
        self._address = address
        self._check_count = 0
        self._previous: list[Hint] = []
        self._logged: set[Hashable] = set()
        cluster.housekeeping.every(_CHECK_INTERVAL_MS, self._check)

    async def _check(self) -> None:
        self._check_count += 1
        if self._check_count == _CHECKS_BEFORE_LONELY and not self.hints.has_had_clients:
            logger.info("hint: %s", no_client_hint(self._address))  # an idle broker is nothing to warn of
        previous, self._previous = self._previous, await self.hints.gather()
        for hint in self._previous:
            if hint in previous and hint.subject not in self._logged and len(self._logged) < _MAX_LOGGED:
                self._logged.add(hint.subject)
                logger.warning("hint: %s", hint.text)
