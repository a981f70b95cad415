"""Who must wait for their next digest. Which messages a digest listed is noted in the quarantine."""

from nbmilter.store.sql.database import Database


class DigestSchedule:
    def __init__(self, database: Database) -> None:
        self._database = database

    def waiting(self, now: float, longest: float) -> set[str]:
        """A wait of more than `longest` seconds was set by a wrong clock, and does not count."""
        rows = self._database.query(
            "SELECT owner FROM digests WHERE due > ? AND due <= ?", (now, now + longest)
        )
        return {owner for (owner,) in rows}

    def postpone(self, owner: str, until: float) -> None:
        with self._database.transaction():
            self._database.execute(
                "INSERT INTO digests VALUES (?, ?) ON CONFLICT (owner) DO UPDATE SET due = excluded.due",
                (owner, until),
            )

    def expire(self, now: float) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM digests WHERE due <= ?", (now,))

    def erase(self, owner: str) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM digests WHERE owner = ?", (owner,))
