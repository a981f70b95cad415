"""Held mail. A copy is on disk before `hold` returns, and leaves only by release, deletion or age.

Holding never waits for a long transaction: the message then goes to the spool, and is collected later.
"""

import json
import secrets
import time
from base64 import b32encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, astuple, dataclass, fields, replace
from pathlib import Path
from typing import Literal

from nbmilter.config.storage import Retention
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store.selection import Selection, Where, domain_of, searchable
from nbmilter.store.spool import Parcel, Spool
from nbmilter.store.sql.database import WAIT_SECONDS, BusyError, Database, Row, insert, placeholders
from nbmilter.text import printable, shown

REFUSED = "refused"  # how the reason starts when the next hop would not take the copy
CLAIM_SECONDS = 900  # longer than a delivery can take; after a crash, the wait before another try
_ID_LENGTH = 12  # 60 random bits
# One transaction deletes at most this much, so that arriving mail does not wait for it.
_BATCH_COPIES = 100
_BATCH_BYTES = 4_000_000
_HOLD_PATIENCE = 0.2  # seconds; longer than an ordinary transaction
LOCK = "quarantine"
_UNCLAIMED = "claimed_until NOT BETWEEN ? AND ?"
_ORDERS = {"newest": "at DESC, id", "likeliest good": "score, at DESC, id"}


class NotHeldError(NbmilterError):
    """The copy is gone, never existed, or is being released by somebody else."""


@dataclass(frozen=True, slots=True)
class Copy:
    recipient: Recipient
    owner: str
    score: float  # log-odds


@dataclass(frozen=True, slots=True)
class HeldCopy:
    """What a list shows of one recipient's copy. All text is one printable line."""

    id: str
    at: float
    owner: str
    score: float
    size: int
    message: str
    recipient: str
    sender: str
    author: str
    subject: str
    reason: str

    @property
    def refused(self) -> bool:
        return self.reason.startswith(REFUSED)


@dataclass(frozen=True, slots=True)
class HeldMessage:
    raw: bytes
    envelope: Envelope  # with this copy's one recipient
    user: str
    copy: HeldCopy


@dataclass(frozen=True, slots=True, kw_only=True)
class Search(Selection):
    text: str = ""  # each of its words must occur in an address or the subject
    message: str | None = None
    refused: bool | None = None
    announced: bool | None = None


_LISTED = [field.name for field in fields(HeldCopy)]
_UNLISTED = ["stored", "domain", "refused", "announced", "claimed_until", "searchable", "exact_recipient"]
_COLUMNS = ", ".join(_LISTED)
_ALL = _LISTED + _UNLISTED


class Quarantine:
    """Methods that take `owner` treat anybody else's copy as one that does not exist."""

    def __init__(self, database: Database, keep: Retention, spool: Spool | None = None) -> None:
        self._database = database
        self._spool = spool
        self.keep = keep

    def hold(
        self,
        raw: bytes,
        envelope: Envelope,
        copies: Sequence[Copy],
        *,
        message: str,
        author: str,
        subject: str,
        reason: str,
        now: float,
    ) -> list[str]:
        """Keep all the copies and return their ids, or keep none and raise `StoreError`."""
        if not copies:
            return []
        stored, refused = _new_id(), reason.startswith(REFUSED)
        sender, author, subject, reason = map(shown, (envelope.sender, author, subject, reason))
        ids = [_new_id() for _ in copies]
        rows = []
        for held_id, copy in zip(ids, copies, strict=True):
            owner, to = printable(copy.owner), shown(copy.recipient.address)
            listed = (held_id, now, owner, copy.score, len(raw), message, to, sender, author, subject, reason)
            words = searchable(" ".join((to, sender, author, subject)))
            exact = json.dumps(astuple(copy.recipient))
            unlisted = (stored, domain_of(owner or to), refused, False, 0.0, words, exact)
            rows.append(dict(zip(_ALL, (*listed, *unlisted), strict=True)))
        parcel = Parcel(stored, json.dumps(asdict(replace(envelope, recipients=()))), raw, rows)
        self._database.keep_reserve()
        # While mail is in the spool the database is known to be busy, and waiting would only make a queue.
        spooled = self._spool.size() if self._spool else 0
        try:
            with self._database.transaction(
                lock=LOCK, durable=True, patience=0 if spooled else _HOLD_PATIENCE
            ):
                if not refused:
                    self._require_room(spooled + len(raw))
                self._insert(parcel)
        except BusyError:
            if not self._spool:
                raise
            if not refused:
                self._require_room(spooled + len(raw))
            self._spool.add(parcel)
        return ids

    def _require_room(self, size: int) -> None:
        if self.size() + size > self.keep.quarantine_megabytes * 1e6:
            raise StoreError("The quarantine is full. Delete held mail, or raise `quarantine_megabytes`.")

    def _insert(self, parcel: Parcel) -> None:
        self._database.execute(
            "INSERT INTO held_messages VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (parcel.stored, len(parcel.raw), parcel.envelope, parcel.raw),
        )
        rows = [[copy[column] for column in _ALL] for copy in parcel.copies]
        self._database.execute_many(insert("held_copies", _ALL), rows)
        self._grow(len(parcel.raw))

    def take(self, parcels: Iterable[Parcel], patience: float = WAIT_SECONDS) -> None:
        """Hold, in one transaction, those of the messages that are not held already."""
        with self._database.transaction(lock=LOCK, durable=True, patience=patience):
            for parcel in parcels:
                if not self._database.query("SELECT 1 FROM held_copies WHERE stored = ?", (parcel.stored,)):
                    self._insert(parcel)

    def collect(self, *, wait: bool = False) -> int:
        """Move mail from the spool into the database, and return how many messages are left there."""
        if not self._spool:
            return 0
        patience = WAIT_SECONDS if wait else _HOLD_PATIENCE
        with self._spool.locked(wait=wait) as names, nullcontext() if wait else suppress(BusyError):
            waiting = self._spool.parcels(names)
            while batch := _batch(waiting):
                self.take(batch.values(), patience)
                for path in batch:
                    path.unlink()
        self._spool.drop_drafts()
        return len(self._spool.names())

    def salvage(self) -> int:
        """Spool the mail of a displaced database for its successor, and return how many messages."""
        assert self._spool
        saved = 0
        with self._database.salvaging():
            for (stored,) in self._database.query("SELECT DISTINCT stored FROM held_copies"):
                try:
                    [(envelope, raw)] = self._database.query(
                        "SELECT envelope, raw FROM held_messages WHERE id = ?", (stored,)
                    )
                    rows = self._database.query(
                        f"SELECT {', '.join(_ALL)} FROM held_copies WHERE stored = ?", (stored,)
                    )
                except (StoreError, ValueError):
                    continue  # the rest of a damaged file may be readable
                self._spool.add(
                    Parcel(stored, envelope, raw, [dict(zip(_ALL, r, strict=True)) for r in rows])
                )
                saved += 1
        return saved

    def listed(self, held_id: str, owner: str | None = None) -> HeldCopy:
        where = Where().add("id = ?", held_id).add("owner = ?", owner)
        for row in self._database.query(
            f"SELECT {_COLUMNS} FROM held_copies WHERE {where}", where.parameters
        ):
            return HeldCopy(*row)
        raise NotHeldError(
            f'No message "{shown(held_id)}" is held. It may have been released, deleted or expired.'
        )

    def read(self, held_id: str, owner: str | None = None) -> HeldMessage:
        with self._database.snapshot():
            copy = self.listed(held_id, owner)
            [(raw, shared, recipient)] = self._database.query(
                "SELECT raw, envelope, exact_recipient FROM held_copies "
                "JOIN held_messages ON held_messages.id = stored WHERE held_copies.id = ?",
                (copy.id,),
            )
        envelope = Envelope(**json.loads(shared) | {"recipients": (Recipient(*json.loads(recipient)),)})
        return HeldMessage(raw, envelope, copy.owner, copy)

    @contextmanager
    def claim(self, held_id: str, owner: str | None = None) -> Iterator[HeldMessage]:
        """Give the copy to one caller to deliver. It is removed if the block ends well, and else stays."""
        held = self.read(held_id, owner)
        until = time.time() + CLAIM_SECONDS
        with self._database.transaction(lock=LOCK):
            if not self._database.execute(
                f"UPDATE held_copies SET claimed_until = ? WHERE id = ? AND {_UNCLAIMED}",
                (until, held_id, *_claims_in_force()),
            ):
                raise NotHeldError(
                    f'Message "{held_id}" is already being released. '
                    f"If it is still held in {CLAIM_SECONDS // 60} minutes, try again."
                )
        try:
            yield held
        except BaseException:
            with suppress(StoreError), self._database.transaction(lock=LOCK):  # else the claim runs out
                self._database.execute(
                    "UPDATE held_copies SET claimed_until = 0 WHERE id = ? AND claimed_until = ?",
                    (held_id, until),
                )
            raise
        with self._database.transaction(lock=LOCK, durable=True):
            self._remove_batch(Where().add("id = ?", held_id))

    def search(
        self,
        search: Search,
        *,
        order: Literal["newest", "likeliest good"] = "newest",
        limit: int | None = None,
        offset: int = 0,
    ) -> list[HeldCopy]:
        where = _matching(search)
        page = "" if limit is None else f"LIMIT {limit:d} OFFSET {offset:d}"
        sql = f"SELECT {_COLUMNS} FROM held_copies WHERE {where} ORDER BY {_ORDERS[order]} {page}"
        return [HeldCopy(*row) for row in self._database.query(sql, where.parameters)]

    def ids_of(self, messages: Sequence[str]) -> dict[tuple[str, str], str]:
        """Return the ids of these messages' copies, by identity and recipient."""
        sql = f"SELECT message, recipient, id FROM held_copies WHERE message IN ({placeholders(messages)})"
        return {row[:2]: row[2] for row in self._database.query(f"{sql} ORDER BY at", messages)}

    def count(self, search: Search) -> int:
        where = _matching(search)
        return int(self._database.value(f"SELECT count(*) FROM held_copies WHERE {where}", where.parameters))

    def count_by_owner(self, search: Search) -> dict[str, int]:
        where = _matching(search)
        sql = f"SELECT owner, count(*) FROM held_copies WHERE {where} GROUP BY owner"
        return dict(self._database.query(sql, where.parameters))

    def size(self) -> int:
        """Return the bytes of mail held."""
        return self._database.value("SELECT size FROM held_total") or 0

    def announce(self, ids: Sequence[str]) -> None:
        """Note that a digest has told of these copies."""
        for where in _by_ids(ids):
            with self._database.transaction(lock=LOCK):
                self._database.execute(
                    f"UPDATE held_copies SET announced = 1 WHERE {where}", where.parameters
                )

    def delete(self, ids: Sequence[str], owner: str | None = None) -> int:
        """Delete copies, but for any that are being released, and return how many went."""
        return sum(
            self._remove(where.add("owner = ?", owner).add(_UNCLAIMED, *_claims_in_force()))
            for where in _by_ids(ids)
        )

    def expire(self, now: float) -> int:
        oldest = now - self.keep.quarantine_days * 86400
        return self._remove(
            Where().add("at < ? AND refused = 0", oldest).add(_UNCLAIMED, *_claims_in_force())
        )

    def erase(self, owner: str) -> int:
        if self._spool:
            self._spool.drop_drafts(older=0)
        self.collect(wait=True)
        self.drop_strays()
        return self._remove(Where().add("owner = ?", owner))

    def drop_strays(self) -> None:
        """Delete the messages that no copy refers to, which only a restore leaves."""
        stray = "NOT EXISTS (SELECT 1 FROM held_copies WHERE stored = held_messages.id)"
        rows = self._database.query(f"SELECT id, size FROM held_messages WHERE {stray}")
        for ids in in_runs(rows):
            with self._database.transaction(lock=LOCK):
                self._database.execute(
                    f"DELETE FROM held_messages WHERE id IN ({placeholders(ids)}) AND {stray}", ids
                )

    def _remove(self, where: Where) -> int:
        def remove_some() -> int:
            with self._database.transaction(lock=LOCK):
                return self._remove_batch(where)

        return sum(iter(lambda: self._database.freeing(remove_some), 0))

    def _remove_batch(self, where: Where) -> int:
        ids, stored, weight = [], [], 0
        for held_id, its_message, size in self._database.query(
            f"SELECT id, stored, size FROM held_copies WHERE {where} LIMIT {_BATCH_COPIES}", where.parameters
        ):
            ids.append(held_id)
            stored.append(its_message)
            if (weight := weight + size) > _BATCH_BYTES:
                break
        if ids:
            self._database.execute(f"DELETE FROM held_copies WHERE id IN ({placeholders(ids)})", ids)
            freed = self._database.query(
                f"DELETE FROM held_messages WHERE id IN ({placeholders(stored)}) "
                "AND NOT EXISTS (SELECT 1 FROM held_copies WHERE stored = held_messages.id) RETURNING size",
                stored,
            )
            self._grow(-sum(size for (size,) in freed))
        return len(ids)

    def _grow(self, size: int) -> None:
        self._database.execute(
            "INSERT INTO held_total VALUES (1, ?) "
            "ON CONFLICT (one) DO UPDATE SET size = held_total.size + excluded.size",
            (size,),
        )


def in_runs(sized: Iterable[Row]) -> Iterator[list[str]]:
    """Split (id, size) of messages into lists of ids, each small enough for one transaction."""
    ids, weight = [], 0
    for stored, size in sized:
        ids.append(stored)
        if (weight := weight + size) > _BATCH_BYTES or len(ids) == _BATCH_COPIES:
            yield ids
            ids, weight = [], 0
    if ids:
        yield ids


def _batch(waiting: Iterator[tuple[Path, Parcel]]) -> dict[Path, Parcel]:
    batch, weight = {}, 0
    for path, parcel in waiting:
        batch[path] = parcel
        if (weight := weight + len(parcel.raw)) > _BATCH_BYTES or len(batch) == _BATCH_COPIES:
            break
    return batch


def _claims_in_force() -> tuple[float, float]:
    """A claim that ends later than any could was made by a wrong clock."""
    now = time.time()
    return now, now + 2 * CLAIM_SECONDS


def _new_id() -> str:
    return b32encode(secrets.token_bytes(10)).decode().lower()[:_ID_LENGTH]


def _by_ids(ids: Sequence[str]) -> Iterator[Where]:
    for start in range(0, len(ids), _BATCH_COPIES):
        batch = ids[start : start + _BATCH_COPIES]
        yield Where().add(f"id IN ({placeholders(batch)})", *batch)


def _matching(search: Search) -> Where:
    where = Where().select(search).add("message = ?", search.message)
    where.add("refused = ?", search.refused).add("announced = ?", search.announced)
    return where.containing("searchable", search.text)
