"""One transaction on the ledger, made together with the same change to this process's counts."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from nbmilter.bayes.classifier import Weight
from nbmilter.bayes.pool import POOL_SIZE
from nbmilter.bayes.training import Step
from nbmilter.engine.replica import Replica
from nbmilter.store.lessons.ledger import Ledger, LessonRow, Standing, StepRow

Key = TypeVar("Key")


@contextmanager
def revise(ledger: Ledger, replica: Replica, *, catch_up: bool = True) -> Iterator["Revision"]:
    """Take the ledger's lock, bring the counts up to date, and commit what the block does."""
    with replica.lock:
        with ledger.writing():
            if catch_up:
                replica.catch_up()
            revision = Revision(ledger, replica)
            replica.sound = False  # until the commit: a failure leaves the counts ahead of the ledger
            yield revision
            revision.flush()
            ledger.set_head(revision.head)
        replica.advance(revision.head, revision.model)


class Revision:
    def __init__(self, ledger: Ledger, replica: Replica) -> None:
        head = ledger.head()
        self.head = dataclasses.replace(head, position=head.position + 1, model=replica.model.signature)
        self.start = head.position
        self.model = replica.model
        self._ledger = ledger
        self._replica = replica
        self._lessons: list[LessonRow] = []
        self._extracts: dict[int, bytes] = {}
        self._steps: list[StepRow] = []

    def add_lesson(self, lesson: LessonRow) -> None:
        self._lessons.append(lesson)
        self._count([lesson], 1)

    def add_extract(self, lesson: int, packed: bytes) -> None:
        self._extracts[lesson] = packed

    def add_step(self, step: Step, cause: int) -> None:
        """Record a step that the trainer has already added to the counts."""
        self.head.position += 1
        self._steps.append(StepRow(self.head.position, step.lesson, cause, step.spam, step.weight))

    def set_standing(self, lessons: Sequence[LessonRow], standing: Standing) -> int:
        """Retiring takes out the lessons' own steps and the rehearsals that they caused. Return how many."""
        self.flush()
        ids = [lesson.id for lesson in lessons]
        undone = self.undo(self._ledger.steps_of(ids))
        self._ledger.set_standing(ids, standing, self.head.position)
        self._count([row for row in lessons if row.standing == Standing.LIVE], -1)
        self._count(lessons, standing is Standing.LIVE)
        return undone

    def undo(self, steps: Iterable[StepRow]) -> int:
        self.flush()
        for (lesson, cause, spam), weight in net(
            ((s.lesson, s.cause, s.spam), s.weight) for s in steps
        ).items():
            self.add_step(Step(lesson, spam, tuple(-part for part in weight)), cause)
        self._replica.apply(self._steps, self.model)
        return len(self._steps)

    def start_afresh(self) -> None:
        """Drop every step. The new counts are built aside, so mail is scored by the old until the commit."""
        self.flush()
        self._ledger.clear_steps()
        self.model = self._replica.empty_model()

    def checkpoint(self, *, reload: bool = False) -> None:
        """Save the counts, and erase what only a replay of the steps so far would have needed."""
        self.flush()
        if self._ledger.erase_retired(self.head.checkpointed) or reload:
            self.head.horizon = self.head.position
        for spam in (False, True):
            if len(pool := self._ledger.pool(spam, POOL_SIZE)) == POOL_SIZE:
                self._ledger.erase_idle_extracts(spam, before=pool[0].id)
        self._ledger.set_checkpoint(self._replica.packed_counts(self.model))
        self.head.checkpointed = self.head.position

    def flush(self) -> None:
        """Write what has been added, so that queries see it."""
        self._ledger.add(self._lessons, self._extracts, self._steps)
        self._lessons, self._extracts, self._steps = [], {}, []

    def _count(self, lessons: Sequence[LessonRow], change: int) -> None:
        spam = sum(lesson.spam for lesson in lessons)
        self.head.spam += change * spam
        self.head.ham += change * (len(lessons) - spam)


def net(weights: Iterable[tuple[Key, Weight]]) -> dict[Key, Weight]:
    """Sum the weights under each key, and leave out those that have been undone."""
    totals: dict[Key, Weight] = {}
    for key, weight in weights:
        totals[key] = tuple(map(sum, zip(weight, totals[key], strict=True))) if key in totals else weight
    return {key: total for key, total in totals.items() if any(total)}
