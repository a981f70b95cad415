"""Which of a mailbox's messages a first sync learns, and in what order. No I/O.

Junk holds a month and Archive ten years. Taught all of both, a model would learn dates and old relays' names.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from nbmilter.imap.folders import Role
from nbmilter.store.sync import WATCH_SECONDS

_DAY = 86400
_SHORTEST = 30 * _DAY
_LONGEST = 365 * _DAY


class Candidate(NamedTuple):
    received: float
    folder: str
    uid: int
    role: Role
    teaches: bool  # as far as its flags tell


class FirstSyncPlan(NamedTuple):
    since: float
    lessons: list[Candidate]  # the classes mixed evenly, each oldest first
    watched: list[Candidate]  # these teach nothing now, but may be read or moved later


def plan(candidates: Sequence[Candidate], most: int, now: float) -> FirstSyncPlan:
    """Choose at most `most` lessons, with both classes from one period."""
    ordered = sorted(candidates)
    junk = [each for each in ordered if each.role is Role.JUNK][-most:]
    good = [each for each in ordered if each.teaches and not (each.role.holds_spam or each.role.dedicated)]
    newest = min(now, max((each.received for each in junk[-1:] + good[-1:]), default=now))
    starts = [_start(each, newest) for each in (junk[-(most // 2) :], good) if each]
    since = min(max([newest - _LONGEST, *starts]), newest - _SHORTEST)

    # What someone has put in a dedicated folder is meant to be learnt, whatever its age.
    spam = [each for each in ordered if each.role is Role.SPAM] + [e for e in junk if e.received >= since]
    ham = [each for each in ordered if each.role is Role.HAM] + [e for e in good if e.received >= since]
    spam = _sample(spam, max(most // 2, most - len(ham)))
    ham = _sample(ham, most - len(spam))
    places = [((nth + 0.5) / len(side), each) for side in (spam, ham) for nth, each in enumerate(side)]

    chosen = {*spam, *ham}
    recent = [
        each
        for each in ordered
        if each.role in (Role.ORDINARY, Role.UNKNOWN) and each.received > now - WATCH_SECONDS
    ]
    waiting = [each for each in recent if not each.teaches][-most:]
    return FirstSyncPlan(
        since, [each for _, each in sorted(places)], waiting + [e for e in junk if e not in chosen]
    )


def _start(side: Sequence[Candidate], newest: float) -> float:
    """Say when a class begins, unmoved by a few strays from long ago."""
    early = side[len(side) // 10].received
    return early - (newest - early) / 4


def _sample(side: list[Candidate], size: int) -> list[Candidate]:
    """Choose over the whole period, and in a way that a resumed sync repeats."""
    side.sort(key=lambda each: (not each.role.dedicated, zlib.crc32(f"{each.uid} {each.folder}".encode())))
    return sorted(side[:size])
