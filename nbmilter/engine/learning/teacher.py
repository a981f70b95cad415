"""Puts lessons into the ledger and the counts, and takes them out again."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any, NamedTuple

from nbmilter.bayes.personal import OriginKeys, sketch
from nbmilter.bayes.training import Trainer
from nbmilter.engine.learning.lesson import Lesson, Outcome, Result, Source, rank_of, weigh_against
from nbmilter.engine.learning.pool import LedgerPool
from nbmilter.engine.learning.revision import Revision, revise
from nbmilter.engine.learning.trust import WEAK, Trust, is_surprising
from nbmilter.engine.reading import Reading
from nbmilter.engine.replica import STEPS_PER_CHECKPOINT, Replica
from nbmilter.engine.verdict import ENOUGH_LESSONS
from nbmilter.message.extract import Extract
from nbmilter.store import Store
from nbmilter.store.lessons.ledger import LessonRow, Rank, Standing

# Forgetting no more than this leaves the other lessons' weights as they are.
_FEW_STEPS = 10
_SMALL_SHARE = 0.02


class PreparedLesson(NamedTuple):
    """A lesson with the slow work done, small enough to pass between processes."""

    identity: str
    extract: Extract
    features: Any
    origin_keys: OriginKeys
    spam: bool
    owner: str
    source: Source
    received: float | None
    ours: bool

    @classmethod
    def of(cls, lesson: Lesson, reading: Reading, owner: str) -> "PreparedLesson":
        origin_keys = (
            reading.origin_keys if owner or not lesson.spam else OriginKeys()
        )  # nothing reads the admin's spam keys
        return cls(
            reading.identity,
            reading.extract,
            reading.features,
            origin_keys,
            bool(lesson.spam),
            owner,
            lesson.source,
            lesson.received,
            reading.ours,
        )


class Teacher:
    def __init__(self, store: Store, replica: Replica, clock: Callable[[], float]) -> None:
        self._store = store
        self._replica = replica
        self._clock = clock
        self._pool = LedgerPool(store.ledger, replica)

    @contextmanager
    def revising(self, *, more: bool = False) -> Iterator[Revision]:
        """Open a revision that keeps the pool in step. `more` says that this bulk goes on."""
        with self._replica.lock:
            with revise(self._store, self._replica) as revision:
                self._pool.open(revision)
                yield revision
                if not more:
                    self._pool.release()
                self._pool.save(revision)
            self._pool.committed(revision)

    def teach(self, batch: Sequence[PreparedLesson], *, more: bool) -> list[Result]:
        """Teach the batch in one transaction."""
        with self.revising(more=more) as revision:
            earlier = defaultdict(list)
            for row in self._store.ledger.about([prepared.identity for prepared in batch]):
                earlier[row.message].append(row)
            trust = Trust(self._store.sender_history, self._clock(), revision)
            return [self._teach(revision, prepared, earlier[prepared.identity], trust) for prepared in batch]

    def settle(self, revision: Revision, first: int = 0) -> None:
        """Rehearse the whole pool. Forgetting the lessons from `first` on undoes all of it."""
        own = [lesson for ids in self._pool.ids.values() for lesson in ids if lesson >= first]
        if not own:
            return
        steps = self._trainer().settle(revision.taught)
        for step, cause in zip(steps, cycle(own)):
            revision.add_step(step, step.lesson if step.lesson >= first else cause)
        self._pool.used(step.lesson for step in steps)
        revision.recalibrate = True

    def retire(self, revision: Revision, lessons: Sequence[LessonRow], standing: Standing) -> None:
        self._pool.save(revision)
        revision.retire(lessons, standing)
        for lesson in lessons:
            self._pool.discard(lesson.id)

    def forget(self, revision: Revision, lessons: Sequence[LessonRow]) -> None:
        """Take out what the lessons put in, and erase their extracts.

        Later lessons were weighed against them, often to make up for them. If much goes, what is left
        would be out of balance, so it is weighed again.
        """
        ledger = self._store.ledger
        going = ledger.steps_of([lesson.id for lesson in lessons])
        much = len(going) > _FEW_STEPS and len(going) > _SMALL_SHARE * ledger.count_steps()
        reweigh = much and ledger.count_steps(start=going[0].position) > len(going)
        self.retire(revision, lessons, Standing.FORGOTTEN)
        if reweigh:
            self._pool.release()
            self._pool.save(revision)
            revision.teach_afresh()
        self.checkpoint(revision)

    def checkpoint(self, revision: Revision) -> None:
        self._pool.release()
        self._pool.save(revision)
        revision.checkpoint()
        self._pool.load()

    def checkpoint_if_due(self) -> None:
        """Keep start-up quick, by bounding the steps that it has to replay."""
        head = self._replica.head
        if head.position - head.checkpointed > STEPS_PER_CHECKPOINT:
            with self.revising() as revision:
                self.checkpoint(revision)

    def _trainer(self) -> Trainer[Any]:
        return Trainer(self._replica.model.classifier, self._pool)

    def _teach(
        self, revision: Revision, prepared: PreparedLesson, earlier: list[LessonRow], trust: Trust
    ) -> Result:
        """Teach one lesson, and bring `earlier` up to date for a later one about the same message."""
        identity, extract, features, origin_keys, spam, owner, source, received, ours = prepared
        outcome, displaced = (Outcome.OVERRULED, []) if ours else weigh_against(earlier, owner, spam, source)
        if displaced:
            self.retire(revision, displaced, Standing.REPLACED)
            earlier[:] = [row for row in earlier if row not in displaced]
        score_before = self._replica.model.classifier.score(features)
        score = self._replica.calibration.log_odds(score_before)
        result = Result(outcome, spam, score, trained=min(revision.taught) >= ENOUGH_LESSONS)
        if outcome in (Outcome.KNOWN, Outcome.OVERRULED):
            return result

        rank, now, lesson = rank_of(source, owner), self._clock(), revision.next_id()
        surprising = is_surprising(score, spam, revision.taught)
        strength = trust.strength(owner, identity, spam, surprising)
        if rank is Rank.WEAK:
            # People open phishing too. Learnt as ham against the evidence, missed spam would breed more.
            doubted = not spam and result.trained and max(score_before, score) > 0
            strength = 0.0 if doubted else min(strength, WEAK)
        steps = (
            self._trainer().teach(lesson, features, spam, revision.taught, strength, score_before)
            if strength
            else []
        )
        for step in steps:
            revision.add_step(step, cause=lesson)
        if strength >= 1:
            self._pool.admit(lesson, spam, extract, features)
        elif steps:
            self._pool.keep(lesson, extract)
        self._pool.used(step.lesson for step in steps)

        row = LessonRow(
            *(lesson, owner, identity, spam, source.value, rank.value, now, received or now),
            *(score_before, surprising, strength, *origin_keys),
            sketch=sketch(extract.text) if spam and rank is Rank.CORRECTION else None,
            standing=Standing.LIVE.value,
            changed=revision.head.position,
        )
        revision.add_lesson(row)
        earlier.append(row)
        return result
