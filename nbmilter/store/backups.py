"""Writes a site to one SQLite file, and puts such a file back. Each checks first that the disk has room."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.config.storage import Retention
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.store import site, transfer
from nbmilter.store.quarantine import Quarantine
from nbmilter.store.spool import Spool
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import Database
from nbmilter.store.sql.sqlite import PrivateSQLite, SQLite
from nbmilter.store.sql.sqlite_files import LOGS, sole_writer
from nbmilter.store.sql.sqlite_header import header_of
from nbmilter.system import files

_READ_ONLY = "immutable=1"  # takes no lock and makes no file, so read-only media will do
_MARGIN = 1.05


def back_up(source: Database, path: Path, spool: Spool | None = None) -> None:
    """Write a SQLite file, whichever database the site uses. It appears whole or not at all."""
    _refuse_to_bury(source, path)
    files.drop_scratch(path.parent)
    files.require_room(path.parent, _MARGIN * (source.size() + (spool.size() if spool else 0)), "The backup")
    with _scratch(path.parent, f"The backup {path}") as (draft, target):
        with ExitStack() as stack:
            names = stack.enter_context(spool.locked(wait=True)) if spool else []
            transfer.copy(source, target)
            if spool:
                Quarantine(target, Retention()).take(parcel for _, parcel in spool.parcels(names))
        target.close()
        files.sync(draft)
        draft.replace(path)
    files.sync(path.parent)


def _refuse_to_bury(source: Database, path: Path) -> None:
    """A daemon that starts without its database makes a new one, which must not replace the last backup."""
    about = "SELECT ham + spam, secret FROM head"
    [(lessons, secret)] = source.query(about)
    with closing(PrivateSQLite(path, _READ_ONLY)) as old, suppress(StoreError):
        if path.is_file() and any(had > lessons and its != secret for had, its in old.query(about)):
            raise NbmilterError(
                f"{path} holds another site, which has learnt more than this one. If the database was lost, "
                "restore that backup. Otherwise delete it, or choose another name."
            )


@contextmanager
def _scratch(folder: Path, name: str) -> Iterator[tuple[Path, PrivateSQLite]]:
    """Give a database that is thrown away if anything fails, and so needs no journal."""
    with files.scratch_folder(folder) as hidden:
        path = hidden / "draft.db"
        path.touch(0o600)
        with closing(PrivateSQLite(path)) as database:
            database.name = name
            database.query("PRAGMA journal_mode = MEMORY")
            database.query("PRAGMA synchronous = OFF")
            yield path, database


def _reading(path: Path) -> str:
    """A site's own file, copied or set aside, may have its newest rows in the log beside it."""
    has_log = header_of(path).uses_log() and Path(f"{path.resolve()}-wal").exists()
    return "mode=ro" if has_log else _READ_ONLY


@contextmanager
def opened_backup(path: Path, scratch: Path) -> Iterator[Database]:
    """Check a backup and open it in the present format. The file itself is only read."""
    options = _reading(path)
    with closing(PrivateSQLite(path, options)) as backup:
        backup.name = f"The backup {path}"
        if backup.faults() or not (found := schema.version(backup)):
            raise StoreError(f"{path} is damaged, or is not a backup that `nbmilter backup` wrote.")
        if found == schema.FORMAT:
            yield backup
            return
        files.require_room(scratch, _MARGIN * _without_messages(backup), "Upgrading the backup")
        # A copy is upgraded. The held messages are the same in all formats, and are read where they are.
        with _scratch(scratch, backup.name) as (_, copy):
            copy.execute("ATTACH ? AS old", (f"{path.absolute().as_uri()}?{options}",))
            ours = "FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"
            for kind, name, sql in backup.query(f"SELECT type, name, sql {ours} ORDER BY type = 'index'"):
                copy.execute(sql)
                if kind == "table" and name != transfer.MESSAGES:
                    copy.execute(f'INSERT INTO main."{name}" SELECT * FROM old."{name}"')
            schema.ensure(copy)
            copy.execute(f"DROP TABLE main.{transfer.MESSAGES}")
            yield copy


def _without_messages(database: Database) -> int:
    return database.size() - Quarantine(database, Retention()).size()


def restore(settings: Settings, path: Path, *, force: bool) -> Path | None:
    """Put a backup in place of the site's data. Return where what was there is saved, if anything was."""
    folder = site.data_directory(settings)
    files.drop_scratch(folder)
    stamp = time.strftime(f"{site.SAVED_PREFIX}%Y%m%d-%H%M%S")
    names = (folder / f"{stamp}{f'-{n}' if n else ''}.db" for n in itertools.count())
    saved = next(name for name in names if not name.exists())
    with opened_backup(path, folder) as source:
        if not settings.database and not _is_sound(settings, force):
            _restore_afresh(source, folder / site.DATABASE_FILE, saved)
        else:
            with closing(site.connect(settings)) as target:
                _restore_in_place(source, target, saved, force)
    return saved if saved.exists() else None


def restore_held(store: site.Store, path: Path) -> tuple[int, int]:
    """Add a file's held mail to the site's. Return how many messages came, and how many are damaged."""
    assert store.spool
    store.quarantine.collect(wait=True)
    with closing(PrivateSQLite(path, _reading(path))) as source:
        source.name = f"The backup {path}"
        if not schema.version(source):
            raise StoreError(f"{path} is not a backup that nbmilter wrote.")
        held = Quarantine(source, Retention(), store.spool)
        missing = transfer.missing_messages(source, store.database)
        files.require_room(
            store.spool.folder.parent, _MARGIN * (held.size() + sum(missing.values())), "The restore"
        )
        held.salvage()
        store.quarantine.collect(wait=True)
        unread = len(transfer.missing_messages(source, store.database))
    return len(missing) - unread, unread


def _is_sound(settings: Settings, force: bool) -> bool:
    """Say whether there is a SQLite file that can be written to. One that is partly readable is in use."""
    if not site.has_file(settings):
        return False
    with closing(site.connect(settings)) as database:
        if not database.faults():
            return True
        with suppress(StoreError):
            if database.tables() and not force:
                raise _in_use(database)
    return False


def _restore_afresh(source: Database, path: Path, saved: Path) -> None:
    """Make a new file, and set the damaged one aside only when that is whole. The daemon follows."""
    size = _without_messages(source) + Quarantine(source, Retention()).size()
    files.require_room(path.parent, _MARGIN * size, "The restore")
    with _scratch(path.parent, f"The database {path}") as (draft, target):
        transfer.copy(source, target)
        target.query("PRAGMA journal_mode = WAL")
        target.close()
        files.sync(draft)
        _give_to_folder(draft, path.parent)
        with sole_writer(path):
            keep = path.exists() and path.stat().st_size > 0
            for suffix in ("", *LOGS):
                with suppress(FileNotFoundError):
                    old = Path(f"{path}{suffix}")
                    old.rename(f"{saved}{suffix}") if keep else old.unlink()
            draft.replace(path)
    files.sync(path.parent)


def _restore_in_place(source: Database, target: Database, saved: Path, force: bool) -> None:
    def save() -> None:
        """Mail that was held between the saving and the replacing would be in neither database."""
        if not transfer.is_empty(target):
            if not force:
                raise _in_use(target)
            back_up(target, saved)
            _give_to_folder(saved, saved.parent)

    if not (force or transfer.is_empty(target)):
        raise _in_use(target)
    schema.ensure(target)
    needed = 0 if transfer.is_empty(target) else target.size()
    if isinstance(target, SQLite):
        old, new = _without_messages(target), _without_messages(source)
        # The log takes the rows that go or come, and the file grows by what is new.
        needed += max(old, new) + max(new - old, 0) + sum(transfer.missing_messages(source, target).values())
    files.require_room(saved.parent, _MARGIN * needed, "The restore")
    transfer.copy(source, target, save)


def _give_to_folder(path: Path, folder: Path) -> None:
    if os.geteuid() == 0:
        os.chown(path, *files.owner_of(folder), follow_symlinks=False)


def _in_use(database: Database) -> NbmilterError:
    return NbmilterError(f"{database.name} is in use by a site. Add --force to replace its data.")
