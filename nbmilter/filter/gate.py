"""What a worker offers to every protocol: judge a message, hold it, record what was done, take a lesson."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from nbmilter.engine import Engine
from nbmilter.errors import NbmilterError
from nbmilter.filter.holding import Holder
from nbmilter.filter.judging import Judge
from nbmilter.filter.recording import Recorder
from nbmilter.filter.telling import Teller
from nbmilter.store import Store

log = logging.getLogger(__name__)

_FOLLOWING = "following"
_FOLLOW_SECONDS = 0.25


class Gate:
    def __init__(self, engine: Engine, store: Store) -> None:
        self.engine = engine
        self.settings = engine.settings
        self.secret: Callable[[], bytes] = lambda: store.secret  # a restore may change it
        self._trouble: dict[str, str] = {}  # by job, why it is failing
        self._recorder = Recorder(store.verdicts, engine.clock)
        self.judge = Judge(engine, database_is_away=lambda: _FOLLOWING in self._trouble).judge
        self.hold = Holder(engine, store.quarantine).hold
        self.record = self._recorder.record
        self.tell = Teller(engine).tell

    async def run(self, stop: asyncio.Event) -> None:
        """Follow the ledger and write the log until told to stop. Neither job waits for the other."""
        await asyncio.gather(
            self._repeat(_FOLLOWING, self.engine.refresh, stop),
            self._repeat("logging", self._recorder.write, stop),
        )

    async def _repeat(self, job: str, work: Callable[[], None], stop: asyncio.Event) -> None:
        last_round = False
        while not last_round:
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _FOLLOW_SECONDS)
            last_round = stop.is_set()
            try:
                await asyncio.to_thread(work)
            except NbmilterError as error:
                if self._trouble.get(job) != str(error):
                    log.warning("%s Filtering goes on with the model in memory.", error)
                self._trouble[job] = str(error)
            else:
                if self._trouble.pop(job, None):
                    log.info("The database is back for %s.", job)
