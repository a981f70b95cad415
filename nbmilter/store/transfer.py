"""Copies a whole site between databases. Backup, restore and moving to or from PostgreSQL are all this."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from nbmilter.errors import StoreError
from nbmilter.store import quarantine, verdicts
from nbmilter.store.lessons import ledger
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import Database, insert
from nbmilter.store.sql.sqlite import SQLite

_NOT_COPIED = ("format", "leases")


def is_empty(database: Database) -> bool:
    """Say whether nothing would be lost by replacing the database's contents."""
    return not schema.version(database) or not any(
        database.value(f"SELECT 1 FROM {table} LIMIT 1") for table in ("lessons", "verdicts", "held_copies")
    )


@contextmanager
def exclusive(database: Database) -> Iterator[None]:
    """Open a transaction during which nobody else can learn, hold mail or log a verdict."""
    schema.ensure(database)
    with ExitStack() as stack:
        for lock in (ledger.LOCK, quarantine.LOCK, verdicts.LOCK):
            stack.enter_context(database.transaction(lock=lock, durable=True))
        yield


def copy(source: Database, target: Database) -> None:
    """Replace the target's contents with the source's, as of one moment, in one transaction."""
    with source.snapshot(), exclusive(target):
        reached = target.value("SELECT position FROM head")
        for table, columns in _our_tables().items():
            if table not in _NOT_COPIED:
                target.execute(f"DELETE FROM {table}")
                for rows in source.scan(f"SELECT {', '.join(columns)} FROM {table}"):
                    target.execute_many(insert(table, columns), rows)
                target.resume_ids(table)
        if reached:  # move past anything that a running process has seen, so that it reloads
            beyond = max(reached, target.value("SELECT position FROM head")) + 1
            target.execute("UPDATE head SET position = ?, horizon = ?", (beyond, beyond))


def _our_tables() -> dict[str, list[str]]:
    """Name each table's columns. A shared PostgreSQL schema may hold other programs' tables too."""
    empty = SQLite(None)
    empty.migrate()
    return {table: list(empty.toolbox().table(table).columns_dict) for table in empty.tables()}


def back_up(source: Database, path: Path) -> None:
    """Write a SQLite file, whichever database the site uses. It appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".nbmilter-") as folder:
        draft = Path(folder, "backup.db")
        with closing(SQLite(draft)) as target:
            copy(source, target)
            target.toolbox().disable_wal()  # one file, which opens on read-only media too
        draft.replace(path)
    descriptor = os.open(path.parent, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


@contextmanager
def opened_backup(path: Path, scratch: Path) -> Iterator[Database]:
    """Check a backup and open it in the present format. The file itself is only read."""
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".nbmilter-") as folder:
        shutil.copyfile(path, Path(folder, "backup.db"))
        with closing(SQLite(Path(folder, "backup.db"))) as backup:
            backup.name = f"The backup {path}"
            if backup.faults() or not schema.version(backup):
                raise StoreError(f"{path} is damaged, or is not a backup that `nbmilter backup` wrote.")
            schema.ensure(backup)
            yield backup
