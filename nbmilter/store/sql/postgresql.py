"""The database that several hosts share. A lost connection is opened again on the next call.

Nothing is kept in a session between transactions, so a pooler may give each one another server connection.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict

from nbmilter.errors import SettingsError, StoreError
from nbmilter.store.sql import schema
from nbmilter.store.sql.database import WAIT_SECONDS, BusyError, Database, Row, in_batches

_Result = TypeVar("_Result")
_Cursor = psycopg.Cursor[Row]

# Unless the URL says otherwise, notice a dead server in seconds instead of TCP's many minutes.
_PATIENCE = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
# A host that dies while it holds a lock must not keep it from the others.
_KEEPALIVE = (
    "SET LOCAL tcp_keepalives_idle = 5; SET LOCAL tcp_keepalives_interval = 2; "
    "SET LOCAL tcp_keepalives_count = 3; SET LOCAL tcp_user_timeout = 10000"
)


class _BooleanAsInteger(Dumper):
    oid = psycopg.postgres.types["int2"].oid

    def dump(self, value: bool) -> bytes:
        return b"1" if value else b"0"


class _NumericAsNumber(Loader):
    """`sum` and `avg` give NUMERIC here, and plain numbers on SQLite."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


class PostgreSQL(Database):
    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            self._options = _PATIENCE | conninfo_to_dict(url)
        except psycopg.Error:
            self._options = {}
        # An unescaped "@" or "/" would put part of the password into the host's name, and so into errors.
        place = {key: str(self._options.get(key, "")) for key in ("host", "port", "dbname")}
        if not self._options or "@" in "".join(place.values()):
            raise SettingsError(
                "The database URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
                "and percent-encode any @, / or % in the password."
            )
        self.name = f'The PostgreSQL database "{place["dbname"]}" on {place["host"] or "this host"}'

    def _connect(self) -> psycopg.Connection[Row]:
        connection = psycopg.connect(autocommit=True, client_encoding="utf8", **self._options)  # type: ignore[arg-type]
        connection.adapters.register_dumper(bool, _BooleanAsInteger)
        connection.adapters.register_loader("numeric", _NumericAsNumber)
        connection.prepare_threshold = None
        self._thread.connection = connection
        return connection

    def _run(self, work: Callable[[_Cursor], _Result]) -> _Result:
        connection = getattr(self._thread, "connection", None)
        try:
            if connection:
                try:
                    return work(connection.cursor())
                except psycopg.Error:
                    # The server may have restarted since this thread last used it.
                    if self._inside or not connection.closed:
                        raise
            return work(self._connect().cursor())
        except psycopg.Error as error:
            cause = (error.diag.message_primary or str(error)).partition("\n")[0]
            kind = BusyError if isinstance(error, psycopg.errors.LockNotAvailable) else StoreError
            raise kind(f"{self.name} failed: {cause.rstrip('.')}.{_fix(cause)}") from None

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        return self._run(lambda cursor: cursor.execute(_spelt(sql), parameters).fetchall())

    def scan(self, sql: str) -> Iterator[list[Row]]:
        batches = in_batches(self._run(lambda cursor: cursor.stream(sql)))
        while batch := self._run(lambda _: next(batches, None)):
            yield batch

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        return self._run(lambda cursor: cursor.execute(_spelt(sql), parameters).rowcount)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._run(lambda cursor: cursor.executemany(_spelt(sql), rows))

    @contextmanager
    def _write(self, durable: bool, patience: float) -> Iterator[None]:
        # Every commit is as durable as the server is set up to make it: followers on other hosts
        # must never see a step that a restart then takes back.
        with self._begun("BEGIN ISOLATION LEVEL READ COMMITTED", patience):
            yield

    def _lock(self, name: str) -> None:
        self.execute(f"SELECT pg_advisory_xact_lock({zlib.crc32(name.encode())})")

    @contextmanager
    def _read(self) -> Iterator[None]:
        with self._begun("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"):
            yield

    @contextmanager
    def _begun(self, begin: str, patience: float = WAIT_SECONDS) -> Iterator[None]:
        self.execute(f"{begin}; SET LOCAL lock_timeout = {max(int(patience * 1000), 1)}; {_KEEPALIVE}")
        connection = self._thread.connection
        try:
            yield
            # If the connection is gone this must fail, not move to a new one.
            self._run(lambda _: connection.execute("COMMIT"))
        except BaseException:
            with suppress(psycopg.Error):
                connection.execute("ROLLBACK")
            raise

    def tables(self) -> list[str]:
        rows = self.query("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return [name for (name,) in rows]

    def migrate(self) -> None:
        with self.transaction(lock="format"):
            for number in range(schema.version(self) + 1, schema.FORMAT + 1):
                schema.upgrade(self, number, {})

    def resume_ids(self, table: str) -> None:
        serials = self.query(
            "SELECT column_name FROM information_schema.columns "
            "WHERE table_schema = current_schema() AND table_name = ? AND column_default LIKE 'nextval%'",
            (table,),
        )
        for (column,) in serials:
            self.query(
                f"SELECT setval(pg_get_serial_sequence(?, ?), max({column})) FROM {table}", (table, column)
            )

    def scrub(self) -> None:
        self.execute("VACUUM (SKIP_LOCKED) extracts, checkpoint")

    def purge(self) -> None:
        self.execute(
            "VACUUM (SKIP_LOCKED) extracts, checkpoint, lessons, verdicts, held_messages, held_copies"
        )

    def faults(self) -> list[str]:
        return []  # PostgreSQL reports a damaged page when it is read

    def size(self) -> int:
        return int(self.value("SELECT pg_database_size(current_database())"))

    def close(self) -> None:
        if connection := self._thread.__dict__.pop("connection", None):
            connection.close()


def _spelt(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _fix(cause: str) -> str:
    if "password" in cause or "role" in cause:
        return " Check the user and password in `database`."
    if "permission denied" in cause:
        return " Make the user the owner of the database."
    if "connection" in cause or "resolve" in cause:
        return " Check `database`, and that the server is running."
    if "No space left" in cause:
        return " Free some disk space on its server."
    return ""
