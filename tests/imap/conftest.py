"""A real Dovecot with a fresh mailbox for each test, and an engine whose clock the test can move."""

import itertools
import time
from datetime import UTC, datetime

import msgspec
import pytest

from nbmilter.config import Settings
from nbmilter.engine import Engine
from nbmilter.imap.sweep import Sweep
from nbmilter.store.selection import Selection
from tests.rig.dovecot import MASTER, MASTER_PASSWORD, Dovecot

DAY = 86400
USERS = [f"user{number}@example.test" for number in range(160)]
# Folders of other people, as Dovecot shows them.
PUBLIC = """
namespace public {
  type = public
  prefix = Public.
  %s
  subscriptions = no
}
"""
PLACES = {"2.3": "location = maildir:~/Public", "2.4": "mail_driver = maildir\n  mail_path = ~/Public"}


@pytest.fixture(scope="package")
def server():
    public = {version: PUBLIC % place for version, place in PLACES.items()}
    with Dovecot(public, users=USERS) as dovecot:
        dovecot.unused = iter(USERS)
        yield dovecot
        dovecot.kill()  # stopping in good order takes seconds


class SyncedSite:
    """One user at their mail client, and the filter that learns from them."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.user = next(server.unused)
        self.client = server.login(self.user)
        self.days_later = 0
        self._deliveries = itertools.count()
        (folder / "password").write_text(f"{MASTER_PASSWORD}\n")
        self.imap = {
            "host": "localhost",
            "port": server.imaps_port,
            "authority": str(server.certificates.authority),
            "master": MASTER,
            "password_file": str(folder / "password"),
            "users": [self.user],
        }
        self.others = {"data_dir": str(folder / "data")}
        self._engine = None

    def configure(self, others=(), **imap):
        self.imap = {name: value for name, value in (self.imap | imap).items() if value is not None}
        self.others |= others
        self._engine = None

    @property
    def settings(self):
        return msgspec.convert(self.others | {"imap": self.imap}, Settings)

    @property
    def engine(self):
        self._engine = self._engine or Engine(
            self.settings, clock=lambda: time.time() + self.days_later * DAY
        )
        return self._engine

    def sync(self, *, problems=0, **options):
        tally = Sweep(self.engine, self.engine.store, **options).run()
        assert len(tally.problems) == problems, tally.problems
        return tally

    def put(self, folder, raw, *flags, days_ago=0, tagged=None):
        """Deliver a message. `tagged` is our verdict, or None for mail that never passed the filter."""
        top = f"Received: from mx.example.test by imap.example.test with LMTP id {next(self._deliveries)}\r\n"
        if tagged is not None:
            top += "X-Spam-Flag: YES\r\n" * tagged + "X-Nbmilter: client=192.0.2.1\r\n"
        received = datetime.fromtimestamp(time.time() - days_ago * DAY, UTC)
        self.client.append(folder, top.encode() + raw, flags, received)

    def everything_in(self, folder):
        self.client.select_folder(folder)
        return self.client.search()

    def move(self, source, target):
        self.client.move(self.everything_in(source), target)
        self.client.unselect_folder()

    def flag(self, folder, *flags):
        self.client.add_flags(self.everything_in(folder), flags)
        self.client.unselect_folder()

    def lessons(self):
        """The live lessons, oldest first, as "spam moved" and the like."""
        rows = sorted(self.engine.store.ledger.select(Selection(user=self.user)))
        return [f"{'spam' if row.spam else 'ham'} {row.source}" for row in rows]

    def status(self):
        return self.engine.store.sync.status(self.user)[0]


@pytest.fixture
def site(server, tmp_path):
    site = SyncedSite(server, tmp_path)
    yield site
    site.client.shutdown()


@pytest.fixture
def synced(site):
    """A site whose first sync found nothing, so that all that follows is a change."""
    site.sync()
    return site


@pytest.fixture
def people(server, tmp_path):
    """Five users of one site."""
    people = [SyncedSite(server, tmp_path) for _ in range(5)]
    yield people
    for each in people:
        each.client.shutdown()
