"""A filter worker: one event loop that serves every listener from its own copy of the model."""

import asyncio
import gc
from collections.abc import Sequence

import uvloop

from nbmilter.config import Settings
from nbmilter.daemon.child import Pulse, stop_event
from nbmilter.engine import Engine
from nbmilter.gate import Gate
from nbmilter.mta.listeners import Bound, serve


def run_worker(settings: Settings, bound: Sequence[Bound], pulse: Pulse) -> None:
    with Engine(settings) as engine:
        uvloop.run(_work(engine, bound, pulse))


async def _work(engine: Engine, bound: Sequence[Bound], pulse: Pulse) -> None:
    gate = Gate(engine)
    stop, drained = stop_event(), asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        # The gate outlasts the listeners, so that it records the last messages too.
        tasks.create_task(gate.run(drained))
        gc.freeze()
        pulse.start()
        await serve(bound, gate, stop)
        drained.set()
