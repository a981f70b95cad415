"""What the ledger says about one user or one sender."""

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

    def surprises(self, owner: str, most: int) -> list[Row]:
        """Return (learnt, surprising) of the user's newest live lessons, oldest first."""
        return self._database.query(
            "SELECT learnt, surprising FROM lessons WHERE owner = ? AND standing = 'live' "
            "ORDER BY id DESC LIMIT ?",
            (owner, most),
        )[::-1]

    def lessons(self, owner: str) -> int:
        return int(
            self._database.value(
                "SELECT count(*) FROM lessons WHERE owner = ? AND standing = 'live'", (owner,)
            )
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
