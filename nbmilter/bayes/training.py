"""Teaches lessons, and rehearses earlier ones so that the order of teaching does not decide the result.

A trainer keeps no state of its own: what it draws from the pool depends only on the lesson's id.
"""

import random
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from nbmilter.bayes import balance
from nbmilter.bayes.classifier import Classifier, Weight

F = TypeVar("F")

POOL_SIZE = 1000
# A lesson that already scores this far on its own side adds nothing. Most do, which keeps learning cheap
# and the ledger small.
KNOWN = 2.6
# Lessons of each class that are rehearsed after a mistake; fewer after a lesson that was nearly known.
REHEARSALS = 6
# Draws favour the newest lessons, which are most like the mail to come: half are from the newest sixth.
RECENCY = 2.5


class Step(NamedTuple):
    """One addition to the counts: the features of `lesson`, with this label and weight."""

    lesson: int
    spam: bool
    weight: Weight


class Pool(Generic[F]):
    """The ids of the newest POOL_SIZE lessons of each class, oldest first. Ids rise with time."""

    def __init__(self, spam_ids: Iterable[int], ham_ids: Iterable[int], fetch: Callable[[int], F]) -> None:
        self.ids = {True: list(spam_ids)[-POOL_SIZE:], False: list(ham_ids)[-POOL_SIZE:]}
        self.fetch = fetch

    def add(self, lesson: int, spam: bool) -> None:
        ids = self.ids[spam]
        ids.append(lesson)
        del ids[:-POOL_SIZE]

    def discard(self, lesson: int) -> None:
        for ids in self.ids.values():
            if lesson in ids:
                ids.remove(lesson)

    def ends_with_spam(self, run: int) -> bool:
        """Whether at least `run` spam lessons have come since the last ham."""
        spam, ham = self.ids[True], self.ids[False]
        return len(spam) >= run and bool(ham) and spam[-run] > ham[-1]


class Trainer(Generic[F]):
    def __init__(self, classifier: Classifier[F], pool: Pool[F]) -> None:
        self.classifier = classifier
        self.pool = pool

    def teach(
        self,
        lesson: int,
        features: F,
        spam: bool,
        taught: tuple[int, int],
        strength: float = 1.0,
        score: float | None = None,
    ) -> list[Step]:
        """Apply a new lesson and return the steps taken, its own first; none if it was known already.

        `taught` counts the (ham, spam) lessons before it, and `score` saves scoring it again.
        """
        if not self.classifier.rehearses:
            return self._step(lesson, features, spam, taught, strength=strength)
        spam_run = spam and self.pool.ends_with_spam(balance.SPAM_RUN)
        class_bias = balance.class_bias(taught, spam_run=spam_run)
        score = self.classifier.score(features) if score is None else score
        shortfall = _shortfall(score + class_bias, spam)
        if shortfall <= 0 or strength <= 0:
            return []
        steps = self._step(lesson, features, spam, taught, class_bias, strength)
        draw = random.Random(lesson)
        for label in (not spam, spam) * int(REHEARSALS * min(shortfall / KNOWN, 1) + draw.random()):
            if ids := self.pool.ids[label]:
                earlier = ids[-1 - int(len(ids) * draw.random() ** RECENCY)]
                steps += self._rehearse(earlier, label, taught, class_bias)
        return steps

    def settle(self, taught: tuple[int, int]) -> list[Step]:
        """Rehearse the whole pool, to end a bulk of lessons."""
        if not self.classifier.rehearses:
            return []
        lessons = [(lesson, spam) for spam, ids in self.pool.ids.items() for lesson in ids]
        random.Random(sum(taught)).shuffle(lessons)
        class_bias = balance.class_bias(taught)
        return [step for lesson, spam in lessons for step in self._rehearse(lesson, spam, taught, class_bias)]

    def _rehearse(self, lesson: int, spam: bool, taught: tuple[int, int], class_bias: float) -> list[Step]:
        features = self.pool.fetch(lesson)
        if _shortfall(self.classifier.score(features) + class_bias, spam) <= 0:
            return []
        return self._step(lesson, features, spam, taught, class_bias, rehearsal=True)

    def _step(
        self,
        lesson: int,
        features: F,
        spam: bool,
        taught: tuple[int, int],
        class_bias: float = 0.0,
        strength: float = 1.0,
        *,
        rehearsal: bool = False,
    ) -> list[Step]:
        weight = self.classifier.weigh(
            features, spam, taught=taught, strength=strength, rehearsal=rehearsal, class_bias=class_bias
        )
        if not weight:
            return []
        self.classifier.add(features, spam, weight)
        return [Step(lesson, spam, weight)]


def _shortfall(score: float, spam: bool) -> float:
    return KNOWN - (score if spam else -score)
