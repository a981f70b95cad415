"""IMAP learning inside the daemon: a pass every interval, until it is told to stop."""

import logging
import threading
import time

from nbmilter.engine import Engine
from nbmilter.errors import StoreError
from nbmilter.imap.sweep import Sweep
from nbmilter.imap.tally import SyncTally
from nbmilter.store import Store

log = logging.getLogger(__name__)

# First syncs in one pass. On a large new site the users who are done already keep being served.
_MOST_NEW = 50


def run(engine: Engine, store: Store, stop: threading.Event) -> None:
    assert engine.settings.imap
    interval = engine.settings.imap.interval
    logged: dict[str, float] = {}
    first_syncs = SyncTally()
    back_off = False  # after a start or reload the cause may have been mended, so every account is tried
    while not stop.is_set():
        started = time.monotonic()
        try:
            tally = Sweep(engine, store, stop).run(back_off=back_off, most_new=_MOST_NEW)
        except StoreError as error:
            tally = SyncTally(problems=[f"IMAP sync waits for the database. {error}"])
        back_off = True
        logged = _log_problems(tally.problems, logged)
        if tally.lessons:
            log.info("IMAP sync learnt %s", tally.taught())
        goes_on = bool(tally.waiting and tally.first_synced)
        if tally.first_synced:
            first_syncs.add(SyncTally(trial=tally.trial, first_synced=tally.first_synced))
            log.info("IMAP first sync: %d done, %d to go", first_syncs.first_synced, tally.waiting)
        if first_syncs.first_synced and not tally.waiting:
            log.info("%s", first_syncs.trial_result(engine.settings.threshold))
            first_syncs = SyncTally()
        if not goes_on:
            stop.wait(started + interval - time.monotonic())


def _log_problems(problems: list[str], logged: dict[str, float]) -> dict[str, float]:
    """Log each problem once an hour, and return when those of the last hour were logged."""
    now = time.monotonic()
    logged = {problem: at for problem, at in logged.items() if now - at < 3600}
    for problem in problems:
        if problem not in logged:
            log.warning("%s", problem)
            logged[problem] = now
    return logged
