"""One pass over all accounts. An account that fails is noted and holds up no other."""

import logging
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing

from nbmilter.engine import Engine
from nbmilter.errors import NbmilterError, SettingsError, StoreError
from nbmilter.imap.client.accounts import Account, all_accounts
from nbmilter.imap.client.connection import session
from nbmilter.imap.client.mailbox import Mailbox, RefusedLoginError, ServerError
from nbmilter.imap.memory import Memory
from nbmilter.imap.tally import SyncTally
from nbmilter.imap.visit import AccountVisit
from nbmilter.store import Store
from nbmilter.store.sync import SyncStatus
from nbmilter.text import printable

log = logging.getLogger(__name__)

THREADS = 4  # most of a visit is waiting for the server
_OLDER_SHARE = 0.9  # of a first sync; the filter is tried on the rest
_LONGEST_BACK_OFF = 900.0
# In a row. Failed logins slow down every later one from our address, and may get it banned.
_MOST_MASTER_FAILURES = 3
# Hosts lease accounts in this many shares, so that a pass costs few writes however many users there are.
_SHARDS = 16
_SHORTEST_LEASE = 5.0
_LEASE_INTERVALS = 3


class _InterruptedError(Exception):
    """We are stopping, or another host has taken the account over."""


class Sweep:
    """Make one for each pass. `show(done, total)` follows its progress, from any thread."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        stop: threading.Event | None = None,
        *,
        dry_run: bool = False,
        show: Callable[[float, float], None] = lambda done, total: None,
        opener: Callable[[Account], AbstractContextManager[Mailbox]] = session,
        threads: int = THREADS,
    ) -> None:
        if not engine.settings.imap:
            raise SettingsError(
                "There is nothing to sync: the settings have no `imap` section. See docs/imap.md."
            )
        self._engine = engine
        self._store = store
        self._imap = engine.settings.imap
        self._stop = stop or threading.Event()
        self._dry_run = dry_run
        self._show = show
        self._opener = opener
        self._threads = threads
        self._tally = SyncTally()
        self._lock = threading.Lock()
        self._leases: dict[int, tuple[bool, float]] = {}
        self._master_failures: list[str] = []
        self._master_works = False
        self._failed: set[str] = set()
        self._done: dict[str, float] = {}
        self._sum = 0.0
        self._total = 0

    def run(self, *, back_off: bool = False, most_new: int | None = None) -> SyncTally:
        """Visit the accounts. `most_new` bounds the first syncs, which take far longer than the rest."""
        engine, tally = self._engine, self._tally
        accounts, tally.problems = all_accounts(self._imap, engine.users)
        fresh = SyncStatus("", "", 0.0, None, "", 0)
        saved = {each.account: each for each in self._store.sync.status()}
        status = {account.name: saved.get(account.name, fresh) for account in accounts}
        accounts = [
            account
            for account in sorted(accounts, key=lambda each: status[each.name].failures)
            if engine.policy.rules(account.owner).learn
            and not (back_off and self._rests(status[account.name]))
        ]
        ours = [account for account in accounts if self._leased(account)]
        known = [account for account in ours if status[account.name].synced is not None]
        new = [account for account in ours if status[account.name].synced is None][:most_new]
        tally.elsewhere, tally.waiting = len(accounts) - len(ours), len(ours) - len(known) - len(new)
        self._total = len(known) + len(new)

        self._each(known, 0.0, 1.0)
        # Everyone's older mail comes first, so that the whole site's model is tried on the newest.
        older = 0.0 if self._dry_run else _OLDER_SHARE
        if new and older:
            self._each(new, 0.0, older)
        self._each([account for account in new if account.name not in self._failed], older, 1.0)
        return tally

    def _rests(self, status: SyncStatus) -> bool:
        pause = min(self._imap.interval * 2.0 ** min(status.failures, 20), _LONGEST_BACK_OFF)
        return bool(status.failures) and 0 <= self._engine.clock() - status.tried < pause

    def _leased(self, account: Account) -> bool:
        """Take or renew the account's lease. Only hosts that share a database have anyone to ask."""
        if self._dry_run or not self._engine.settings.database:
            return True
        shard = zlib.crc32(account.name.encode()) % _SHARDS
        seconds = max(_LEASE_INTERVALS * self._imap.interval, _SHORTEST_LEASE)
        ours, asked = self._leases.get(shard, (False, float("-inf")))
        if time.monotonic() > asked + seconds / _LEASE_INTERVALS:
            ours = self._store.leases.take(f"imap {shard}", seconds)
            self._leases[shard] = ours, time.monotonic()
        return ours

    def _each(self, accounts: Sequence[Account], start: float, end: float) -> None:
        if self._threads == 1:
            for account in accounts:
                self._attend(account, start, end)
            return
        waiting = iter(accounts)

        def work() -> None:
            with closing(self._store.database):  # this thread's connection
                for account in waiting:
                    self._attend(account, start, end)

        with ThreadPoolExecutor(self._threads, "imap") as pool:
            try:
                for worker in [pool.submit(work) for _ in accounts[: self._threads]]:
                    worker.result()
            except KeyboardInterrupt:
                self._stop.set()
                raise

    def _attend(self, account: Account, start: float, end: float) -> None:
        """Take one account from `start` to `end`, as shares of its work in this pass."""

        def step(share: float) -> None:
            if self._stop.is_set() or not self._leased(account):
                raise _InterruptedError
            self._advance(account, start + share * (end - start))

        tally = SyncTally()
        try:
            step(0)
            failures = self._master_failures
            if account.master and len(failures) >= _MOST_MASTER_FAILURES:
                self._fail(account, failures[-1], tally, tried=False)
            else:
                self._visit(account, end, tally, step)
        except _InterruptedError:
            self._failed.add(account.name)
        except StoreError:
            raise
        except NbmilterError as error:
            is_its_own = self._master_works and isinstance(error, RefusedLoginError)
            if account.master and isinstance(error, ServerError) and not is_its_own:
                self._master_failures.append(str(error))
            self._fail(account, str(error), tally)
        except Exception as error:  # an answer that imapclient cannot parse, say
            log.exception("IMAP account %s failed", printable(account.name))
            self._fail(account, f"unexpected {type(error).__name__}; see the log", tally)
        self._advance(account, end)
        with self._lock:
            self._tally.add(tally)

    def _visit(self, account: Account, end: float, tally: SyncTally, step: Callable[[float], None]) -> None:
        progress = self._store.sync.progress(account.name, account.owner)
        memory = Memory(
            self._engine, self._store.sync, self._store.verdicts, progress, tally, dry_run=self._dry_run
        )
        progress.tried, is_first = memory.now, progress.synced is None
        with self._opener(account) as mailbox:
            if account.master:
                self._master_works, self._master_failures = True, []
            visit = AccountVisit(mailbox, account.folders, memory, step)
            if not is_first:
                visit.changes()
            elif end < 1:
                visit.first(self._imap.first_sync, share=end)
                return
            else:
                tally.trial = visit.first(self._imap.first_sync)
        progress.error, progress.failures = "; ".join(dict.fromkeys(visit.problems)), 0
        memory.finish()
        tally.synced, tally.first_synced = 1, int(is_first)
        if progress.error:
            tally.problems.append(account.problem(progress.error))

    def _fail(self, account: Account, cause: str, tally: SyncTally, *, tried: bool = True) -> None:
        self._failed.add(account.name)
        tally.problems.append(account.problem(cause))
        if not self._dry_run:
            progress = self._store.sync.progress(account.name, account.owner)
            progress.tried, progress.error = self._engine.clock(), printable(cause)
            progress.failures += tried
            self._store.sync.save(progress)

    def _advance(self, account: Account, share: float) -> None:
        with self._lock:
            self._sum += share - self._done.get(account.name, 0.0)
            self._done[account.name] = share
            self._show(self._sum, self._total)
