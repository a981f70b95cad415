"""A run of the harness: hosts, senders and books. The seed fixes the mail and the order of the faults."""

import contextlib
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nbmilter.config.storage import Retention
from nbmilter.engine import Engine, Lesson
from nbmilter.store.quarantine import Quarantine, Search
from nbmilter.store.sql.sqlite import PrivateSQLite
from tests.faults import faults
from tests.faults.books import Audit, Books
from tests.faults.host import Host
from tests.faults.sender import send
from tests.faults.wrong_clock import WrongClock
from tests.rig.mail import lessons
from tests.rig.server import PATIENCE, wait_for
from tests.rig.small_disk import SmallDisk

SENDERS = 16
OUTAGE_SECONDS = 0.3
_DISK_MEGABYTES = 4000  # of which only what is used takes memory


class Trial(contextlib.ExitStack):
    """One host on SQLite; or, given a running `postgresql`, two that share a database there."""

    def __init__(self, seed, postgresql=None):
        super().__init__()
        self.chance, self.books, self.postgresql = random.Random(seed), Books(seed), postgresql
        self.struck = Counter()
        self.mild = faults.MILD | (faults.POSTGRESQL_MILD if postgresql else faults.SQLITE_MILD)
        self.deadly = faults.DEADLY | (faults.POSTGRESQL_DEADLY if postgresql else faults.SQLITE_DEADLY)
        self._sending, self._held = [], set()

    def __enter__(self):
        with contextlib.ExitStack() as started:
            folder = Path(started.enter_context(tempfile.TemporaryDirectory()))
            self.disk = started.enter_context(SmallDisk(_DISK_MEGABYTES))
            self.backup = folder / "backup"
            shared = {"database": self.postgresql.new_database()} if self.postgresql else {}
            self.hosts = [
                started.enter_context(
                    Host(self.books, self.disk.path / name, WrongClock(folder / name), **shared)
                )
                for name in (("mx1", "mx2") if self.postgresql else ("mx",))
            ]
            self._teach()
            self.hosts[0].daemon.run("backup", self.backup)
            for host in self.hosts:
                host.daemon.start()
            self._senders = ThreadPoolExecutor(SENDERS)
            started.callback(self._senders.shutdown, wait=False, cancel_futures=True)
            self.push(started.pop_all())
        return self

    def _engine(self):
        return Engine.open(config=self.hosts[0].daemon.config)

    def _teach(self):
        with self._engine() as engine:
            engine.learn_all(Lesson(message, spam) for message, spam in lessons())

    def offer(self, count, vanish=None):
        """Hand more mail to the senders."""
        for _ in range(count):
            letter = self.books.next_letter()
            self._sending.append(self._senders.submit(send, letter, self.hosts, self.books, vanish))

    def flow(self):
        """Let mail run into a fault that lasts."""
        self.offer(20)
        time.sleep(OUTAGE_SECONDS)

    def await_senders(self, left=0):
        def few_enough():
            # A sender's own error is raised here.
            self._sending = [one for one in self._sending if not one.done() or one.result()]
            return len(self._sending) <= left

        wait_for(few_enough, "the senders", 4 * PATIENCE)
        for host in self.hosts:
            host.collect_maildir()

    def strike(self, name):
        """Stage one fault with mail in flight."""
        self.offer(SENDERS)
        time.sleep(self.chance.uniform(0, 0.02))
        (self.mild | self.deadly)[name](self, self.chance.choice(self.hosts))
        self.struck[name] += 1

    def read_held(self, host):
        with Engine.open(config=host.daemon.config) as engine:
            engine.store.quarantine.collect(wait=True)
            self._read_held(engine.store.quarantine)

    def read_saved(self, host):
        for path in host.daemon.data_dir.glob("before-restore-*"):
            with contextlib.closing(PrivateSQLite(path)) as saved:
                self._read_held(Quarantine(saved, Retention()))
            path.unlink()

    def _read_held(self, quarantine):
        for copy in quarantine.search(Search()):
            if copy.id not in self._held:
                self._held.add(copy.id)
                self.books.found(quarantine.read(copy.id).raw, [copy.recipient], held=True)

    def audit(self) -> Audit:
        self.await_senders()
        for host in self.hosts:
            host.close_books()
        for host in self.hosts:
            host.daemon.kill()  # only what a new start finds counts
            self.read_held(host)
        return self.books.audit()
