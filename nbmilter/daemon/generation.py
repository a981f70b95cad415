"""One reading of the settings, with the sockets and the child processes that serve it."""

import functools
import gc
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from nbmilter.config import Settings
from nbmilter.daemon.background import run_background
from nbmilter.daemon.child import Child, Heartbeat
from nbmilter.daemon.opening import witness_of
from nbmilter.daemon.worker import run_worker
from nbmilter.errors import SettingsError
from nbmilter.mta.listeners import Bound, bind
from nbmilter.store import Store
from nbmilter.system.parallel import cores
from nbmilter.web import service as web

# Each worker holds a copy of the model, and four of them outrun any one mail server.
MOST_AUTOMATIC_WORKERS = 4
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 8.0


@dataclass(eq=False)
class WorkerSlot:
    """A place that one child at a time fills."""

    name: str
    main: Callable[[Heartbeat], None]
    child: Child | None = None
    due: float = 0.0  # when to start the next child
    pause: float = 0.0
    last_start_failed: bool = False

    @property
    def ready(self) -> bool:
        return self.child is not None and self.child.ready

    @property
    def failing(self) -> bool:
        return self.last_start_failed and not self.ready

    def vacate(self, now: float) -> None:
        """Replace a child that had settled at once, and one that keeps failing ever more slowly."""
        if self.child and self.child.ready and now - self.child.started > LAST_RETRY_SECONDS:
            self.pause = 0.0
        self.last_start_failed = not self.ready
        self.child, self.due = None, now + self.pause
        self.pause = min(max(2 * self.pause, FIRST_RETRY_SECONDS), LAST_RETRY_SECONDS)


class Generation:
    def __init__(self, settings: Settings, previous: "Generation | None" = None) -> None:
        if not (settings.listen or settings.imap or settings.web):
            raise SettingsError(
                "there is nothing to serve. Give --milter, --spamd, or --listen with --relay or --maildir, "
                "or write settings with `nbmilter init`"
            )
        self._place = settings.data_dir, settings.database
        # This migrates, which two processes must not do at once.
        with closing(Store.open(settings, create=not previous or previous._place != self._place)) as store:
            witness_of(settings).begin(store.last_active, time.time())  # before any record is stamped
        del store  # or every child would inherit its mark on the file
        if settings.web and not previous:
            # The background process would only log that the port is in use. At the start, say so and stop.
            web.bind(settings.web).close()
        self.bound: list[Bound] = bind(settings, previous.bound if previous else ())
        count = settings.workers or min(cores(), MOST_AUTOMATIC_WORKERS)
        work = functools.partial(run_worker, settings, self.bound)
        self.workers = [
            WorkerSlot(f"worker{number + 1}", work) for number in range(count if self.bound else 0)
        ]
        self.background = WorkerSlot("background", functools.partial(run_background, settings))
        # The children's collectors then never write to what was imported, so its pages stay shared.
        gc.collect()
        gc.freeze()

    @property
    def slots(self) -> list[WorkerSlot]:
        return [*self.workers, self.background]

    def __str__(self) -> str:
        ways_in = ", ".join(f"{each.listener.placement} on {each.listener.address}" for each in self.bound)
        return f"{ways_in}; workers: {len(self.workers)}" if self.bound else "no listeners"
