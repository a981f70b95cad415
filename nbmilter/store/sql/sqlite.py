"""The default database: one SQLite file in WAL mode, so that readers never wait.

A write succeeds only if it is in the file that a new process would open.
"""

import sqlite3
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from nbmilter.errors import StoreError
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import WAIT_SECONDS, BusyError, Database, DiskFullError, Row, in_batches
from nbmilter.store.sql.sqlite_files import SQLiteFiles, is_full, rehouse, sole_writer
from nbmilter.system.files import require_room

if TYPE_CHECKING:
    import sqlite_utils

_Result = TypeVar("_Result")

READER_SECONDS = WAIT_SECONDS  # how long erasing waits for a reader
_PAUSE = 0.01
_PAGE_BYTES = 4096
_OPENING_BYTES = 1 << 17  # the log's index, without which nothing can even be read
_SPELLINGS = {
    "BIGSERIAL PRIMARY KEY": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "BIGINT PRIMARY KEY": "INTEGER PRIMARY KEY",
    "BYTEA": "BLOB",
}
_PRAGMAS = (
    "synchronous = NORMAL",  # a power cut may lose the last lessons, but never half of one
    "secure_delete = ON",  # deleted mail is overwritten
)
_FIXES = {
    "SQLITE_CORRUPT": "Use `nbmilter restore` with a backup.",
    "SQLITE_NOTADB": "Use `nbmilter restore` with a backup.",
    "SQLITE_CANTOPEN": "Run as the owner of the data directory.",
    "SQLITE_READONLY": "Run as the owner of the data directory.",
    "SQLITE_IOERR": "Check the disk, and any quota or limit on file sizes.",
}


class _Connection(sqlite3.Connection):
    """Unlike its base, it can be in a weak set, and keep something alive."""

    needs: object


class PrivateSQLite(Database):
    """A file that no other process writes, such as a backup, or without a path a database in memory."""

    def __init__(self, path: Path | None, options: str = "mode=rwc") -> None:
        super().__init__()
        self._path = path
        self._uri = f"{path.absolute().as_uri()}?{options}" if path else ":memory:"
        self.name = f"The database {path or 'in memory'}"

    @property
    def _connection(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._thread, "connection", None)
        if connection is None:
            connection = self._thread.connection = self._connect()
        return connection

    def _connect(self) -> _Connection:
        connection = sqlite3.connect(
            self._uri, timeout=WAIT_SECONDS, isolation_level=None, factory=_Connection, uri=True
        )
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _failure(self, error: sqlite3.Error) -> StoreError:
        kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        if kind == "SQLITE_BUSY":
            return BusyError(
                f"{self.name} is locked. Another program is holding it; close that, or try again."
            )
        folder = self._path and self._path.parent
        if kind == "SQLITE_FULL" or (
            folder and kind in ("SQLITE_IOERR", "SQLITE_CANTOPEN") and is_full(folder)
        ):
            return DiskFullError(f"{self.name} cannot be written: the disk is full. Free some disk space.")
        return StoreError(f"{self.name} failed: {error}. {_FIXES.get(kind, '')}".strip())

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        try:
            if not self._inside:
                self._check()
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

    def _check(self) -> None:
        """Raise if the file is no longer the right one."""

    def _sole_writer(self, patience: float = WAIT_SECONDS) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def _write(self, durable: bool, patience: float) -> Iterator[None]:
        with self._sole_writer(patience), ExitStack() as stack:
            self._check()
            if durable:
                stack.enter_context(self._pragma("synchronous", "FULL", "NORMAL"))
            if patience != WAIT_SECONDS:
                stack.enter_context(self._waiting(patience))
            with self._begun("BEGIN IMMEDIATE"):
                yield
            self._check()

    @contextmanager
    def _pragma(self, name: str, meanwhile: object, usual: object) -> Iterator[None]:
        self.execute(f"PRAGMA {name} = {meanwhile}")
        try:
            yield
        finally:
            self.execute(f"PRAGMA {name} = {usual}")

    def _waiting(self, seconds: float) -> AbstractContextManager[None]:
        return self._pragma("busy_timeout", int(seconds * 1000), int(WAIT_SECONDS * 1000))

    def _lock(self, name: str) -> None:
        """The sole writer needs no other."""

    @contextmanager
    def _read(self) -> Iterator[None]:
        self._check()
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
            try:
                migrations.apply(self.toolbox())
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def resume_ids(self, table: str) -> None:
        """SQLite does so by itself."""

    def scrub(self) -> None:
        self._empty_log(READER_SECONDS)

    def _empty_log(self, patience: float) -> bool:
        """A long reader such as a backup delays this, but no other writer."""
        deadline = time.monotonic() + patience
        with self._waiting(0):
            while True:
                with self._sole_writer():
                    if not self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                        return True
                if time.monotonic() > deadline:
                    return False
                time.sleep(_PAUSE)

    def purge(self) -> None:
        """Write the file anew: when SQLite moves a row, it leaves a copy in the old page's free space."""
        if self._path:
            require_room(self._path.parent, 2.1 * self.size(), "Writing the database anew")
        with self._sole_writer():
            self.query("VACUUM")
        if not self._empty_log(READER_SECONDS):
            raise BusyError(f"Another program is reading {self._path}, so its log cannot be emptied.")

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


class SQLite(PrivateSQLite):
    """A site's file, which many processes share."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "mode=rw")
        self.files = SQLiteFiles(path)
        self._connections: weakref.WeakSet[sqlite3.Connection] = weakref.WeakSet()

    def _connect(self) -> _Connection:
        self._check()
        self.files.await_logs()
        try:
            connection = super()._connect()
        except sqlite3.Error as error:
            if not isinstance(self._failure(error), DiskFullError):
                raise
            self.files.spend_reserve(_OPENING_BYTES)
            connection = super()._connect()
        connection.execute(f"PRAGMA wal_autocheckpoint = {self.files.log_bytes // _PAGE_BYTES}")
        connection.execute(f"PRAGMA journal_size_limit = {2 * self.files.log_bytes}")
        self._check()
        connection.needs = self.files.header
        self._connections.add(connection)
        self.files.note_logs()
        return connection

    def _check(self) -> None:
        if not self._connections:
            self.files.forget_logs()
        self.files.check(salvaging=getattr(self._thread, "salvaging", False))

    def _sole_writer(self, patience: float = WAIT_SECONDS) -> AbstractContextManager[None]:
        return sole_writer(self.files.path, patience)

    def prepare(self) -> None:
        if self.value("PRAGMA journal_mode") != "wal":  # a new file, or a backup that was put here by hand
            with self._sole_writer():
                self.query("PRAGMA journal_mode = WAL")
            self.tables()  # which opens the log
            self.files.note_logs()

    def displaced(self) -> bool:
        return self.files.displaced()

    def recover(self) -> None:
        with suppress(FileNotFoundError):
            rehouse(self.files.path)

    @contextmanager
    def salvaging(self) -> Iterator[None]:
        self._thread.salvaging = True
        try:
            with suppress(StoreError):  # if only the log was deleted, this saves all that was in it
                if self.files.is_in_place():
                    self._empty_log(patience=1)
            yield
        finally:
            self._thread.salvaging = False

    def keep_reserve(self) -> None:
        self.files.keep_reserve()

    def freeing(self, work: Callable[[], _Result]) -> _Result:
        try:
            return work()
        except DiskFullError:
            self.files.spend_reserve()
        with suppress(DiskFullError):
            self._empty_log(patience=1)
        with self._pragma("secure_delete", "FAST", "ON"):  # overwriting takes room in the log
            return work()

    def close(self) -> None:
        if connection := getattr(self._thread, "connection", None):
            self._connections.discard(connection)
        super().close()
