"""The default database: one SQLite file in WAL mode, so that readers never wait."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nbmilter.errors import StoreError
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import Database, Row, in_batches

if TYPE_CHECKING:
    import sqlite_utils

_WAIT_SECONDS = 20.0  # for another writer; well inside Postfix's 100 s and 300 s time-outs
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.01
_SPELLINGS = {
    "BIGSERIAL PRIMARY KEY": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "BIGINT PRIMARY KEY": "INTEGER PRIMARY KEY",
    "BYTEA": "BLOB",
}
_PRAGMAS = (
    "synchronous = NORMAL",  # a power cut may lose the last lessons, but never half of one
    "secure_delete = ON",  # deleted mail is overwritten
    "wal_autocheckpoint = 4000",
    "journal_size_limit = 33554432",
)
_FIXES = {
    "SQLITE_BUSY": "Another program is holding it; close that, or try again.",
    "SQLITE_FULL": "Free some disk space.",
    "SQLITE_CORRUPT": "Stop the daemon and use `nbmilter restore` with a backup.",
    "SQLITE_NOTADB": "Stop the daemon and use `nbmilter restore` with a backup.",
    "SQLITE_CANTOPEN": "Run as the owner of the data directory.",
    "SQLITE_READONLY": "Run as the owner of the data directory.",
}


class SQLite(Database):
    def __init__(self, path: Path | None) -> None:
        """Open the file at `path`, or without one a database in memory for a single thread."""
        super().__init__()
        self._path = path
        self.name = f"The database {path or 'in memory'}"
        if path:
            with suppress(FileExistsError):  # closing an open database's file would drop SQLite's locks
                os.close(self._create(path, os.O_EXCL))

    @property
    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._thread, "connection", None)
        if connection is None:
            connection = sqlite3.connect(
                self._path or ":memory:", timeout=_WAIT_SECONDS, isolation_level=None
            )
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
            self._thread.connection = connection
        return connection

    def _failure(self, error: sqlite3.Error) -> StoreError:
        kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return StoreError(f"{self.name} failed: {error}. {_FIXES.get(kind, '')}".strip())

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def scan(self, sql: str) -> Iterator[list[Row]]:
        try:
            yield from in_batches(self._connection.execute(sql))
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        try:
            return self._connection.execute(sql, parameters).rowcount
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def _write(self, durable: bool) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self._sole_writer())
            if durable:
                self.execute("PRAGMA synchronous = FULL")
                stack.callback(self.execute, "PRAGMA synchronous = NORMAL")
            stack.enter_context(self._begun("BEGIN IMMEDIATE"))
            yield

    def _lock(self, name: str) -> None:
        """The sole writer needs no other."""

    @contextmanager
    def _read(self) -> Iterator[None]:
        with self._begun("BEGIN"):
            yield

    @contextmanager
    def _begun(self, begin: str) -> Iterator[None]:
        self.execute(begin)
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.execute("ROLLBACK")

    @contextmanager
    def _sole_writer(self) -> Iterator[None]:
        """Keep writes and WAL checkpoints apart: before SQLite 3.51.3 their race can corrupt the file.

        Waiters hold a second lock, the queue, so that a bulk job cannot take turn after turn.
        """
        with ExitStack() as turn:
            if self._path:
                deadline = time.monotonic() + _WAIT_SECONDS
                with self._flock(self._path.with_suffix(".queue"), deadline):
                    turn.enter_context(self._flock(self._path.with_suffix(".lock"), deadline))
            yield

    @contextmanager
    def _flock(self, path: Path, deadline: float) -> Iterator[None]:
        descriptor = self._create(path)
        try:
            pause = _FIRST_PAUSE
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    raise StoreError(f"{self.name} is locked by another nbmilter process. Try again.")
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may still hold the descriptor
            os.close(descriptor)

    def _create(self, path: Path, flags: int = 0) -> int:
        """Open a private file. Root gives it to the directory's owner, or the daemon would be shut out."""
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, 0o600)
            if os.geteuid() == 0 and os.fstat(descriptor).st_uid != (folder := path.parent.stat()).st_uid:
                os.fchown(descriptor, folder.st_uid, folder.st_gid)
        except FileExistsError:
            raise
        except OSError as error:
            raise StoreError(
                f"Cannot write in {path.parent}: {error.strerror}. Run as its owner, or choose another place."
            ) from error
        return descriptor

    def tables(self) -> list[str]:
        rows = self.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'")
        return [name for (name,) in rows]

    def toolbox(self) -> "sqlite_utils.Database":
        """This thread's connection, for looking at the schema and changing it."""
        import sqlite_utils  # slow to import, so no quick command may come here

        return sqlite_utils.Database(self._connection, execute_plugins=False)

    def migrate(self) -> None:
        import sqlite_utils

        migrations = sqlite_utils.Migrations("nbmilter")
        for number in range(1, schema.FORMAT + 1):
            migrations(name=f"format {number}")(lambda _, to=number: schema.upgrade(self, to, _SPELLINGS))
        with self._sole_writer():
            self.query("PRAGMA journal_mode = WAL")
            try:
                migrations.apply(self.toolbox())
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def resume_ids(self, table: str) -> None:
        """SQLite does so by itself."""

    def scrub(self) -> None:
        """Empty the write-ahead log. A long reader such as a backup delays that, but no other writer."""
        deadline = time.monotonic() + _WAIT_SECONDS
        self.query("PRAGMA busy_timeout = 0")
        try:
            while time.monotonic() < deadline:
                with self._sole_writer():
                    if not self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                        return
                time.sleep(_LONGEST_PAUSE)
        finally:
            self.query(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000:.0f}")

    def faults(self) -> list[str]:
        try:
            return [
                fault for (fault,) in self._connection.execute("PRAGMA integrity_check(3)") if fault != "ok"
            ]
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                return [str(error)]
            raise self._failure(error) from error

    def size(self) -> int:
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return int(pages * self.value("PRAGMA page_size"))

    def close(self) -> None:
        if connection := self._thread.__dict__.pop("connection", None):
            connection.close()
