"""Sees that held mail ends up in the site's database: from the spool, and from a file that was displaced."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from nbmilter.config import Settings
from nbmilter.daemon.child import stops_within
from nbmilter.daemon.opening import WATCH_SECONDS, has_successor
from nbmilter.errors import StoreError
from nbmilter.store import Store

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, settings: Settings, store: Store, clock: Callable[[], float]) -> None:
        self._settings, self._store, self._clock = settings, store, clock
        # Only a connection that was open before can read a deleted file, and each thread has its own.
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(store.quarantine.size).result()
        self._salvaged = False
        self._trouble = ""

    async def run(self, stop: asyncio.Event) -> None:
        last_round = False
        while not last_round:
            last_round = await stops_within(stop, WATCH_SECONDS)
            self._clock()  # so that it sees a jump begin and end
            outdated = has_successor(self._store, self._settings)
            try:
                await asyncio.wrap_future(self._thread.submit(self._look))
                self._trouble = ""
            except StoreError as error:
                if self._trouble != str(error):
                    log.error("Held mail cannot be moved: %s", error)
                self._trouble = str(error)
            if outdated:
                stop.set()

    def _look(self) -> None:
        self._store.database.recover()
        if not self._store.database.displaced():
            self._salvaged = False
            self._store.quarantine.collect()
        elif not self._salvaged:
            saved = self._store.quarantine.salvage()
            self._salvaged = True
            log.error(
                "%s was deleted or replaced. Its %d held messages are saved, and go into the next one.",
                *(self._store.database.name, saved),
            )
