"""The faults. Each takes the `Trial` and a host, strikes while mail flows, and mends what it broke."""

import contextlib
import fcntl
import functools
import resource
import sqlite3
import threading
import time

import psutil

from tests.faults.books import STAGED
from tests.faults.sender import VANISHINGS
from tests.rig.scripted import HANG_UP
from tests.rig.server import PATIENCE
from tests.rig.site import DOMAIN

_STEPS = ("connect", "EHLO", "MAIL", "RCPT", "DATA", "message", "second copy")
_MISBEHAVIOURS = {"4xx": f"451 4.3.0 Later {STAGED}", "5xx": f"554 5.3.0 No {STAGED}", "hangs up": HANG_UP}
_LONG_LOCK = 6  # seconds; longer than a message waits to be held
_TOO_SLOW = 2.2  # seconds; the hosts wait 2 for a next hop


def kill_daemon(trial, host):
    host.daemon.kill()
    host.daemon.start()


def kill_worker(trial, host):
    victims = host.daemon.wait_for(host.children, "a child")
    with contextlib.suppress(psutil.NoSuchProcess):
        trial.chance.choice(victims).kill()


def restart_daemon(trial, host):
    host.daemon.restart()


def reload_daemon(trial, host):
    host.daemon.reload()


def next_hop_down(trial, host):
    for hop in host.hops:
        hop.stop()
    trial.flow()
    for hop in host.hops:
        hop.start()


def next_hop(step, misbehaviour, trial, host):
    """Strike once, when one of the next hops comes to that step."""
    unspent, over = threading.Lock(), threading.Event()
    thread = threading.local()  # a thread serves one connection

    def script(now, detail):
        if now == "message" and step == "second copy":
            previous, thread.last = getattr(thread, "last", None), detail.message.partition(b"X-Number")[2]
            concerned = previous == thread.last
        else:
            concerned = now == step and (now != "RCPT" or DOMAIN in detail)
        if not concerned or not unspent.acquire(blocking=False):
            return None
        over.set()
        if misbehaviour == "is slow":
            time.sleep(_TOO_SLOW)
        return _MISBEHAVIOURS.get(misbehaviour)

    for hop in host.hops:
        hop.script = script
    give_up = time.monotonic() + PATIENCE
    while not over.is_set():
        assert time.monotonic() < give_up, f"no mail came to {step}:\n{host.daemon.log[-3000:]}"
        trial.offer(10)
        over.wait(0.02)


def client_vanishes(moment, trial, host):
    trial.offer(10, vanish=moment)


def disk_full(trial, host):
    """No file can be written, as on a full disk. This needs neither root nor a filesystem to fill."""

    def allow(size):
        for child in host.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                child.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    allow(0)
    trial.flow()
    allow(resource.RLIM_INFINITY)


def database_locked(trial, host):
    with contextlib.closing(
        sqlite3.connect(host.daemon.data_dir / "nbmilter.db", timeout=PATIENCE)
    ) as database:
        database.execute("BEGIN IMMEDIATE")
        trial.flow()
        if trial.struck["database locked"] % 3 == 1:
            time.sleep(_LONG_LOCK)


def database_damaged(trial, host):
    """The start of the file reads as rubbish for a while, and a process has to start meanwhile."""
    folder = host.daemon.data_dir
    with (folder / "nbmilter.lock").open("rb") as lock, (folder / "nbmilter.db").open("r+b", 0) as file:
        fcntl.flock(lock, fcntl.LOCK_EX)  # keeps writers out, so that the damage can be undone
        sound = file.read(256 * 1024)
        file.seek(0)
        file.write(b"\xde\xad" * (len(sound) // 2))
        kill_worker(trial, host)
        trial.flow()
        file.seek(0)
        file.write(sound)


def restart_postgresql(trial, host):
    trial.postgresql.stop()
    trial.flow()
    trial.postgresql.start()


def kill_host(trial, host):
    host.daemon.kill()
    next_hop_down(trial, host)
    host.daemon.start()


# These replace processes, which would hide a leak.
DEADLY = {
    "SIGKILL of the daemon": kill_daemon,
    "SIGKILL of a worker": kill_worker,
    "SIGTERM and a new start": restart_daemon,
    "SIGHUP": reload_daemon,
}
MILD = {
    "next hop down": next_hop_down,
    "disk full": disk_full,
    **{
        f"next hop {misbehaviour} at {step}": functools.partial(next_hop, step, misbehaviour)
        for step in _STEPS
        for misbehaviour in (*_MISBEHAVIOURS, "is slow")
    },
    "next hop hangs up after keeping": functools.partial(next_hop, "kept", "hangs up"),
    **{f"client vanishes {moment}": functools.partial(client_vanishes, moment) for moment in VANISHINGS},
}
SQLITE_MILD = {"database locked": database_locked}
SQLITE_DEADLY = {"database damaged": database_damaged}
POSTGRESQL_MILD = {"PostgreSQL restarts": restart_postgresql}
POSTGRESQL_DEADLY = {"host killed": kill_host}
