"""What other thresholds would have done with the same mail. Mail that nobody reviewed stays unknown."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nbmilter.engine.verdict import log_odds
from nbmilter.report.outcomes import Outcomes, Truth

THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.97, 0.99, 0.999)
ENOUGH_REVIEWS = 20  # of messages that score within the range of those thresholds
FALSE_POSITIVE_COST = 10  # in missed spam
_ENOUGH_MISTAKES = 5  # avoided; fewer may be one sender's bad day


@dataclass(frozen=True, slots=True)
class Alternative:
    """How many more messages of each kind this threshold would have flagged; fewer if negative."""

    threshold: float
    good: int
    spam: int
    unknown: int


@dataclass(frozen=True, slots=True)
class Advice:
    threshold: float  # the one in force
    reviewed: int  # messages near it whose kind is known
    enough: bool
    alternatives: tuple[Alternative, ...]
    recommended: float | None
    text: str


def advise(outcomes: Outcomes, threshold: float, governed: NDArray[np.bool_]) -> Advice:
    """`governed` says for each mailbox whether this threshold applies to it."""
    rows = outcomes.rows
    edges = sorted({*THRESHOLDS, threshold})
    cuts = np.array([log_odds(edge) for edge in edges], np.float32)
    near = np.flatnonzero((rows["score"] >= cuts[0]) & (rows["score"] < cuts[-1]))
    near = near[governed[rows["mailbox"][near]] & ~rows["cold"][near]]
    bands = cuts.searchsorted(rows["score"][near], "right")
    table = np.bincount(bands * len(Truth) + outcomes.truth[near], minlength=len(edges) * len(Truth))
    below = table.reshape(-1, len(Truth)).cumsum(0)[:, [Truth.HAM, Truth.SPAM, Truth.UNKNOWN]]
    changes = (below[edges.index(threshold)] - below).tolist()
    others = tuple(
        Alternative(e, *change) for e, change in zip(edges, changes, strict=True) if e != threshold
    )

    reviewed = int(np.count_nonzero(outcomes.truth[near]))
    best = max(others, key=lambda other: (_sure_gain(other), -abs(other.threshold - threshold)))
    enough, recommended = reviewed >= ENOUGH_REVIEWS, None
    if not enough:
        text = (
            f"Too little to go on: people have reviewed {reviewed} of the messages that scored near the "
            f"threshold, and advice takes {ENOUGH_REVIEWS}."
        )
    elif _sure_gain(best) > 0:
        recommended, text = (
            best.threshold,
            f"Consider `threshold: {best.threshold}`. {_told(best, threshold)}",
        )
    else:
        text = f"Keep the threshold at {threshold}: no other is clearly better on this mail."
    return Advice(threshold, reviewed, enough, others, recommended, text)


def _sure_gain(other: Alternative) -> int:
    """Return what the change would have saved, were every unknown message of the kind that it hurts."""
    if max(-other.good, other.spam) < _ENOUGH_MISTAKES:
        return 0
    unknown = FALSE_POSITIVE_COST * other.unknown if other.unknown > 0 else -other.unknown
    return other.spam - FALSE_POSITIVE_COST * other.good - unknown


def _told(other: Alternative, threshold: float) -> str:
    good, spam = ("fewer", "more") if other.threshold > threshold else ("more", "fewer")
    return (
        f"At {other.threshold} you would have tagged {abs(other.good):,} {good} good messages and missed "
        f"{abs(other.spam):,} {spam} spam. It would also change the verdict on {abs(other.unknown):,} "
        "that nobody reviewed."
    )
