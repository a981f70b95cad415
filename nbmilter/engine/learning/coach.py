"""Runs the trainer on the ledger's lessons. Every step that the model takes comes through here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

from nbmilter.bayes.calibration import LEAST_HAM, LEAST_SPAM, Calibration
from nbmilter.bayes.pool import POOL_SIZE, Example, Pool
from nbmilter.bayes.training import REHEARSALS, Trainer
from nbmilter.engine.learning.lesson import Source
from nbmilter.engine.learning.revision import Revision, net, revise
from nbmilter.engine.replica import Replica
from nbmilter.store.lessons.ledger import Credence, Ledger, LessonRow, Rank, Standing
from nbmilter.store.selection import Selection

# The threshold is placed anew when a class has grown by this share, or after a few mistakes.
_REVIEW_GROWTH = 0.25
_MISTAKE = _REVIEW_GROWTH / 4


class Coach:
    def __init__(self, ledger: Ledger, replica: Replica) -> None:
        self.pool = Pool()
        self._ledger = ledger
        self._replica = replica
        self._position = -1  # of the ledger that the pool reflects; -1 if it is not to be trusted
        self._features: dict[int, Any] = {}  # of lessons in the pool
        self._left: list[int] = []  # the pool, in this revision

    @contextmanager
    def revising(self, *, catch_up: bool = True) -> Iterator[Revision]:
        """Open a revision that keeps the pool in step."""
        with self._replica.lock:
            position, self._position, self._left = self._position, -1, []
            with revise(self._ledger, self._replica, catch_up=catch_up) as revision:
                if position != revision.start:
                    self._follow(position, revision)
                yield revision
                revision.flush()
                self._ledger.erase_extracts(self._left, idle=True)
            self._position = revision.head.position

    def unload(self) -> None:
        self._features = {}

    def score(self, revision: Revision, lesson: int) -> float:
        revision.flush()
        return revision.model.raw_score(self._features_of(lesson))

    def train(self, revision: Revision, row: LessonRow, features: Any = None, *, cause: int = 0) -> None:
        """Let a lesson join the pool and move the model. Its extract must have been added."""
        if features is None:
            score = self.score(revision, row.id)
        else:
            self._features[row.id], score = features, row.score_before
        example = _example(row)
        left = self.pool.add(example)
        for step in self._trainer(revision).teach(example, score):
            revision.add_step(step, cause or row.id)
        if left:
            self._left.append(left.id)
            self._features.pop(left.id, None)
        size = min(revision.head.spam if row.spam else revision.head.ham, 4 * POOL_SIZE)
        is_mistake = row.surprising or (row.rank == Rank.CORRECTION and (score > 0) != row.spam)
        revision.head.unreviewed += 1 / size + _MISTAKE * is_mistake

    def retire(self, revision: Revision, lessons: Sequence[LessonRow], standing: Standing) -> None:
        revision.head.unreviewed += _MISTAKE * revision.set_standing(lessons, standing) / (2 * REHEARSALS)
        gone = {lesson.id for lesson in lessons}
        self.pool = Pool((each for each in self.pool if each.id not in gone), self.pool.ham_servers)

    def conclude(self, revision: Revision, first: int) -> bool:
        """End the lessons from `first` on, and return whether the threshold was placed anew.

        Rehearsing all after every few would make wrong labels stick.
        """
        ham, spam = map(len, self.pool.by_class)
        begins = not revision.head.calibration.trained and ham >= LEAST_HAM and spam >= LEAST_SPAM
        if revision.head.unreviewed >= _REVIEW_GROWTH or begins:
            bulk = revision.head.last_lesson - first >= LEAST_HAM or revision.head.unreviewed >= 1
            if begins or bulk or self.pool.lacks_spam():
                self.review(revision, first)
            else:
                self.measure(revision)
            revision.head.unreviewed = 0.0
            return True
        return False

    def review(self, revision: Revision, first: int = 0) -> None:
        """Rehearse the whole pool and measure it. Forgetting the lessons from `first` on undoes all that."""
        revision.flush()
        own = [example.id for example in self.pool if example.id >= first]
        for step, cause in zip(self._trainer(revision).rehearse_all(), cycle(own or [0])):
            revision.add_step(step, step.lesson if step.lesson >= first or not cause else cause)
        self.measure(revision)

    def measure(self, revision: Revision) -> None:
        """Place the threshold. Read mail that has come to look like spam loses its weight first."""
        for is_last in (False, True):
            revision.flush()
            steps = self._ledger.own_steps([example.id for example in self.pool])
            weights = net((step.lesson, step.weight) for step in steps)
            revision.head.calibration, doubted = self._trainer(revision).measure(weights)
            withdrawn = weights.keys() & doubted if revision.model.classifier.rehearses else ()
            if is_last or not revision.undo(step for step in steps if step.lesson in withdrawn):
                return

    def reteach(self, revision: Revision) -> list[LessonRow]:
        """Weigh every lesson again, from empty counts. Return those that have no extract to teach."""
        revision.start_afresh()
        revision.head.calibration = Calibration()  # its doubts may come of the lessons that have gone
        self.pool, self._features, kept = Pool(), {}, self._ledger.extracted()
        rows = [row for row in self._ledger.select(Selection()) if row.credence != Credence.WAITING]
        for row in rows:
            if row.id in kept:
                self.train(revision, row)
        self.review(revision)
        return [row for row in rows if row.id not in kept]

    def load(self) -> None:
        rows = (row for spam in (False, True) for row in self._ledger.pool(spam, POOL_SIZE))
        self.pool = Pool(map(_example, rows), self._ledger.ham_servers())
        self._features = {each.id: self._features[each.id] for each in self.pool if each.id in self._features}

    def _follow(self, position: int, revision: Revision) -> None:
        """Take in what other processes have taught and forgotten."""
        if position < revision.head.horizon:  # after a failure or a restore, our ids may be of other lessons
            self._features = {}
        changes = [] if position < revision.head.checkpointed else self._ledger.changes(position, POOL_SIZE)
        newest = max((examples[-1].id for examples in self.pool.by_class if examples), default=0)
        if 0 < len(changes) < POOL_SIZE and all(row.id > newest and row.counts for row in changes):
            for row in changes:
                if left := self.pool.add(_example(row)):
                    self._features.pop(left.id, None)
        else:
            self.load()

    def _trainer(self, revision: Revision) -> Trainer[Any]:
        head = revision.head
        return Trainer(
            revision.model.classifier,
            self.pool,
            self._features_of,
            head.ham + head.spam,
            head.calibration,
        )

    def _features_of(self, lesson: int) -> Any:
        if lesson not in self._features:
            self._features[lesson] = self._replica.features(lesson)
        return self._features[lesson]


def _example(row: LessonRow) -> Example:
    imported = row.source in (Source.COMMAND, Source.FOLDER) and not row.filtered
    return Example(
        row.id,
        bool(row.spam),
        read=row.rank == Rank.WEAK,
        filtered=bool(row.filtered),
        borne_out=row.credence == Credence.BORNE_OUT,
        sender=row.sender_mark,
        server=row.server if imported or not row.spam else None,
    )
