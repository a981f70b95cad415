"""Verdicts packed into arrays, a few thousand to a row.

SQL takes seconds to group a million rows, and each index that would help slows every insert. A million
packed verdicts are read and counted in a tenth of a second, exactly, for any period, domain or user.
The layouts here are part of the database's format.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from nbmilter.store.selection import Selection, domain_of
from nbmilter.store.sql.database import Row

ACTIONS = ("deliver", "tag", "quarantine", "refuse")
COLD = "too few lessons"
NO_RIVAL = -1
SHORT_IDENTITY = 10  # characters of an identity that people are shown, and that find it

FACT = np.dtype(
    [
        ("at", "<f8"),
        ("message", "<u8"),  # see `message_keys`
        ("mailbox", "<u4"),  # an index into the mailboxes that come with the facts
        ("score", "<f4"),
        ("action", "u1"),  # an index into ACTIONS
        ("flagged", "?"),  # called spam, and treated so
        ("cold", "?"),  # the model had too few lessons to act on its score
        ("dry", "?"),
        ("rival", "i1"),
    ]
)
FACT_COLUMNS = "at, message, owner, recipient, score, action, label, reason, rival"
KEY_COLUMNS = "id, message, message_id, queue_id, sender, author, recipient, owner"
_KEYED = np.dtype([("id", "<i8"), ("keys", "<u4", 8)])
_IDENTITY = re.compile("[0-9a-f]{32}")
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], "<u8")


class Block(NamedTuple):
    mailboxes: str  # a JSON list of owners; "@domain" stands for its recipients with no single owner
    facts: bytes


@dataclass(frozen=True, slots=True)
class Facts:
    rows: NDArray[np.void]  # of FACT
    owners: list[str]  # by mailbox number; "" where there is no single owner


def message_keys(identities: Sequence[str]) -> NDArray[np.uint64]:
    """Hash identities to 64 bits, all at once."""
    words = np.array(identities, "S32").view("<u8").reshape(-1, len(_MIXERS))
    keys: NDArray[np.uint64] = (words ^ (words >> 28)) @ _MIXERS
    return keys


def pack_facts(rows: Sequence[Row]) -> Block:
    """Pack rows of FACT_COLUMNS."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    facts = np.array(
        [
            (
                at,
                0,
                numbers[owner or f"@{domain_of(recipient)}"],
                score,
                ACTIONS.index(action),
                label == "spam" and action != "deliver",
                reason == COLD,
                rival is not None,
                NO_RIVAL if rival is None else rival,
            )
            for at, _, owner, recipient, score, action, label, reason, rival in rows
        ],
        FACT,
    )
    facts["message"] = message_keys([row[1] for row in rows])
    return Block(json.dumps(list(numbers)), facts.tobytes())


def unpack_facts(blocks: Iterable[Sequence[Any]], selection: Selection) -> Facts:
    numbers: dict[str, int] = defaultdict(count().__next__)
    packed, renumbered = bytearray(), []
    for mailboxes, facts in blocks:
        ours = np.fromiter(map(numbers.__getitem__, json.loads(mailboxes)), np.uint32)
        renumbered.append(ours.take(np.frombuffer(facts, FACT)["mailbox"]))
        packed += facts
    rows = np.frombuffer(packed, FACT)
    rows["mailbox"] = np.concatenate(renumbered)
    owners = ["" if name.startswith("@") else name for name in numbers]
    chosen = [
        selection.user in (None, owner) and selection.domain in (None, domain_of(name))
        for name, owner in zip(numbers, owners, strict=True)
    ]
    wanted = np.array(chosen, bool).take(rows["mailbox"])
    if selection.since is not None:
        wanted &= rows["at"] >= selection.since
    if selection.until is not None:
        wanted &= rows["at"] < selection.until
    return Facts(rows if wanted.all() else rows.compress(wanted), owners)


def search_term(text: str) -> str:
    term = text.strip("<> ").lower()
    return term[:SHORT_IDENTITY] if _IDENTITY.fullmatch(term) else term


def search_terms(row: Row) -> list[str]:
    """Return all that a row of KEY_COLUMNS can be found by: those columns, and the author's domain."""
    return [*map(search_term, row[1:]), domain_of(row[5])]


def pack_keys(rows: Sequence[Row]) -> bytes:
    keyed = np.empty(len(rows), _KEYED)
    keyed["id"] = [row[0] for row in rows]
    keyed["keys"].flat[:] = [crc32(term.encode()) for row in rows for term in search_terms(row)]
    return keyed.tobytes()


def candidates(hashes: bytes, term: str) -> list[int]:
    """Return the ids, highest first, of the verdicts that may have the term. Hashes can collide."""
    keyed = np.frombuffer(hashes, _KEYED)
    found = np.flatnonzero(keyed["keys"] == crc32(term.encode())) // _KEYED["keys"].shape[0]
    return sorted(set(keyed["id"][found].tolist()), reverse=True)
