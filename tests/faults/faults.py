"""The faults. Each takes the `Trial` and a host, strikes while mail flows, and mends what it broke."""

import contextlib
import fcntl
import functools
import resource
import shutil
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
_LONG_LOCK = 6  # seconds; longer than a message can wait to be held
_UPKEEP = 1.2  # seconds in which upkeep comes round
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


def files_unwritable(trial, host):
    """No file can be written, not even the Maildir or the log."""

    def allow(size):
        for child in host.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                child.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    allow(0)
    trial.flow()
    allow(resource.RLIM_INFINITY)


def disk_full(trial, host):
    with trial.disk.full():
        trial.flow()


def clock_jumps(days, trial, host, restart=False):
    host.clock.set(days)
    if restart:
        host.daemon.restart()
    trial.flow()
    time.sleep(_UPKEEP)
    host.clock.set(0)


def restore(trial, host):
    """Mail that was held since the backup is then in the file that the restore saved."""
    trial.offer(100)
    host.daemon.run("restore", trial.backup, "--force")
    trial.read_saved(host)
    host.daemon.run("backup", trial.backup, "--force")


def await_keeper(daemon):
    """The background process can save a lost database's held mail only once it has started."""

    def logs_open():
        paths = []
        with contextlib.suppress(psutil.NoSuchProcess):
            children = psutil.Process(daemon.process.pid).children()
            paths = [
                file.path for one in children if one.name() == "nbm-background" for file in one.open_files()
            ]
        return paths.count(f"{daemon.data_dir}/nbmilter.db-wal")

    daemon.wait_for(lambda: logs_open() > 1, "the background process")


@contextlib.contextmanager
def _losing(host):
    await_keeper(host.daemon)
    before = host.children()
    yield host.daemon.data_dir / "nbmilter.db"
    host.daemon.wait_for(lambda: not set(before) & set(host.children()), "the processes to be replaced")


def database_deleted(trial, host):
    with _losing(host) as file:
        for path in file.parent.glob(trial.chance.choice(("nbmilter.db", "nbmilter.db*"))):
            path.unlink()
        trial.flow()
        host.daemon.run("restore", trial.backup)


def database_replaced(trial, host):
    with _losing(host) as file:
        shutil.copy(trial.backup, file.with_name("new")).replace(file)
        trial.flow()


def database_overwritten(trial, host):
    """This destroys what was held, so the audit reads that first, at a moment when no mail moves."""
    trial.await_senders()
    host.drain()
    trial.read_held(host)
    with _losing(host) as file:
        shutil.copyfile(trial.backup, file)
        trial.flow()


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
    "start with the clock ahead": functools.partial(clock_jumps, 400, restart=True),
    "start with the clock back": functools.partial(clock_jumps, -400, restart=True),
}
MILD = {
    "next hop down": next_hop_down,
    "no file can be written": files_unwritable,
    "clock jumps ahead": functools.partial(clock_jumps, 400),
    "clock jumps back": functools.partial(clock_jumps, -400),
    **{
        f"next hop {misbehaviour} at {step}": functools.partial(next_hop, step, misbehaviour)
        for step in _STEPS
        for misbehaviour in (*_MISBEHAVIOURS, "is slow")
    },
    "next hop hangs up after keeping": functools.partial(next_hop, "kept", "hangs up"),
    **{f"client vanishes {moment}": functools.partial(client_vanishes, moment) for moment in VANISHINGS},
}
SQLITE_MILD = {"database locked": database_locked, "disk full": disk_full, "restore": restore}
SQLITE_DEADLY = {
    "database damaged": database_damaged,
    "database deleted": database_deleted,
    "database replaced": database_replaced,
    "database overwritten": database_overwritten,
}
POSTGRESQL_MILD = {"PostgreSQL restarts": restart_postgresql, "restore": restore}
POSTGRESQL_DEADLY = {"host killed": kill_host}
