"""Joins each verdict to what people later said of the message, and counts the results."""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbmilter.report.rates import Rate
from nbmilter.store import Store
from nbmilter.store.blocks import ACTIONS, Facts, message_keys
from nbmilter.store.lessons.history import History
from nbmilter.store.lessons.ledger import Rank
from nbmilter.store.selection import Selection

_CLOCK_SKEW = 300.0  # seconds by which one host's lesson may seem to precede another's verdict
_SIEVE_BITS = 22
_ADMIN, _STRANGER = 1 << 32, 1 << 33  # in place of a mailbox's number


class Truth(IntEnum):
    UNKNOWN = 0
    HAM = 1
    SPAM = 2


@dataclass(frozen=True, slots=True)
class VerdictTally:
    """Counts of verdicts, one for each recipient. Flagged mail was tagged, held or refused as spam."""

    messages: int
    delivered: int
    tagged: int
    quarantined: int
    refused: int
    flagged: int
    unreviewed: int  # flagged, and nobody has said whether rightly
    false_positives: Rate  # flagged and then corrected, of all mail that is good as far as anyone has said
    misses: Rate  # not flagged and then corrected, of all that is spam as far as anyone has said


@dataclass(frozen=True, slots=True)
class Outcomes:
    rows: NDArray[np.void]  # of `blocks.FACT`
    owners: list[str]  # by mailbox number
    truth: NDArray[np.uint8]
    _kinds: NDArray[np.uint8]  # action, flagged and truth in one number

    def tally(self) -> VerdictTally:
        return self.tallies(np.zeros(len(self.rows), np.intp), 1)[0]

    def tallies(self, groups: NDArray[Any], count: int) -> list[VerdictTally]:
        """Tally each of `count` groups, given every verdict's group."""
        kinds = len(ACTIONS) * 2 * len(Truth)
        table = np.bincount(groups * kinds + self._kinds, minlength=count * kinds)
        table = table.reshape(count, len(ACTIONS), 2, len(Truth))
        return list(map(_tally, table.sum((2, 3)).tolist(), table.sum(1).tolist()))


def _tally(actions: list[int], truths: list[list[int]]) -> VerdictTally:
    passed, flagged = truths
    wrong, missed = flagged[Truth.HAM], passed[Truth.SPAM]
    delivered, tagged, quarantined, refused = actions
    return VerdictTally(
        *(sum(actions), delivered, tagged, quarantined, refused, sum(flagged), flagged[Truth.UNKNOWN]),
        Rate.measured(wrong, sum(passed) - missed + wrong),
        Rate.measured(missed, sum(flagged) - wrong + missed),
    )


def outcomes(store: Store, selection: Selection) -> Outcomes:
    facts = store.verdicts.facts(selection)
    rows = facts.rows
    truth = _truth(facts, History(store.database))
    return Outcomes(rows, facts.owners, truth, (rows["action"] * 2 + rows["flagged"]) * len(Truth) + truth)


def _truth(facts: Facts, history: History) -> NDArray[np.uint8]:
    """Take the recipient's own word, or else the admin's. Anyone's serves for mail to several mailboxes."""
    truth = np.zeros(len(facts.rows), np.uint8)
    reviews = history.reviews(float(facts.rows["at"].min()) - _CLOCK_SKEW) if len(truth) else []
    if not reviews:
        return truth
    numbers = defaultdict(
        lambda: _STRANGER, {owner: n for n, owner in enumerate(facts.owners)} | {"": _ADMIN}
    )
    messages = message_keys([review[0] for review in reviews])
    teachers = np.array([numbers[review[1]] for review in reviews], np.uint64)
    spam, rank, learnt = (np.array([review[column] for review in reviews]) for column in (2, 3, 4))

    # Most verdicts have no lesson. A bit table sets those aside much faster than a search would.
    sieve = np.zeros(1 << _SIEVE_BITS, bool)
    sieve[messages >> (64 - _SIEVE_BITS)] = True
    places = np.flatnonzero(sieve[facts.rows["message"] >> (64 - _SIEVE_BITS)])
    places = places[facts.rows["message"][places].argsort()]
    rows = facts.rows.take(places)

    shared = np.array([not owner for owner in facts.owners])[rows["mailbox"]]
    keys = messages ^ teachers
    strongest_first = np.argsort(-rank, kind="stable")
    anybody = _find(messages[strongest_first], rows["message"][shared])
    lesson = _find(keys, rows["message"] ^ rows["mailbox"])
    lesson[lesson < 0] = _find(keys, rows["message"][lesson < 0] ^ np.uint64(_ADMIN))
    lesson[shared] = np.where(anybody < 0, -1, strongest_first[anybody])

    # Reading spam and leaving it in Junk confirms a verdict, but is too little to overturn one.
    counts = (lesson >= 0) & (learnt[lesson] >= rows["at"] - _CLOCK_SKEW)
    counts &= (rank[lesson] > Rank.WEAK) | rows["flagged"]
    truth[places[counts]] = np.where(spam[lesson[counts]], Truth.SPAM, Truth.HAM)
    return truth


def _find(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return where each wanted value first occurs in keys, or -1."""
    order = keys.argsort(kind="stable")
    found = order[keys[order].searchsorted(wanted).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)
