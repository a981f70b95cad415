"""One transaction on the ledger, made together with the same change to this process's counts."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from nbmilter.bayes import calibration, scarcity
from nbmilter.bayes.classifier import Weight
from nbmilter.bayes.training import POOL_SIZE, Pool, Step, Trainer
from nbmilter.engine.replica import Replica
from nbmilter.store import Store
from nbmilter.store.lessons.ledger import Head, LessonRow, Rank, Standing, StepRow
from nbmilter.store.selection import Selection

# The calibration is fitted to whole blocks of lessons. That keeps it cheap, and keeps it a function of
# the live lessons alone, so that forgetting restores it too.
_CALIBRATION_BLOCK = 64


@contextmanager
def revise(store: Store, replica: Replica, *, catch_up: bool = True) -> Iterator["Revision"]:
    """Take the ledger's lock, bring the counts up to date, and commit what the block does."""
    with replica.lock:
        with store.ledger.writing():
            if catch_up:
                replica.catch_up()
            revision = Revision(store, replica, store.ledger.head())
            replica.sound = False  # until the commit: a failure leaves the counts ahead of the ledger
            yield revision
            revision.finish()
        replica.advance(revision.head)


class Revision:
    def __init__(self, store: Store, replica: Replica, head: Head) -> None:
        self.head = dataclasses.replace(head, position=head.position + 1, model=replica.model.signature)
        self.start = head.position
        self.recalibrate = False
        self._ledger = store.ledger
        self._replica = replica
        self._blocks = (head.ham + head.spam) // _CALIBRATION_BLOCK
        self._lessons: list[LessonRow] = []
        self._steps: list[StepRow] = []

    @property
    def taught(self) -> tuple[int, int]:
        return self.head.ham, self.head.spam

    def next_id(self) -> int:
        self.head.last_lesson += 1
        return self.head.last_lesson

    def add_lesson(self, lesson: LessonRow) -> None:
        self._lessons.append(lesson)
        self._count(lesson, 1)

    def add_step(self, step: Step, cause: int) -> None:
        """Record a step that the trainer has already added to the counts."""
        self.head.position += 1
        self._steps.append(StepRow(self.head.position, step.lesson, cause, step.spam, step.weight))

    def retire(self, lessons: Sequence[LessonRow], standing: Standing) -> None:
        """Take out what live lessons put in: their own steps, and the rehearsals that they caused."""
        self.flush()
        ids = [lesson.id for lesson in lessons]
        for (lesson, cause, spam), weight in _net(self._ledger.steps_of(ids)).items():
            if any(weight):
                self.add_step(Step(lesson, spam, tuple(-part for part in weight)), cause)
        self._replica.apply(self._steps, self._replica.model)
        self._ledger.set_standing(ids, standing, self.head.position)
        for row in lessons:
            self._count(row, -1)
        self.recalibrate = True

    def teach_afresh(self) -> list[LessonRow]:
        """Weigh every lesson again, from empty counts. Return the lessons that have no extract to teach.

        It ends the revision's teaching: only `retire` and `checkpoint` may follow.
        """
        self.flush()
        self._ledger.clear_steps()
        model = self._replica.empty_model()
        features = lru_cache(2 * POOL_SIZE)(self._replica.features)
        trainer = Trainer(model.classifier, Pool((), (), features))
        kept, taught, scores_before, skipped = self._ledger.extracted(), [0, 0], {}, []
        for row in self._ledger.select(Selection()):
            spam = bool(row.spam)
            if row.id in kept:
                scores_before[row.id] = model.classifier.score(features(row.id))
                for step in trainer.teach(
                    row.id, features(row.id), spam, (taught[0], taught[1]), row.strength
                ):
                    self.add_step(step, cause=row.id)
                if row.strength >= 1:
                    trainer.pool.add(row.id, spam)
            else:
                skipped.append(row)
            taught[spam] += 1
        for step in trainer.settle(self.taught):
            self.add_step(step, cause=step.lesson)
        self._ledger.set_scores_before(scores_before)
        self._replica.model = model
        self.head.horizon = self.head.position
        self.recalibrate = True
        return skipped

    def checkpoint(self) -> None:
        """Save the counts, and erase what only a replay of the steps so far would have needed."""
        self.flush()
        if self._ledger.erase_retired(self.head.checkpointed):
            self.head.horizon = self.head.position
        for spam in (False, True):
            if pool := self._ledger.pool(spam, POOL_SIZE):
                self._ledger.erase_idle_extracts(spam, before=pool[0])
        self._ledger.set_checkpoint(self._replica.packed_counts())
        self.head.checkpointed = self.head.position

    def flush(self) -> None:
        """Write what has been added, so that queries see it."""
        if self._lessons:
            self._ledger.add_lessons(self._lessons)
        if self._steps:
            self._ledger.add_steps(self._steps)
        self._lessons, self._steps = [], []

    def finish(self) -> None:
        self.flush()
        blocks, rest = divmod(sum(self.taught), _CALIBRATION_BLOCK)
        if self.recalibrate or blocks != self._blocks:
            self.head.slope = self.head.shift = None
            if rows := self._ledger.newest(rest, calibration.WINDOW):
                ids, scores_before, labels, ranks, strengths = zip(*rows, strict=True)
                # Corrections are mostly mistakes, and weak lessons mostly what we delivered: no fair sample.
                biased = [rank != Rank.ORDINARY or s < 1 for rank, s in zip(ranks, strengths, strict=True)]
                fitted = calibration.fit(
                    scores_before, labels, biased, self._replica.model.default_calibration
                )
                fitted = scarcity.raised(
                    fitted, ids, scores_before, labels, [rank == Rank.WEAK for rank in ranks]
                )
                self.head.slope, self.head.shift = fitted.slope, fitted.offset
        self._ledger.set_head(self.head)

    def _count(self, lesson: LessonRow, change: int) -> None:
        if lesson.spam:
            self.head.spam += change
        else:
            self.head.ham += change


def _net(steps: Iterable[StepRow]) -> dict[tuple[int, int, bool], Weight]:
    """Sum the steps of each (lesson, cause), as some may have been undone already."""
    totals: dict[tuple[int, int, bool], Weight] = {}
    for step in steps:
        key = step.lesson, step.cause, step.spam
        before = totals.get(key, (0,) * len(step.weight))
        totals[key] = tuple(a + b for a, b in zip(before, step.weight, strict=True))
    return totals
