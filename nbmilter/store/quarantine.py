"""Held mail. A copy is on disk before `hold` returns, and leaves only by release, deletion or age."""

import json
import secrets
import time
from base64 import b32encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple, dataclass, fields, replace
from typing import Literal

from nbmilter.config.storage import Retention
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store.selection import Selection, Where, domain_of, searchable
from nbmilter.store.sql.database import Database, insert, placeholders
from nbmilter.text import printable, shown

REFUSED = "refused"  # how the reason starts when the next hop would not take the copy
CLAIM_SECONDS = 900  # longer than a delivery can take; after a crash, the wait before another try
_ID_LENGTH = 12  # 60 random bits
# One transaction deletes at most this much, so that arriving mail does not wait for it.
_BATCH_COPIES = 100
_BATCH_BYTES = 4_000_000
LOCK = "quarantine"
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


class Quarantine:
    """Methods that take `owner` treat anybody else's copy as one that does not exist."""

    def __init__(self, database: Database, keep: Retention) -> None:
        self._database = database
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
            rows.append((*listed, stored, domain_of(owner or to), refused, False, 0.0, words, exact))
        shared = json.dumps(asdict(replace(envelope, recipients=())))
        with self._database.transaction(lock=LOCK, durable=True):
            if not refused and self.size() + len(raw) > self.keep.quarantine_megabytes * 1e6:
                raise StoreError("The quarantine is full. Delete held mail, or raise `quarantine_megabytes`.")
            self._database.execute(
                "INSERT INTO held_messages VALUES (?, ?, ?, ?)", (stored, len(raw), shared, raw)
            )
            self._database.execute_many(insert("held_copies", _LISTED + _UNLISTED), rows)
            self._grow(len(raw))
        return ids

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
        now = time.time()
        until = now + CLAIM_SECONDS
        with self._database.transaction(lock=LOCK):
            if not self._database.execute(
                "UPDATE held_copies SET claimed_until = ? WHERE id = ? AND claimed_until <= ?",
                (until, held_id, now),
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
            self._remove(where.add("owner = ?", owner).add("claimed_until <= ?", time.time()))
            for where in _by_ids(ids)
        )

    def expire(self, now: float) -> int:
        oldest = now - self.keep.quarantine_days * 86400
        return self._remove(Where().add("at < ? AND refused = 0 AND claimed_until <= ?", oldest, now))

    def erase(self, owner: str) -> int:
        return self._remove(Where().add("owner = ?", owner))

    def _remove(self, where: Where) -> int:
        total = 0
        while True:
            with self._database.transaction(lock=LOCK):
                removed = self._remove_batch(where)
            if not removed:
                return total
            total += removed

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
