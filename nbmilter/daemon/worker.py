"""A filter worker: one event loop that serves every listener from its own copy of the model."""

import asyncio
import gc
from collections.abc import Sequence

import uvloop

from nbmilter.config import Settings
from nbmilter.daemon.child import Heartbeat, stop_event
from nbmilter.engine import Engine
from nbmilter.filter.gate import Gate
from nbmilter.mta.listeners import Bound, serve
from nbmilter.store import Store


def run_worker(settings: Settings, bound: Sequence[Bound], heartbeat: Heartbeat) -> None:
    store = Store.open(settings)
    with Engine(settings, store=store) as engine:
        uvloop.run(_work(Gate(engine, store), bound, heartbeat))


async def _work(gate: Gate, bound: Sequence[Bound], heartbeat: Heartbeat) -> None:
    stop, drained = stop_event(), asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        # The gate outlasts the listeners, so that it records the last messages too.
        tasks.create_task(gate.run(drained))
        gc.freeze()
        heartbeat.start()
        await serve(bound, gate, stop)
        drained.set()
