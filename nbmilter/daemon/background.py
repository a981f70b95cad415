"""The process for all that can wait: IMAP sync, the web interface, digests and upkeep.

It runs at a lower priority than the workers and shares no lock with scoring, so it never delays mail.
A job that fails is logged and tried again; the others go on.
"""

import asyncio
import contextlib
import functools
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable

import uvloop

from nbmilter.config import Settings
from nbmilter.daemon.child import Heartbeat, stop_event
from nbmilter.engine import Engine
from nbmilter.errors import NbmilterError
from nbmilter.quarantine.digests import Digests
from nbmilter.store import Store
from nbmilter.web import service as web

log = logging.getLogger(__name__)

NICENESS = 10
UPKEEP_SECONDS = 60.0
DIGEST_SECONDS = 60.0
REFRESH_SECONDS = 1.0
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1.0, 60.0

Job = Callable[[], Awaitable[None]]


def run_background(settings: Settings, heartbeat: Heartbeat) -> None:
    os.nice(NICENESS)
    store = Store.open(settings)
    with Engine(settings, store=store) as engine:
        uvloop.run(_work(settings, engine, store, heartbeat))


async def _work(settings: Settings, engine: Engine, store: Store, heartbeat: Heartbeat) -> None:
    stop, stop_threads = stop_event(), threading.Event()

    def spare_memory() -> None:
        if not (settings.imap or settings.web):  # nothing else here uses the model
            engine.unload()

    async def follow_ledger() -> None:
        while not await _stops_within(stop, REFRESH_SECONDS):
            await asyncio.to_thread(engine.refresh)

    async def upkeep() -> None:
        spare_memory()
        while not await _stops_within(stop, UPKEEP_SECONDS):
            await asyncio.to_thread(engine.upkeep)
            spare_memory()

    async def send_digests() -> None:
        digests = Digests(engine, store)
        while not stop.is_set():
            await asyncio.to_thread(digests.send_due, stop.is_set)
            await _stops_within(stop, DIGEST_SECONDS)

    jobs: dict[str, Job] = {"upkeep": upkeep}
    if settings.digest.send:
        jobs["sending digests"] = send_digests
    if settings.web:
        jobs["the web interface"] = functools.partial(web.serve, engine, store, settings.web, stop)
        jobs["following the ledger"] = follow_ledger  # the pages explain scores
    if settings.imap:
        from nbmilter.imap import service as imap  # here, so that the workers do not pay for imapclient

        jobs["IMAP sync"] = lambda: asyncio.to_thread(imap.run, engine, store, stop_threads)

    async with asyncio.TaskGroup() as tasks:
        for name, job in jobs.items():
            tasks.create_task(_keep_running(name, job, stop))
        heartbeat.start()
        await stop.wait()
        stop_threads.set()


async def _keep_running(name: str, job: Job, stop: asyncio.Event) -> None:
    pause = FIRST_RETRY_SECONDS
    while True:
        started = time.monotonic()
        try:
            await job()
            return
        except Exception as error:
            if time.monotonic() - started > LAST_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            unexpected = not isinstance(error, NbmilterError)
            log.error("%s failed, and starts again in %.0f s: %s", name, pause, error, exc_info=unexpected)
        if await _stops_within(stop, pause):
            return
        pause = min(pause * 2, LAST_RETRY_SECONDS)


async def _stops_within(stop: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), seconds)
    return stop.is_set()
