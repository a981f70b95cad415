"""What the store needs of a database. Queries are written once, in SQL that both databases run.

Parameters are `?`. Booleans are stored as 0 and 1. Any thread may call; each has its own connection.
Every failure of the database is a `StoreError`.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from nbmilter.errors import StoreError

Row = tuple[Any, ...]
_Result = TypeVar("_Result")
_BATCH_BYTES = 1 << 20
WAIT_SECONDS = 20.0  # for another writer; well inside Postfix's 100 s and 300 s time-outs


class BusyError(StoreError):
    """The database works, but somebody else kept it for longer than we could wait."""


class DiskFullError(StoreError):
    """The database's disk has no room."""


def placeholders(values: Sequence[object]) -> str:
    """Return `?, ?, ?` for a list of values."""
    return ", ".join("?" * len(values))


def insert(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders(columns)})"


def in_batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += 200 + sum([len(value) for value in row if type(value) is bytes])
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Database(ABC):
    name: str  # how messages call it; never holds a password

    def __init__(self) -> None:
        self._thread = threading.local()

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Run a statement that returns rows."""

    @abstractmethod
    def scan(self, sql: str) -> Iterator[list[Row]]:
        """Yield a large result in batches of bounded size, inside `snapshot`."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Run a statement inside `transaction`, and return the number of rows that it changed."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """Return the first column of the first row, or None without a row."""
        rows = self.query(sql, parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(
        self, *, lock: str = "", durable: bool = False, patience: float = WAIT_SECONDS
    ) -> Iterator[None]:
        """Write all or nothing. Keep it short: on SQLite every other writer waits.

        Transactions with the same `lock` run one at a time across all hosts. A `durable` one survives
        a power cut once it ends. After `patience` seconds of waiting it raises `BusyError`. Inside another
        transaction, this only adds its lock to that one.
        """
        with self._outermost(self._write(durable, patience)):
            if lock:
                self._lock(lock)
            yield

    def snapshot(self) -> AbstractContextManager[None]:
        """Read several things as of one moment, without holding up writers."""
        return self._outermost(self._read())

    def _outermost(self, block: AbstractContextManager[None]) -> AbstractContextManager[None]:
        return nullcontext() if self._inside else self._entered(block)

    @property
    def _inside(self) -> bool:
        return getattr(self._thread, "inside", False)

    @contextmanager
    def _entered(self, block: AbstractContextManager[None]) -> Iterator[None]:
        with block:
            self._thread.inside = True
            try:
                yield
            finally:
                self._thread.inside = False

    @abstractmethod
    def _write(self, durable: bool, patience: float) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _lock(self, name: str) -> None:
        """Hold a lock until the transaction ends."""

    @abstractmethod
    def _read(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def tables(self) -> list[str]:
        """Name the tables that exist."""

    @abstractmethod
    def migrate(self) -> None:
        """Bring the tables up to the newest format."""

    @abstractmethod
    def resume_ids(self, table: str) -> None:
        """Number new rows after those that were copied into the table."""

    @abstractmethod
    def scrub(self) -> None:
        """Get deleted rows out of the files, as far as that is quick."""

    @abstractmethod
    def purge(self) -> None:
        """Get every trace of deleted rows out of the files, as far as the database allows, or raise."""

    # Only a database whose files are ours has to look after them.

    def prepare(self) -> None:
        """Make it fit to be shared by a site's processes."""
        return

    def displaced(self) -> bool:
        """Say whether it was deleted or replaced since it was opened. All use of it then fails."""
        return False

    def recover(self) -> None:
        """Make a backup that was copied over it into its successor."""
        return

    def salvaging(self) -> AbstractContextManager[None]:
        """Let a thread that had used it read it although it is displaced."""
        return nullcontext()

    def keep_reserve(self) -> None:
        """Set aside the disk space that `freeing` may need."""
        return

    def freeing(self, work: Callable[[], _Result]) -> _Result:
        """Run a transaction that deletes, even on a full disk. It may be run twice."""
        return work()

    @abstractmethod
    def faults(self) -> list[str]:
        """Run the database's own integrity check."""

    @abstractmethod
    def size(self) -> int:
        """Return the bytes in use."""

    @abstractmethod
    def close(self) -> None:
        """Close the calling thread's connection. Other threads' close when those threads end."""
