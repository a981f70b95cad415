"""The process for all that can wait: IMAP sync, the web interface, digests, upkeep and the spool.

It runs at a lower priority than the workers and shares no lock with scoring, so it never delays mail.
A job that fails is logged and tried again; the others go on.
"""

import asyncio
import functools
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable

import uvloop

from nbmilter.config import Settings
from nbmilter.daemon.child import Heartbeat, stop_event, stops_within
from nbmilter.daemon.keeper import Keeper
from nbmilter.daemon.opening import open_site, witness_of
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
    engine, store = open_site(settings)
    with engine:
        uvloop.run(_work(settings, engine, store, heartbeat))


async def _work(settings: Settings, engine: Engine, store: Store, heartbeat: Heartbeat) -> None:
    stop, stop_threads = stop_event(), threading.Event()
    witness = witness_of(settings)
    witness.begin(store.last_active, engine.clock())
    witness.observe(engine.clock())

    def spare_memory() -> None:
        if not (settings.imap or settings.web):  # nothing else here uses the model
            engine.unload()

    async def follow_ledger() -> None:
        while not await stops_within(stop, REFRESH_SECONDS):
            await asyncio.to_thread(engine.refresh)

    async def upkeep() -> None:
        spare_memory()
        while not await stops_within(stop, UPKEEP_SECONDS):
            now = witness.observe(engine.clock())
            await asyncio.to_thread(witness.save)
            await asyncio.to_thread(engine.upkeep, now)
            spare_memory()

    async def send_digests() -> None:
        digests = Digests(engine, store)
        while not stop.is_set():
            await asyncio.to_thread(digests.send_due, stop.is_set)
            await stops_within(stop, DIGEST_SECONDS)

    jobs: dict[str, Job] = {
        "upkeep": upkeep,
        "looking after held mail": functools.partial(Keeper(settings, store, engine.clock).run, stop),
    }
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
    witness.observe(engine.clock())
    witness.save()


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
        if await stops_within(stop, pause):
            return
        pause = min(pause * 2, LAST_RETRY_SECONDS)
