"""Keeps the ledger within its age and size, so that the model follows drift and old mail is erased."""

from nbmilter.config.storage import Retention
from nbmilter.engine.learning.teacher import Teacher
from nbmilter.store import Store
from nbmilter.store.lessons.ledger import LessonRow, Standing

DAY = 86400
# This many lessons of each class never expire. Of spam it is the newest: they grow scarce once the filter is
# good. Of ham it is those that looked most like spam, or the old spam would claim their senders and lists.
FLOOR = 500
# The oldest lessons carry the most weight, so few go at once and the pool is rehearsed after each round.
_ROUND_SHARE = 0.05
_ROUND_MOST = 2500  # of each class; bounds how long other writers wait
_CORRECTION_LIFE = 2


def expire(store: Store, teacher: Teacher, keep: Retention, now: float) -> int:
    """Expire what is due, and return how many lessons went."""
    life = keep.lesson_days * DAY
    cap = keep.lesson_megabytes * 1e6
    expired = 0
    # Every round makes all processes reload the counts, so wait until a day's or a tenth's worth is due.
    if _due(store, now - DAY, life):
        while count := _round(store, teacher, now, life):
            expired += count
    if store.ledger.size() > cap:
        while store.ledger.size() > 0.9 * cap and (count := _round(store, teacher, now + 1, 0)):
            expired += count
    return expired


def _due(store: Store, now: float, life: float) -> list[LessonRow]:
    head = store.ledger.head()
    due = []
    for spam, live in ((False, head.ham), (True, head.spam)):
        most = min(live - FLOOR, int(live * _ROUND_SHARE), _ROUND_MOST)
        if most > 0:
            due += store.ledger.oldest(spam, now - life, now - _CORRECTION_LIFE * life, most, spare=FLOOR)
    return due


def _round(store: Store, teacher: Teacher, now: float, life: float) -> int:
    with teacher.revising() as revision:
        if due := _due(store, now, life):
            teacher.retire(revision, due, Standing.EXPIRED)
            teacher.settle(revision)
            teacher.checkpoint(revision)
            store.ledger.drop_retired(before=min(lesson.learnt for lesson in due))
    return len(due)
