"""Who must wait for their next digest. Which messages a digest listed is noted in the quarantine."""

from nbmilter.store.database import Database


class DigestSchedule:
    def __init__(self, database: Database) -> None:
        self._database = database

    def waiting(self, now: float) -> set[str]:
        return {owner for (owner,) in self._database.query("SELECT owner FROM digests WHERE due > ?", (now,))}

    def postpone(self, owner: str, now: float, seconds: float) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM digests WHERE due <= ? OR owner = ?", (now, owner))
            self._database.execute(
                "INSERT INTO digests VALUES (?, ?) ON CONFLICT DO NOTHING", (owner, now + seconds)
            )

    def erase(self, owner: str) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM digests WHERE owner = ?", (owner,))
