"""Keeps the ledger within its age and size, so that the model follows drift and old mail is erased.

Each lesson lives between one and two times `lesson_days`, so that those of a first sync do not go at once.
"""

import math
from collections.abc import Callable

from nbmilter.config.storage import Retention
from nbmilter.engine.learning.coach import Coach
from nbmilter.store.lessons.ledger import Ledger, LessonRow, Standing

DAY = 86400
# The newest spam lessons never expire, as they grow scarce once the filter is good. As many of good mail are
# spared by the cap on size, but not by age: their text is private.
FLOOR = 500
_ROUND = 2500  # lessons of each class; bounds how long other writers wait


def expire(ledger: Ledger, coach: Coach, keep: Retention, now: float) -> None:
    life, cap = keep.lesson_days * DAY, keep.lesson_megabytes * 1e6
    # Every round makes all processes reload the counts, so wait until a day's or a tenth's worth is due.
    if _too_old(ledger, now - DAY, life):
        while _round(ledger, coach, lambda: _too_old(ledger, now, life)):
            pass
    if ledger.size() > cap:
        while ledger.size() > 0.9 * cap and _round(ledger, coach, lambda: _oldest_tenth(ledger)):
            pass


def _too_old(ledger: Ledger, now: float, life: float) -> list[LessonRow]:
    spare = ledger.head().spam - FLOOR
    ham, spam = (ledger.older_than(label, now, life, _ROUND) for label in (False, True))
    # Spam that was like good mail may have been good mail, so the floor does not keep it.
    return ham + [row for place, row in enumerate(spam) if place < spare or row.surprising]


def _oldest_tenth(ledger: Ledger) -> list[LessonRow]:
    head = ledger.head()
    most = (max(min(live - FLOOR, live // 10, _ROUND), 0) for live in (head.ham, head.spam))
    return [
        row for spam, count in enumerate(most) for row in ledger.older_than(bool(spam), math.inf, 0, count)
    ]


def _round(ledger: Ledger, coach: Coach, choose: Callable[[], list[LessonRow]]) -> bool:
    with coach.revising() as revision:
        if due := choose():
            revision.set_standing(due, Standing.EXPIRED)
            coach.load()
            coach.review(revision)
            revision.checkpoint()
            ledger.drop_retired(before=min(lesson.learnt for lesson in due))
    return bool(due)
