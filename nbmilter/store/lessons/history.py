"""Read-only questions that reports ask of the ledger."""

from collections import Counter
from dataclasses import dataclass, fields
from typing import NamedTuple

from nbmilter.store.selection import Selection, taught_by
from nbmilter.store.sql.database import Database, Row


@dataclass(frozen=True, slots=True)
class Taught:
    """A lesson, as people are shown it."""

    id: int
    learnt: float
    owner: str  # "" is the admin
    message: str
    label: str  # ham or spam
    source: str
    kind: str  # weak, ordinary or correction
    standing: str
    waiting: bool  # to be borne out; until then it changes only its user's verdicts


class ExtractSample(NamedTuple):
    owner: str
    sender_mark: int | None
    packed: bytes


_COMPUTED = {
    "waiting": "CASE credence WHEN 0 THEN 1 ELSE 0 END",
    "label": "CASE spam WHEN 1 THEN 'spam' ELSE 'ham' END",
    "kind": "CASE rank WHEN 0 THEN 'weak' WHEN 1 THEN 'ordinary' ELSE 'correction' END",
}
_TAUGHT = (
    f"SELECT {', '.join(_COMPUTED.get(field.name, field.name) for field in fields(Taught))} FROM lessons"
)


def _taught(row: Row) -> Taught:
    return Taught(*row[:-1], waiting=bool(row[-1]))  # type: ignore[misc]


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def lessons(
        self,
        selection: Selection,
        *,
        spam: bool | None = None,
        corrections: bool = False,
        retired: bool = False,
        limit: int | None = None,
    ) -> list[Taught]:
        """Return lessons, newest first: live ones, and with `retired` also those that were unlearnt."""
        where = taught_by(selection).add("spam = ?", spam)
        if corrections:
            where.add("rank = 2")
        if not retired:
            where.add("standing = 'live'")
        page = "" if limit is None else f"LIMIT {limit:d}"
        rows = self._database.query(f"{_TAUGHT} WHERE {where} ORDER BY id DESC {page}", where.parameters)
        return [_taught(row) for row in rows]

    def about(self, message: str) -> list[Taught]:
        return [
            _taught(row)
            for row in self._database.query(f"{_TAUGHT} WHERE message = ? ORDER BY id", (message,))
        ]

    def reviews(self, since: float) -> list[Row]:
        """Return (message, owner, spam, rank, learnt) of the lessons that show what a message really was.

        Mail that was merely read and left in INBOX is not among them: people open phishing too.
        """
        return self._database.query(
            "SELECT message, owner, spam, rank, learnt FROM lessons "
            "WHERE rank + spam > 0 AND learnt >= ? AND standing = 'live'",
            (since,),
        )

    def by_owner(self, selection: Selection) -> tuple[Counter[str], Counter[str]]:
        """Count each user's live lessons, and the corrections among them, whenever they were taught."""
        where = taught_by(Selection(user=selection.user, domain=selection.domain))

        def counted(condition: str) -> Counter[str]:
            sql = f"SELECT owner, count(*) FROM lessons WHERE {where} AND {condition} GROUP BY owner"
            return Counter(dict(self._database.query(sql, where.parameters)))

        with self._database.snapshot():
            return counted("1 = 1") - counted("standing <> 'live'"), counted("rank = 2 AND standing = 'live'")

    def samples(self, selection: Selection, spam: bool, most: int) -> list[ExtractSample]:
        """Return the newest extracts of a class. They are private mail: never show one."""
        where = taught_by(selection).add("spam = ? AND standing = 'live'", spam)
        rows = self._database.query(
            f"SELECT owner, sender_mark, packed FROM extracts JOIN lessons ON id = lesson WHERE {where} "
            "ORDER BY lesson DESC LIMIT ?",
            (*where.parameters, most),
        )
        return [ExtractSample(*row) for row in rows]

    def doubtful_spam(self, period: float, least: int) -> list[Row]:
        """Return (owner, learnt, surprising) of the spam lessons that count, in the ledger's last period.

        They are by owner and then oldest first, and only of those with at least so many surprising ones.
        """
        newest = self._database.value("SELECT learnt FROM lessons ORDER BY id DESC LIMIT 1") or 0
        recent = "FROM lessons WHERE spam = 1 AND credence > 0 AND standing = 'live' AND learnt > ?"
        return self._database.query(
            f"SELECT owner, learnt, surprising {recent} AND owner IN "
            f"(SELECT owner {recent} AND surprising = 1 GROUP BY owner HAVING count(*) >= ?) "
            "ORDER BY owner, id",
            (newest - period, newest - period, least),
        )

    def checkpoint_size(self) -> int:
        return self._database.value("SELECT length(counts) FROM checkpoint") or 0
