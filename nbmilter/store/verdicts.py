"""The bounded log of what was decided for each recipient.

Rows are the record. Each full run of them is also packed into a block, and the two change together.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from nbmilter.config.storage import Retention
from nbmilter.store import blocks
from nbmilter.store.selection import Selection, Where, domain_of, like
from nbmilter.store.sql.database import Database, Row, insert, placeholders
from nbmilter.text import printable

BLOCK_ROWS = 2000  # packing one takes about 10 ms, during which other writers wait
_BLOCKS_AT_ONCE = 25
_ROWS_AT_ONCE = 200
LOCK = "verdicts"  # makes ids commit in order, so that none turns up inside a packed run


class LoggedVerdict(NamedTuple):
    at: float
    message: str  # its identity, which joins it to the lessons that follow
    message_id: str
    queue_id: str
    sender: str  # of the envelope
    author: str  # the address in From
    subject: str
    client: str
    placement: str
    recipient: str
    owner: str  # "" where the recipient stands for several mailboxes
    score: float  # log-odds
    label: str  # ham, unsure or spam
    action: str  # what was really done: a `verdict.Action`
    reason: str  # what overruled the site's model, if anything did
    parts: bytes  # float32 log-odds, one for each group of features
    rival: bool | None  # in a dry run, whether the present filter called it spam
    milliseconds: float


_COLUMNS = ", ".join(LoggedVerdict._fields)


class VerdictLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, verdicts: Sequence[LoggedVerdict]) -> None:
        """Log verdicts, whose text must be `printable`."""
        for start in range(0, len(verdicts), BLOCK_ROWS):
            batch = verdicts[start : start + BLOCK_ROWS]
            with self._database.transaction(lock=LOCK):
                self._database.execute_many(insert("verdicts", LoggedVerdict._fields), batch)
                self._database.execute_many(
                    "INSERT INTO verdict_totals VALUES (?, ?) ON CONFLICT (action) "
                    "DO UPDATE SET verdicts = verdict_totals.verdicts + excluded.verdicts",
                    Counter(verdict.action for verdict in batch).items(),
                )
                first = self._database.value("SELECT min(id) FROM verdicts WHERE id > ?", (self._packed(),))
                if self._newest() >= (last := first + BLOCK_ROWS - 1):
                    self._pack(first, last)

    def totals(self) -> dict[str, int]:
        """Count every verdict ever logged, by action."""
        counted = self._database.query("SELECT action, verdicts FROM verdict_totals")
        return dict.fromkeys(blocks.ACTIONS, 0) | dict(counted)

    def facts(self, selection: Selection) -> blocks.Facts:
        where = _overlapping(selection)
        with self._database.snapshot():
            packed = self._database.query(
                f"SELECT mailboxes, facts FROM verdict_blocks WHERE {where}", where.parameters
            )
            loose = self._database.query(
                f"SELECT {blocks.FACT_COLUMNS} FROM verdicts WHERE id > ?", (self._packed(),)
            )
        return blocks.unpack_facts([*packed, blocks.pack_facts(loose)], selection)

    def find(self, term: str, selection: Selection, limit: int | None) -> list[LoggedVerdict]:
        """Return the newest verdicts with this Message-ID, queue id, identity, address or author's domain."""
        with self._database.snapshot():
            return list(islice(self.each(term, selection), limit))

    def each(self, term: str, selection: Selection) -> Iterator[LoggedVerdict]:
        """Yield what `find` returns. No transaction stays open, however slow the reader is."""
        if term := blocks.search_term(printable(term)).removeprefix("@"):
            yield from self._having(term, selection)

    def tagged(self, messages: Sequence[str], since: float | None = None) -> set[str]:
        """Return those of the identities that were delivered with a tag."""
        rows = self.facts(Selection(since=since)).rows
        tagged = rows["message"][(rows["action"] == blocks.ACTIONS.index("tag")) & ~rows["dry"]]
        keys = blocks.message_keys(messages)
        return set(compress(messages, np.isin(keys, tagged[np.isin(tagged, keys)])))

    def expire(self, now: float, keep: Retention) -> None:
        oldest, lowest = now - keep.verdict_days * 86400, self._newest() - keep.verdicts
        self._delete(
            "(at < ? OR id <= ?)", "earliest < ? OR first_id <= ?", (oldest, lowest), (oldest, lowest)
        )

    def erase(self, owner: str) -> None:
        self._delete("owner = ?", "mailboxes LIKE ? ESCAPE '!'", (owner,), (f"%{like(json.dumps(owner))}%",))

    def _newest(self) -> int:
        return self._database.value("SELECT max(id) FROM verdicts") or 0

    def _packed(self) -> int:
        """Return the id after which rows are in no block yet."""
        return self._database.value("SELECT max(last_id) FROM verdict_blocks") or 0

    def _pack(self, first: int, last: int) -> None:
        run = "FROM verdicts WHERE id BETWEEN ? AND ?"
        facts = self._database.query(f"SELECT {blocks.FACT_COLUMNS} {run}", (first, last))
        keys = self._database.query(f"SELECT {blocks.KEY_COLUMNS} {run}", (first, last))
        if facts:
            ids, times = [row[0] for row in keys], [row[0] for row in facts]
            self._database.execute(
                "INSERT INTO verdict_blocks VALUES (?, ?, ?, ?, ?, ?)",
                (max(ids), min(ids), min(times), max(times), *blocks.pack_facts(facts)),
            )
            self._database.execute(
                "INSERT INTO verdict_keys VALUES (?, ?)", (max(ids), blocks.pack_keys(keys))
            )

    def _delete(
        self, rows: str, their_blocks: str, row_values: Sequence[object], block_values: Sequence[object]
    ) -> None:
        """Delete rows, a block to a transaction. Loose ones go first, as they may be packed meanwhile."""

        def delete_loose() -> None:
            with self._database.transaction(lock=LOCK):
                self._database.execute(
                    f"DELETE FROM verdicts WHERE id > ? AND {rows}", (self._packed(), *row_values)
                )

        def delete_from(run: Row) -> None:
            with self._database.transaction(lock=LOCK):
                self._database.execute(
                    f"DELETE FROM verdicts WHERE id BETWEEN ? AND ? AND {rows}", (*run, *row_values)
                )
                for table in ("verdict_blocks", "verdict_keys"):
                    self._database.execute(f"DELETE FROM {table} WHERE last_id BETWEEN ? AND ?", run)
                self._pack(*run)

        self._database.freeing(delete_loose)
        for run in self._database.query(
            f"SELECT first_id, last_id FROM verdict_blocks WHERE {their_blocks} ORDER BY last_id",
            block_values,
        ):
            self._database.freeing(partial(delete_from, run))

    def _having(self, term: str, selection: Selection) -> Iterator[LoggedVerdict]:
        lowest = math.inf  # rows that are packed meanwhile come up a second time
        for hashes in self._hashes(selection):
            ids = [each for each in blocks.candidates(hashes, term) if each < lowest]
            lowest = ids[-1] if ids else lowest
            for start in range(0, len(ids), _ROWS_AT_ONCE):
                batch = ids[start : start + _ROWS_AT_ONCE]
                where = Where().add(f"id IN ({placeholders(batch)})", *batch).add("owner = ?", selection.user)
                where.add("at >= ?", selection.since).add("at < ?", selection.until)
                for row in self._database.query(
                    f"SELECT {_COLUMNS}, {blocks.KEY_COLUMNS} FROM verdicts WHERE {where} ORDER BY id DESC",
                    where.parameters,
                ):
                    verdict = LoggedVerdict._make(row[: len(LoggedVerdict._fields)])
                    domain = domain_of(verdict.owner or verdict.recipient)
                    if term in blocks.search_terms(row[len(verdict) :]) and selection.domain in (
                        None,
                        domain,
                    ):
                        yield verdict

    def _hashes(self, selection: Selection) -> Iterator[bytes]:
        """Yield the search keys, newest first, reading no more than is asked for."""
        loose = f"SELECT {blocks.KEY_COLUMNS} FROM verdicts WHERE id > ?"
        yield blocks.pack_keys(self._database.query(loose, (self._packed(),)))
        where = _overlapping(selection)
        listed = f"SELECT last_id FROM verdict_blocks WHERE {where} ORDER BY last_id DESC"
        ids = [last_id for (last_id,) in self._database.query(listed, where.parameters)]
        for start in range(0, len(ids), _BLOCKS_AT_ONCE):
            batch = ids[start : start + _BLOCKS_AT_ONCE]
            sql = f"SELECT hashes FROM verdict_keys WHERE last_id IN ({placeholders(batch)})"
            yield b"".join(hashes for (hashes,) in self._database.query(sql, batch))


def _overlapping(selection: Selection) -> Where:
    return Where().add("latest >= ?", selection.since).add("earliest < ?", selection.until)
