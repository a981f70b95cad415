"""The format versions. `formats/N/` holds the SQL, in PostgreSQL's spelling, that leads from N-1 to N."""

import re
import secrets
from pathlib import Path

from nbmilter.errors import StoreError
from nbmilter.store.sql.database import Database

FORMAT = 2


def version(database: Database) -> int:
    """Return the database's format, 0 if it is empty. Refuse one that we would not understand."""
    found: int = database.value("SELECT version FROM format") if "format" in database.tables() else 0
    if found > FORMAT:
        raise StoreError(
            f"{database.name} has format {found}, written by a newer nbmilter; this one reads up to "
            f"format {FORMAT}. It was left untouched. Upgrade nbmilter, or restore an older backup."
        )
    return found


def ensure(database: Database) -> None:
    found = version(database)
    database.prepare()
    if found < FORMAT:
        database.migrate()


def upgrade(database: Database, to: int, spellings: dict[str, str]) -> None:
    """Apply one format's statements, inside the caller's transaction."""
    for script in sorted((Path(__file__).parent / "formats" / str(to)).glob("*.sql")):
        sql = re.sub(r"--.*", "", script.read_text())
        for theirs, ours in spellings.items():
            sql = sql.replace(theirs, ours)
        for statement in filter(str.strip, sql.split(";")):
            database.execute(statement)
    if to == 1:
        database.execute("CREATE TABLE format (version INTEGER NOT NULL)")
        database.execute("INSERT INTO format VALUES (1)")
        database.execute(
            "INSERT INTO head VALUES (0, 0, 0, 0, 0, 0, NULL, NULL, '', ?)", (secrets.token_bytes(32),)
        )
    database.execute("UPDATE format SET version = ?", (to,))
