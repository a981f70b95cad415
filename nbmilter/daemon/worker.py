"""A filter worker: one event loop that serves every listener from its own copy of the model."""

import asyncio
import gc
import logging
from collections.abc import Callable, Sequence

import uvloop

from nbmilter.config import Settings
from nbmilter.daemon.child import Heartbeat, stop_event, stops_within
from nbmilter.daemon.opening import WATCH_SECONDS, has_successor, open_site
from nbmilter.filter.gate import Gate
from nbmilter.mta.listeners import Bound, serve

log = logging.getLogger(__name__)


def run_worker(settings: Settings, bound: Sequence[Bound], heartbeat: Heartbeat) -> None:
    engine, store = open_site(settings)
    with engine:
        uvloop.run(_work(Gate(engine, store), bound, heartbeat, lambda: has_successor(store, settings)))


async def _work(
    gate: Gate, bound: Sequence[Bound], heartbeat: Heartbeat, outdated: Callable[[], bool]
) -> None:
    stop, drained = stop_event(), asyncio.Event()

    async def watch() -> None:
        while not await stops_within(stop, WATCH_SECONDS):
            gate.engine.clock()  # so that it sees a jump begin and end
            if outdated():
                log.warning("The database was replaced, so this worker makes way for a new one.")
                stop.set()

    async with asyncio.TaskGroup() as tasks:
        # The gate outlasts the listeners, so that it records the last messages too.
        tasks.create_task(gate.run(drained))
        tasks.create_task(watch())
        gc.freeze()
        heartbeat.start()
        await serve(bound, gate, stop)
        drained.set()
