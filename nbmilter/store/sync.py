"""How far IMAP learning has come in each account, and where its recent messages were last seen."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from nbmilter.store.sql.database import Database, insert

# A message is watched for this long. One in Junk is remembered until this long after it left.
WATCH_SECONDS = 30 * 86400
# The most that are remembered of one account, in Junk and again outside it.
MOST_MESSAGES = 5000


class SyncStatus(NamedTuple):
    account: str
    owner: str
    tried: float
    synced: float | None  # None until its first sync is done
    error: str  # "" when all is well
    failures: int  # in a row


class Position(msgspec.Struct, frozen=True, array_like=True):
    """A folder as it was when all its messages had been dealt with."""

    validity: int
    next_uid: int
    messages: int = 0
    unseen: int = 0
    modseq: int = 0  # 0 on a server without CONDSTORE
    role: str = ""
    passed: int = 0  # messages that came and went unseen, and may be found elsewhere by the next visit


class Progress(msgspec.Struct):
    account: str
    owner: str
    tried: float = 0.0
    synced: float | None = None
    error: str = ""
    failures: int = 0
    since: float = 0.0
    due: float | None = None
    files_tagged: bool = True
    folders: dict[str, Position] = {}


class Sighting(NamedTuple):
    copy: int
    folder: str
    uid: int
    junk: bool
    tagged: bool
    taught: int
    noticed: float
    read_at: float | None


def _upsert(table: str, columns: Sequence[str], key: str) -> str:
    changes = ", ".join(f"{column} = excluded.{column}" for column in columns)
    return f"{insert(table, columns)} ON CONFLICT ({key}) DO UPDATE SET {changes}"


class SyncState:
    def __init__(self, database: Database) -> None:
        self._database = database

    def status(self, owner: str | None = None) -> list[SyncStatus]:
        """Return the last sync and error of every account, or of one user's."""
        where, values = ("", ()) if owner is None else ("WHERE owner = ?", (owner,))
        sql = f"SELECT {', '.join(SyncStatus._fields)} FROM sync_accounts {where} ORDER BY owner, account"
        return [SyncStatus(*row) for row in self._database.query(sql, values)]

    def progress(self, account: str, owner: str) -> Progress:
        """Return what was saved for the account, or a fresh start."""
        columns = ", ".join(Progress.__struct_fields__[2:])
        rows = self._database.query(f"SELECT {columns} FROM sync_accounts WHERE account = ?", (account,))
        if not rows:
            return Progress(account, owner)
        progress = Progress(account, owner, *rows[0][:-2], bool(rows[0][-2]))  # type: ignore[call-arg]
        progress.folders = msgspec.json.decode(rows[0][-1], type=dict[str, Position])
        return progress

    def sightings(self, account: str) -> list[Sighting]:
        sql = f"SELECT {', '.join(Sighting._fields)} FROM sync_messages WHERE account = ?"
        return [
            Sighting(copy, folder, uid, bool(junk), bool(tagged), *rest)
            for copy, folder, uid, junk, tagged, *rest in self._database.query(sql, (account,))
        ]

    def save(self, progress: Progress, sightings: Sequence[Sighting] = ()) -> None:
        """Save both or neither."""
        row = (*msgspec.structs.astuple(progress)[:-1], msgspec.json.encode(progress.folders).decode())
        with self._database.transaction():
            self._database.execute(_upsert("sync_accounts", Progress.__struct_fields__, "account"), row)
            if sightings:
                self._database.execute_many(
                    _upsert("sync_messages", ("account", *Sighting._fields), "account, copy"),
                    [(progress.account, *sighting) for sighting in sightings],
                )

    def trim(self, account: str) -> None:
        """Forget the account's messages that are too many."""
        with self._database.transaction():
            self._database.execute(
                "DELETE FROM sync_messages WHERE account = ? AND copy IN (SELECT copy FROM ("
                " SELECT copy, row_number() OVER ("
                "  PARTITION BY junk ORDER BY folder = '', noticed DESC, uid DESC) AS nth"
                " FROM sync_messages WHERE account = ?) AS ranked WHERE nth > ?)",
                (account, account, MOST_MESSAGES),
            )

    def expire(self, now: float) -> None:
        """Forget messages that are watched no more, and accounts that have long left the settings."""
        with self._database.transaction():
            self._database.execute(
                "DELETE FROM sync_messages WHERE noticed < ? AND (junk = 0 OR folder = '')",
                (now - WATCH_SECONDS,),
            )
        self._delete("tried < ?", now - WATCH_SECONDS)

    def reset(self) -> None:
        """Make every account's next sync a first sync. Where messages were stays known."""
        with self._database.transaction():
            self._database.execute("UPDATE sync_accounts SET synced = NULL, due = NULL, folders = '{}'")
            self._database.execute("UPDATE sync_messages SET folder = '', taught = 0")

    def erase(self, owner: str) -> None:
        self._delete("owner = ?", owner)

    def _delete(self, condition: str, value: object) -> None:
        accounts = f"FROM sync_accounts WHERE {condition}"
        with self._database.transaction():
            self._database.execute(
                f"DELETE FROM sync_messages WHERE account IN (SELECT account {accounts})", (value,)
            )
            self._database.execute(f"DELETE {accounts}", (value,))
