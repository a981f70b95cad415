"""What a lesson is, and which of two lessons about one message stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from nbmilter.bayes.personal import OriginKeys, sketch
from nbmilter.engine.reading import Reading
from nbmilter.store.lessons.ledger import LessonRow, Rank, Standing


class Source(StrEnum):
    """What a person did."""

    COMMAND = "command"  # `learn`, spamd's TELL or the library; a correction when it names a user
    RELEASED = "released"  # from quarantine
    MOVED = "moved"  # into or out of Junk
    ANSWERED = "answered"
    ARCHIVED = "archived"
    JUNK = "junk"  # found in Junk, where we did not put it
    FOLDER = "folder"  # found in a folder that is dedicated to spam or ham
    READ = "read"  # read and left where it was
    FILED = "filed"  # read, in a folder that may be a bin; it teaches only from a sender of good mail


class Outcome(StrEnum):
    LEARNT = "learnt"
    RELABELLED = "relabelled"  # it replaced the same user's other label
    KNOWN = "known"  # the same user has taught it already
    OVERRULED = "overruled"  # a stronger lesson says otherwise, it was forgotten, or it is our own digest


@dataclass(frozen=True, slots=True)
class Lesson:
    raw: bytes | Reading  # a message as stored, or `Engine.read`'s result for it
    spam: bool
    user: str = ""  # "" is the site's admin
    source: Source = Source.COMMAND
    received: float | None = None  # when the message arrived, if that is known


class PreparedLesson(NamedTuple):
    """A lesson with the slow work done, small enough to pass between processes."""

    identity: str
    packed: bytes  # its extract
    features: Any
    origin_keys: OriginKeys
    server: int | None
    filtered: bool
    sketch: bytes | None
    spam: bool
    owner: str
    source: Source
    received: float | None
    ours: bool

    @classmethod
    def of(cls, lesson: Lesson, reading: Reading, owner: str) -> "PreparedLesson":
        spam, extract = bool(lesson.spam), reading.extract
        return cls(
            *(reading.identity, extract.pack(), reading.features, reading.origin_keys, reading.server),
            filtered=reading.filtered,
            sketch=sketch(extract.text) if spam else None,
            spam=spam,
            owner=owner,
            source=lesson.source,
            received=lesson.received,
            ours=reading.ours,
        )


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Outcome
    spam: bool
    score: float  # the site's log-odds just before this lesson
    trained: bool  # whether the site then had enough lessons for that score to count


ASKED_FOR = (Source.COMMAND, Source.RELEASED)  # as opposed to found by a sync
UNCLAIMED = (Source.READ, Source.FILED)


def rank_of(source: Source, owner: str) -> Rank:
    if source in UNCLAIMED:
        return Rank.WEAK
    if owner and source in (*ASKED_FOR, Source.MOVED):
        return Rank.CORRECTION
    return Rank.ORDINARY


def weigh_against(
    earlier: Sequence[LessonRow], owner: str, spam: bool, source: Source
) -> tuple[Outcome, list[LessonRow]]:
    """Decide a new lesson's fate from the others about its message. Also return those that it displaces."""
    rank = rank_of(source, owner)
    live = [row for row in earlier if row.standing == Standing.LIVE]
    opposed = [row for row in live if row.spam != spam]
    if rank is Rank.WEAK and any(row.rank == Rank.CORRECTION for row in opposed):
        return Outcome.OVERRULED, []
    outvoted = [
        row for row in opposed if rank is Rank.CORRECTION and row.rank == Rank.WEAK and row.owner != owner
    ]
    own = max((row for row in earlier if row.owner == owner), default=None)
    if own is None or own.standing in (Standing.REPLACED, Standing.EXPIRED):
        return Outcome.LEARNT, outvoted
    if own.standing == Standing.FORGOTTEN:
        # A sync keeps finding the message where it was. Only a new decision teaches it again.
        anew = source in ASKED_FOR or (source is Source.MOVED and own.spam != spam)
        return (Outcome.LEARNT, outvoted) if anew else (Outcome.OVERRULED, [])
    displaced = [row for row in live if row.owner == owner] + outvoted
    if own.spam == spam:
        return (Outcome.LEARNT, displaced) if rank > own.rank else (Outcome.KNOWN, [])
    return (Outcome.RELABELLED, displaced) if rank >= own.rank else (Outcome.OVERRULED, [])
