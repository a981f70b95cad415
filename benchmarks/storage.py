"""Looks after a large site while it takes mail: `python -m benchmarks.storage`. It exits with 1 on a miss."""

import contextlib
import itertools
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from nbmilter.config.storage import Retention
from nbmilter.engine import Engine, Lesson
from nbmilter.engine.engine import GTUBE
from nbmilter.store.quarantine import Quarantine, Search
from nbmilter.store.sql.sqlite import PrivateSQLite
from nbmilter.system.parallel import cores
from tests.rig import erasure
from tests.rig.command import run
from tests.rig.daemon import NBMILTER
from tests.rig.mail import ham, spam
from tests.rig.postgresql import PostgreSQLServer
from tests.rig.proxied import Proxied
from tests.rig.records import logged
from tests.rig.site import ANN, BOB

_SENDERS = 4
_PAUSE = 0.1  # after each message of a sender
_LONGEST_WAIT = 1.0
_CARELESS = "user0@example.test"


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--lessons", default=300_000, show_default=True)
@click.option("--verdicts", default=2_000_000, show_default=True)
@click.option("--postgresql", is_flag=True)
@click.option("--keep", type=Path, help="Build the site in this folder, or use the one that is there.")
def holding(lessons, verdicts, postgresql, keep):
    """Send spam and ham during `forget`, `rebuild`, `restore` and `erase`."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (built := keep or folder / "built").exists():
            _build(built, lessons, verdicts)
        run(built, "backup", folder / "backup")
        shared = {"database": stack.enter_context(PostgreSQLServer()).new_database()} if postgresql else {}
        daemon = stack.enter_context(
            contextlib.closing(Proxied(folder / "data", ["relay"], workers=2, **shared))
        )
        command = [NBMILTER, "--config", daemon.config]
        subprocess.run([*command, "restore", folder / "backup"], check=True, capture_output=True)
        daemon.start()
        print("command   seconds  messages   spam   held  longest wait")
        jobs = (
            ["forget", "--user", _CARELESS],
            ["rebuild"],
            ["restore", folder / "backup", "--force"],
            ["erase", "--user", _CARELESS, "--yes"],
        )
        numbers = itertools.count(10**7)
        met = [_during(daemon, job[0], [*command, *job], numbers) for job in jobs]
    sys.exit(not all(met))


def _build(folder, lessons, verdicts):
    """Random words, and a user who mislabels half of the time, make lessons that the ledger has to keep."""
    chance = random.Random(1)

    def lesson(number):
        is_spam, user = bool(number % 2), f"user{number // 2 % 30}@example.test"
        words = " ".join(f"w{chance.getrandbits(16):x}" for _ in range(20))
        raw = (spam if is_spam else ham)(number, body=words)
        return Lesson(raw, is_spam != (user == _CARELESS and chance.random() < 0.5), user)

    with Engine.open(folder) as engine:
        engine.learn_all(map(lesson, range(lessons)), processes=cores())
        engine.checkpoint()
        for start in range(0, verdicts, 10_000):
            engine.store.verdicts.add([logged(n) for n in range(start, min(start + 10_000, verdicts))])


def _during(daemon, name, command, numbers):
    over, waits, sent = threading.Event(), [], set()

    def send():
        while not over.wait(_PAUSE):
            number = next(numbers)
            subject = f"number {number}"
            # The test string makes it spam whatever the model is in the middle of.
            message, to = (
                (ham(number), ANN)
                if number % 4 == 0
                else (spam(number, subject=subject, body=f"{GTUBE.decode()}\n"), BOB)
            )
            started = time.monotonic()
            assert daemon.send("relay", message, to) == [250]
            waits.append(time.monotonic() - started)
            if to == BOB:
                sent.add(subject)

    with ThreadPoolExecutor(_SENDERS) as pool:
        senders, started = [pool.submit(send) for _ in range(_SENDERS)], time.monotonic()
        try:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds = time.monotonic() - started
            time.sleep(3)  # the workers load the new model
        finally:
            over.set()
    for sender in senders:
        sender.result()
    with Engine.open(config=daemon.config) as engine:
        daemon.wait_for(lambda: not engine.store.spool.names(), "the spool to empty")
        held = {copy.subject for copy in engine.store.quarantine.search(Search())}
    for path in daemon.data_dir.glob("before-restore-*"):  # has what was held just before the restore
        with contextlib.closing(PrivateSQLite(path)) as saved:
            held |= {copy.subject for copy in Quarantine(saved, Retention()).search(Search())}
    print(
        f"{name:8} {seconds:8.1f} {len(waits):9,} {len(sent):6,} {len(sent & held):6,} {max(waits):11.2f} s",
        flush=True,
    )
    return sent <= held and max(waits) <= _LONGEST_WAIT


@main.command()
@click.option("--trials", default=100, show_default=True)
def erasing(trials):
    """Erase one user after another, and search the bytes of every file for each."""
    clean = Counter()
    with tempfile.TemporaryDirectory() as name:
        site, backup = Path(name, "data"), Path(name, "backup")
        traces = erasure.fill(site, users=trials, each=30)
        with Proxied(site, ["relay"]) as daemon:
            for user, theirs in traces.items():
                if user == trials // 2:
                    run(site, "backup", backup)
                    run(site, "restore", backup, "--force")
                assert erasure.files_with(site, theirs)
                daemon.send("relay", spam(user), BOB)
                run(site, "erase", "--user", erasure.address(user), "--yes")
                clean[not erasure.files_with(site, theirs)] += 1
    print(f"No trace in {clean[True]} trials of {trials}: the daemon ran, and half came after a restore.")
    sys.exit(bool(clean[False]))


if __name__ == "__main__":
    main()
