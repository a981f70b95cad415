"""Opens a site's database and gives each part of it a name."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from nbmilter.config import Settings
from nbmilter.errors import SettingsError, StoreError
from nbmilter.store.digests import DigestSchedule
from nbmilter.store.leases import Leases
from nbmilter.store.lessons.ledger import Ledger
from nbmilter.store.lessons.sender_history import SenderHistory
from nbmilter.store.quarantine import Quarantine
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import Database
from nbmilter.store.sql.sqlite import SQLite
from nbmilter.store.sync import SyncState
from nbmilter.store.verdicts import VerdictLog

DATABASE_FILE = "nbmilter.db"


def connect(settings: Settings) -> Database:
    """Return the database that the settings name, in whatever state it is."""
    if settings.database:
        if not settings.database.startswith(("postgresql://", "postgres://")):
            raise SettingsError("`database` must start with postgresql://. Remove it to use SQLite.")
        try:
            from nbmilter.store.sql.postgresql import PostgreSQL
        except ImportError as error:
            raise SettingsError(
                "PostgreSQL needs an extra: install nbmilter with `.[postgresql]`."
            ) from error
        return PostgreSQL(settings.database)
    return SQLite(data_directory(settings) / DATABASE_FILE)


def data_directory(settings: Settings) -> Path:
    directory = Path(settings.data_dir)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(
            f"Cannot create the data directory {directory}: {error.strerror}. Choose another with --data-dir."
        ) from error
    return directory


def set_aside_if_damaged(settings: Settings, to: Path) -> None:
    """Rename a SQLite file that cannot be read, so that a restore can start afresh."""
    if settings.database:
        return
    with closing(connect(settings)) as database:
        if not database.faults():
            return
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            Path(settings.data_dir, DATABASE_FILE + suffix).rename(f"{to}{suffix}")


class Store:
    def __init__(self, database: Database, settings: Settings) -> None:
        schema.ensure(database)
        self.database = database
        self.read_secret()
        self.ledger = Ledger(database)
        self.sender_history = SenderHistory(database)
        self.verdicts = VerdictLog(database)
        self.quarantine = Quarantine(database, settings.keep)
        self.sync = SyncState(database)
        self.leases = Leases(database, f"{os.uname().nodename}:{settings.data_dir}")

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Open the site's store, creating or migrating it if need be."""
        return cls(connect(settings), settings)

    def read_secret(self) -> None:
        """It signs links and releases, and changes only when another site's backup is restored."""
        self.secret: bytes = self.database.value("SELECT secret FROM head")

    def erase(self, owner: str) -> None:
        """Delete all that is kept about a user, apart from their lessons."""
        self.verdicts.erase(owner)
        self.quarantine.erase(owner)
        self.sync.erase(owner)
        DigestSchedule(self.database).erase(owner)

    def close(self) -> None:
        self.database.close()
