"""Teaches lessons, and rehearses earlier ones so that the order of teaching does not decide the result.

A trainer keeps no state of its own: what it draws from the pool depends only on the lesson's id.
"""

import random
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from nbmilter.bayes.balance import head_start
from nbmilter.bayes.classifier import Classifier, Weight

F = TypeVar("F")

POOL_SIZE = 1000
KNOWN = 2.6
REHEARSALS = 3
RECENCY = 2.5


class Step(NamedTuple):
    """One addition to the counts: the features of `lesson`, with this label and weight."""

    lesson: int
    spam: bool
    weight: Weight


class Pool(Generic[F]):
    """The ids of the newest POOL_SIZE lessons of each class, oldest first."""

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
        """Apply a new lesson and return the steps taken, its own first; none if it was known already."""
        if not self.classifier.rehearses:
            return self._step(lesson, features, spam, taught, strength, rehearsal=False)
        margin = _margin(self.classifier.score(features) if score is None else score, spam, taught)
        if margin > KNOWN:
            return []
        steps = self._step(lesson, features, spam, taught, strength, rehearsal=False)
        if steps:
            draw = random.Random(lesson)
            rounds = int(REHEARSALS * min(1 - margin / KNOWN, 1) + draw.random())
            for label in (not spam, spam) * rounds:
                if ids := self.pool.ids[label]:
                    steps += self._rehearse(ids[-1 - int(len(ids) * draw.random() ** RECENCY)], label, taught)
        return steps

    def settle(self, taught: tuple[int, int]) -> list[Step]:
        """Rehearse the whole pool, to end a bulk of lessons."""
        if not self.classifier.rehearses:
            return []
        lessons = [(lesson, spam) for spam, ids in self.pool.ids.items() for lesson in ids]
        random.Random(sum(taught)).shuffle(lessons)
        return [step for lesson, spam in lessons for step in self._rehearse(lesson, spam, taught)]

    def _rehearse(self, lesson: int, spam: bool, taught: tuple[int, int]) -> list[Step]:
        features = self.pool.fetch(lesson)
        if _margin(self.classifier.score(features), spam, taught) > KNOWN:
            return []
        return self._step(lesson, features, spam, taught, 1.0, rehearsal=True)

    def _step(
        self,
        lesson: int,
        features: F,
        spam: bool,
        taught: tuple[int, int],
        strength: float,
        *,
        rehearsal: bool,
    ) -> list[Step]:
        weight = self.classifier.weigh(features, spam, taught=taught, strength=strength, rehearsal=rehearsal)
        if not any(weight):
            return []
        self.classifier.add(features, spam, weight)
        return [Step(lesson, spam, weight)]


def _margin(score: float, spam: bool, taught: tuple[int, int]) -> float:
    return (score if spam else -score) + head_start(spam, taught)
