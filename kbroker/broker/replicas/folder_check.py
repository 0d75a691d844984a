"""Looks twice a second at whether the broker's files are still there, and announces the loss of a data folder."""

import asyncio

from kbroker.broker.runtime.housekeeping import Housekeeping
from kbroker.events import DataFolderLost, EventBus
from kbroker_storage.folders.folder_watch import FolderWatch

_INTERVAL_MS = 500
_LOOKS_PER_TURN = 200


class FolderCheck:
    def __init__(self, watch: FolderWatch, housekeeping: Housekeeping, events: EventBus) -> None:
        self._watch = watch
        self._events = events
        self._is_announced = False
        housekeeping.every(_INTERVAL_MS, self._look_round)

    def find_loss(self) -> str | None:
        """Looks at the data folders now. Returns why the broker cannot go on, if so."""
        loss = self._watch.find_loss()
        if loss and not self._is_announced:
            self._is_announced = True
            self._events.publish(DataFolderLost(loss))
        return loss

    async def _look_round(self) -> None:
        if self.find_loss():
            return
        for count, _ in enumerate(self._watch.round(), 1):
            if count % _LOOKS_PER_TURN == 0:
                await asyncio.sleep(0)
