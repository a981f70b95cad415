"""Copies a whole site between databases. Backup, restore and moving to or from PostgreSQL are all this."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache

from nbmilter.config.storage import Retention
from nbmilter.errors import StoreError
from nbmilter.store import quarantine, verdicts
from nbmilter.store.lessons import ledger
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import Database, insert, placeholders
from nbmilter.store.sql.sqlite import PrivateSQLite

MESSAGES = "held_messages"
_NOT_COPIED = ("format", "leases", MESSAGES)


def is_empty(database: Database) -> bool:
    """Say whether nothing would be lost by replacing the database's contents."""
    return not schema.version(database) or not any(
        database.value(f"SELECT 1 FROM {table} LIMIT 1") for table in ("lessons", "verdicts", "held_copies")
    )


@contextmanager
def _exclusive(database: Database) -> Iterator[None]:
    """Open a transaction during which nobody else can learn, hold mail or log a verdict."""
    with ExitStack() as stack:
        for lock in (ledger.LOCK, quarantine.LOCK, verdicts.LOCK):
            stack.enter_context(database.transaction(lock=lock, durable=True))
        yield


def copy(source: Database, target: Database, last_look: Callable[[], None] = lambda: None) -> None:
    """Replace the target's contents with the source's, as of one moment, all at once or not at all.

    `last_look` is called when nobody else can change the target any more. Held messages, which are most of
    the bytes, come before the one large transaction and go after it. They mean nothing without their copies'
    rows, and so they never fill the database's log.
    """
    schema.ensure(target)
    try:
        with source.snapshot():
            _add_messages(source, target)
            with _exclusive(target):
                last_look()
                _add_messages(source, target)  # any that were released meanwhile
                _replace_rows(source, target)
    finally:
        with suppress(StoreError):  # the next restore or erase drops them
            quarantine.Quarantine(target, Retention()).drop_strays()


def missing_messages(source: Database, target: Database) -> dict[str, int]:
    """Return the size of each message that is held in the source and is not in the target."""
    there = {stored for (stored,) in target.query(f"SELECT id FROM {MESSAGES}")}
    held = source.query("SELECT stored, size FROM held_copies")
    return {stored: size for stored, size in held if stored not in there}


def _add_messages(source: Database, target: Database) -> None:
    columns = _our_tables()[MESSAGES]
    for ids in quarantine.in_runs(missing_messages(source, target).items()):
        rows = source.query(
            f"SELECT {', '.join(columns)} FROM {MESSAGES} WHERE id IN ({placeholders(ids)})", ids
        )
        with target.transaction(lock=quarantine.LOCK):
            target.execute_many(f"{insert(MESSAGES, columns)} ON CONFLICT DO NOTHING", rows)


def _replace_rows(source: Database, target: Database) -> None:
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


@cache
def _our_tables() -> dict[str, list[str]]:
    """Name each table's columns. A shared PostgreSQL schema may hold other programs' tables too."""
    with closing(PrivateSQLite(None)) as empty:
        empty.migrate()
        return {table: list(empty.toolbox().table(table).columns_dict) for table in empty.tables()}
