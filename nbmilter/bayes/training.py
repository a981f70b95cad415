"""Teaches lessons, and rehearses earlier ones so that the order of teaching does not decide the result.

A trainer keeps no state of its own: what it draws from the pool depends only on the lesson's id.
"""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from nbmilter.bayes.calibration import LEAST_HAM, LEAST_SPAM, Calibration, calibrate
from nbmilter.bayes.classifier import Classifier, Terms, Weight
from nbmilter.bayes.pool import Example, Pool

F = TypeVar("F")

# A lesson that already scores this far on its own side adds nothing. Most do, which keeps learning cheap
# and the ledger small.
KNOWN = 2.6
# Lessons of each class that are rehearsed after a mistake; fewer after a lesson that was nearly known.
REHEARSALS = 8
# Draws favour the newest lessons, which are most like the mail to come: half are from the newest sixth.
_RECENCY = 2.5


class Step(NamedTuple):
    """One addition to the counts: the features of `lesson`, with this label and weight."""

    lesson: int
    spam: bool
    weight: Weight


@dataclass(frozen=True)
class Trainer(Generic[F]):
    classifier: Classifier[F]
    pool: Pool
    features: Callable[[int], F]  # of a lesson, by its id
    lessons: int = 0  # that the site has had
    calibration: Calibration = Calibration()  # noqa: RUF009

    def teach(self, example: Example, score: float) -> Iterator[Step]:
        """Apply a lesson that has just joined the pool, given its score, and yield the steps taken."""
        if not self.classifier.rehearses:
            terms = Terms(example.spam)
            yield self._add(example, self.classifier.weigh(self.features(example.id), terms))
            return
        shortfall = _shortfall(score, example.spam)
        if shortfall <= 0 or self._doubts(example, score):
            return
        yield from self._step(example, rehearsal=False)
        draw = random.Random(example.id)
        for _ in range(int(REHEARSALS * min(shortfall / KNOWN, 1) + draw.random())):
            for examples in filter(None, self.pool.by_class[:: 1 if example.spam else -1]):
                yield from self._step(examples[-1 - int(len(examples) * draw.random() ** _RECENCY)])
            if example.borne_out:
                yield from self._step(example)

    def rehearse_all(self) -> Iterator[Step]:
        examples = list(self.pool) if self.classifier.rehearses else []
        random.Random(self.lessons).shuffle(examples)
        for example in examples:
            yield from self._step(example)

    def measure(self, weights: Mapping[int, Weight]) -> tuple[Calibration, list[int]]:
        """Score the pool as if unseen, given each lesson's weight. Also name the lessons that are doubted."""
        ham, spam = (
            np.array([self._score(each, weights.get(each.id, ())) for each in examples])
            for examples in self.pool.by_class
        )
        return calibrate(self.pool, ham, spam)

    def _doubts(self, example: Example, score: float) -> bool:
        """Learnt as good mail, missed spam that was opened would breed more misses."""
        placed = self.calibration
        limit = placed.read_limit if example.filtered or placed.noisy else placed.threshold
        opened = example.read and not example.spam and not self.pool.is_good_sender(example.sender)
        return opened and limit is not None and score > limit

    def _score(self, example: Example, without: Weight = ()) -> float:
        terms = Terms(example.spam, route=self.pool.route_weight(example) if example.spam else 1)
        return self.classifier.scale * self.classifier.score_without(
            self.features(example.id), terms, without
        )

    def _step(self, example: Example, *, rehearsal: bool = True) -> Iterator[Step]:
        score = self._score(example)
        if _shortfall(score, example.spam) <= 0 or self._doubts(example, score):
            return
        # A model that has met little of a class is no judge of it, least of all of what our users keep.
        ham, spam = map(len, self.pool.by_class)
        kept_early = example.filtered and not example.spam and ham < 2 * LEAST_HAM
        believed = example.borne_out or kept_early or (not rehearsal and min(ham, spam) < LEAST_SPAM)
        terms = Terms(example.spam, self.pool.route_weight(example), believed, rehearsal, self.lessons)
        if weight := self.classifier.weigh(self.features(example.id), terms):
            yield self._add(example, weight)

    def _add(self, example: Example, weight: Weight) -> Step:
        self.classifier.add(self.features(example.id), example.spam, weight)
        return Step(example.id, example.spam, weight)


def _shortfall(score: float, spam: bool) -> float:
    return KNOWN - (score if spam else -score)
