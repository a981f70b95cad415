"""What the ledger says about one user or one sender."""

from nbmilter.store.lessons.ledger import LESSONS, LessonRow
from nbmilter.store.sql.database import Database, Row


class SenderHistory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def corrections(self, owner: str, most: int) -> list[Row]:
        """Return (spam, learnt, score_before, four origin keys, sketch) of the newest, oldest first."""
        return self._database.query(
            "SELECT spam, learnt, score_before, list_mark, sender_mark, route_mark, verified_mark, sketch "
            "FROM lessons WHERE owner = ? AND rank = 2 AND standing = 'live' ORDER BY id DESC LIMIT ?",
            (owner, most),
        )[::-1]

    def kept(self, owner: str) -> dict[int, float]:
        """For each list or sender that the user has junked, say when the last mail that they kept came."""
        mark = "coalesce(list_mark, sender_mark)"
        rows = self._database.query(
            f"SELECT {mark}, max(received) FROM lessons "
            f"WHERE owner = ? AND spam = 0 AND rank < 2 AND standing = 'live' AND {mark} IN "
            f"(SELECT {mark} FROM lessons WHERE owner = ? AND rank = 2 AND spam = 1) GROUP BY 1",
            (owner, owner),
        )
        return dict(rows)

    def surprises(self, owner: str, spam: bool, most: int) -> list[bool]:
        """Say of the user's newest lessons with a label, oldest first, which were against the evidence."""
        rows = self._database.query(
            "SELECT surprising FROM lessons WHERE owner = ? AND spam = ? AND standing = 'live' "
            "ORDER BY id DESC LIMIT ?",
            (owner, spam, most),
        )
        return [bool(surprising) for (surprising,) in reversed(rows)]

    def against_the_evidence(self, spam: bool, *, but: str, most: int) -> list[LessonRow]:
        """Return other people's newest such lessons with a label, as far as they can still be taught."""
        rows = self._database.query(
            f"{LESSONS} WHERE surprising = 1 AND spam = ? AND owner <> ? AND rank > 0 AND standing = 'live' "
            "AND EXISTS (SELECT 1 FROM extracts WHERE lesson = id) ORDER BY id DESC LIMIT ?",
            (spam, but, most),
        )
        return [LessonRow(*row) for row in rows]

    def is_only_user(self, owner: str) -> bool:
        """The admin's lessons may be for users whom we do not know, unless the mailboxes are synced."""
        synced = {
            name for (name,) in self._database.query("SELECT DISTINCT owner FROM sync_accounts LIMIT 2")
        }
        others = ("owner > ?", "owner < ? AND owner > ''" if synced else "owner < ?")
        return synced <= {owner} and not any(
            self._database.value(
                f"SELECT 1 FROM lessons WHERE {other} AND standing = 'live' LIMIT 1", (owner,)
            )
            for other in others
        )

    def has_taught(self, owner: str) -> bool:
        """Lessons that were unlearnt count too."""
        return bool(self._database.value("SELECT 1 FROM lessons WHERE owner = ? LIMIT 1", (owner,)))

    def has_sent_ham(self, route_mark: int) -> bool:
        """Say whether a sender has sent good mail from this network. Being opened proves nothing."""
        return bool(
            self._database.value(
                "SELECT 1 FROM lessons WHERE route_mark = ? AND spam = 0 AND rank > 0 "
                "AND standing = 'live' LIMIT 1",
                (route_mark,),
            )
        )
