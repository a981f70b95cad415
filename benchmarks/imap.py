"""Times a first sync of real mail, and a pass over unchanged accounts, against a private Dovecot with TLS.

Run `python -m benchmarks.imap`. CPU time is this process's; wall time includes Dovecot's work.
"""

import argparse
import os
import resource
import tempfile
import time
from contextlib import contextmanager, suppress

import psutil

from nbmilter.config import Settings
from nbmilter.config.imap import ImapSettings
from nbmilter.engine import Engine
from nbmilter.imap.sweep import Sweep
from nbmilter.message.headers import without_preamble
from tests.rig.corpora import labelled
from tests.rig.dovecot import MASTER, MASTER_PASSWORD, Dovecot

FILLED_ACCOUNTS = 4


@contextmanager
def timed():
    """Give a list that ends up holding wall and CPU seconds."""
    seconds, wall, cpu = [], time.perf_counter(), time.process_time()
    yield seconds
    seconds += [time.perf_counter() - wall, time.process_time() - cpu]


def server_seconds(dovecot):
    """The CPU time of all Dovecot's processes so far, those that have ended too."""
    master, seconds = psutil.Process(dovecot.process.pid), 0.0
    for process in master.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds + sum(master.cpu_times()[:4])


def fill(dovecot, users):
    mail = labelled("spamassassin", "shuffled")
    for nth, user in enumerate(users):
        with dovecot.login(user) as client:
            for folder, spam in (("Junk", True), ("Archive", False)):
                share = [path for path, is_spam in mail[nth :: len(users)] if is_spam == spam]
                client.multiappend(folder, [without_preamble(path.read_bytes()) for path in share])


def sync(dovecot, data_dir, users):
    imap = ImapSettings(
        port=dovecot.imaps_port,
        authority=str(dovecot.certificates.authority),
        master=MASTER,
        password_env="BENCHMARK_PASSWORD",
        users=tuple(users),
    )
    with Engine(Settings(data_dir=data_dir, imap=imap)) as engine, timed() as seconds:
        tally = Sweep(engine, engine.store).run()
    assert not tally.problems and tally.synced == len(users), tally.problems
    return tally, *seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=200)
    users = [f"user{number}@example.test" for number in range(parser.parse_args().accounts)]
    os.environ["BENCHMARK_PASSWORD"] = MASTER_PASSWORD
    with Dovecot(users=users) as dovecot, tempfile.TemporaryDirectory() as data_dir:
        fill(dovecot, users[:FILLED_ACCOUNTS])
        tally, wall, cpu = sync(dovecot, data_dir, users[:FILLED_ACCOUNTS])
        count = tally.lessons.total()
        print(f"First sync: {count:,} lessons, {count / wall:,.0f} a second, {count / cpu:,.0f} a CPU-second")
        print(tally.trial_result(Settings().threshold))
        sync(dovecot, data_dir, users)
        for _ in range(2):
            before = server_seconds(dovecot)
            tally, wall, cpu = sync(dovecot, data_dir, users)
            assert not tally.lessons
            print(f"Pass over {len(users)} unchanged accounts: {wall:.2f} s, {cpu:.2f} s of CPU")
            print(f"  and {server_seconds(dovecot) - before:.2f} s of Dovecot's")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"Peak memory {peak:.0f} MB; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
