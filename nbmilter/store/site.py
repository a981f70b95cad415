"""Opens a site's database and gives each part of it a name."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Self

from nbmilter.config import Settings
from nbmilter.errors import NbmilterError, SettingsError, StoreError
from nbmilter.store.digests import DigestSchedule
from nbmilter.store.leases import Leases
from nbmilter.store.lessons.ledger import Ledger
from nbmilter.store.lessons.sender_history import SenderHistory
from nbmilter.store.quarantine import Quarantine
from nbmilter.store.spool import Spool
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import Database
from nbmilter.store.sql.sqlite import PrivateSQLite, SQLite
from nbmilter.store.sql.sqlite_files import databases_with
from nbmilter.store.sync import SyncState
from nbmilter.store.verdicts import VerdictLog
from nbmilter.system.files import Owner, drop_scratch, make_folder

DATABASE_FILE = "nbmilter.db"
SAVED_PREFIX = "before-restore-"


class NoSiteError(StoreError):
    """Nothing has been stored where the settings point."""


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


def data_directory(settings: Settings, owner: Owner | None = None) -> Path:
    directory = Path(settings.data_dir)
    try:
        make_folder(directory, owner)
    except OSError as error:
        raise StoreError(
            f"Cannot create the data directory {directory}: {error.strerror}. Choose another with --data-dir."
        ) from error
    return directory


def has_file(settings: Settings) -> bool:
    """Say whether the data directory has a database file with anything in it."""
    path = Path(settings.data_dir, DATABASE_FILE)
    try:
        return path.stat().st_size > 0
    except FileNotFoundError:
        return False
    except OSError as error:
        raise StoreError(
            f"Cannot read {path}: {error.strerror}. Check --data-dir, and run as its owner."
        ) from error


def _existing(settings: Settings) -> Database:
    path = Path(settings.data_dir, DATABASE_FILE)
    if settings.database or has_file(settings):
        database = connect(settings)
        if schema.version(database):
            return database
        database.close()
        if settings.database:
            raise NoSiteError(f"{database.name} holds no site. Check `database`, or use `nbmilter restore`.")
    if path.exists():
        raise StoreError(f"The database {path} is empty. Use `nbmilter restore` with a backup.")
    raise NoSiteError(f"There is no database at {path}. Check --data-dir, or use `nbmilter restore`.")


class Store:
    def __init__(self, database: Database, settings: Settings, spool: Spool | None = None) -> None:
        """Only the site's own database may be given its spool, which it empties."""
        schema.ensure(database)
        self.database = database
        self.spool = spool
        self._settings = settings
        self.read_secret()
        self.ledger = Ledger(database)
        self.sender_history = SenderHistory(database)
        self.verdicts = VerdictLog(database)
        self.quarantine = Quarantine(database, settings.keep, spool)
        self.sync = SyncState(database)
        self.leases = Leases(database, f"{os.uname().nodename}:{settings.data_dir}")

    @classmethod
    def open(cls, settings: Settings, *, create: bool = True) -> Self:
        """Open the site's store, migrating it if need be."""
        return cls(connect(settings) if create else _existing(settings), settings, Spool(settings.data_dir))

    @classmethod
    def in_memory(cls, settings: Settings) -> Self:
        """Make an empty store that keeps nothing, for use by one thread."""
        return cls(PrivateSQLite(None), settings)

    def read_secret(self) -> None:
        """It signs links and releases, and changes only when another site's backup is restored."""
        self.secret: bytes = self.database.value("SELECT secret FROM head")

    def last_active(self) -> float | None:
        """Return the time of the newest record."""
        newest = (
            "SELECT at FROM verdicts ORDER BY id DESC LIMIT 1",
            "SELECT learnt FROM lessons ORDER BY id DESC LIMIT 1",
            "SELECT max(at) FROM held_copies",
        )
        return max(filter(None, map(self.database.value, newest)), default=None)

    def erase(self, owner: str) -> None:
        """Delete all that is kept about a user but their lessons, and then every trace of deleted rows."""
        self.verdicts.erase(owner)
        self.quarantine.erase(owner)
        self.sync.erase(owner)
        DigestSchedule(self.database).erase(owner)
        try:
            self.database.purge()
        except StoreError as error:
            raise StoreError(
                f"The rows are deleted, but their text may be left in the database's files. {error} "
                "Then erase again."
            ) from error

    def erase_in_copies(self, owner: str, erase: Callable[["Store"], object]) -> None:
        """Run `erase` on each other copy of the site in the data directory. Raise if any is left."""
        if not self.spool:
            return
        folder, left = Path(self._settings.data_dir), self.spool.damaged()
        copies = sorted(folder.glob(f"{SAVED_PREFIX}*.db"))
        if self._settings.database and has_file(self._settings):  # `move` left it
            copies.append(folder / DATABASE_FILE)
        for path in copies:
            try:
                with closing(PrivateSQLite(path, "mode=rw")) as database:
                    erase(Store(database, self._settings))
            except NbmilterError:
                left += folder.glob(f"{path.name}*")
        left += drop_scratch(folder)
        left += databases_with(owner.encode(), folder, but=[folder / DATABASE_FILE, *copies])
        if left:
            raise StoreError(
                "The user is erased from the database, but may be left in these, which cannot be rewritten: "
                f"{', '.join(map(str, left))}. Delete them once you need nothing from them."
            )

    def close(self) -> None:
        self.database.close()
