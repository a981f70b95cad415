"""Web sessions that were ended early. A session is a signed cookie, so only its end needs a row."""

from nbmilter.store.sql.database import Database


class Logouts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def __contains__(self, session: str) -> bool:
        return bool(self._database.query("SELECT 1 FROM logouts WHERE session = ?", (session,)))

    def add(self, session: str, now: float, until: float) -> None:
        with self._database.transaction():
            self._database.execute("DELETE FROM logouts WHERE until < ?", (now,))
            self._database.execute(
                "INSERT INTO logouts VALUES (?, ?) ON CONFLICT DO NOTHING", (session, until)
            )
