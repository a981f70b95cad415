"""What the textbook variants share: every lesson counts once, and the classes have a prior.

`counts` has a row for ham and one for spam. Its last column counts the lessons. A score is the
log-odds of spam, so nothing underflows; it is 0 until both classes have a lesson.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nbmilter.bayes.classifier import Terms, Weight

GROUPS = ("features", "baseline")

Counts = NDArray[np.int64]
Slots = NDArray[np.intp]
Evidence = NDArray[np.float64]


@dataclass(frozen=True)
class Sample:
    """The distinct features of a message, each with a whole number. A missing feature has no slot."""

    slots: Slots
    values: Counts


class Classic(ABC):
    scale = 0.15  # naive Bayes counts correlated features many times over
    rehearses = False

    def __init__(self, columns: int) -> None:
        self.counts: Counts = np.zeros((2, columns + 1), np.int64)

    @property
    def lessons(self) -> Counts:
        return self.counts[:, -1]

    def weigh(self, features: Sample, terms: Terms) -> Weight:
        return (1,)

    def score_without(self, features: Sample, terms: Terms, weight: Weight) -> float:
        # Scoring takes no lock, so for this moment other mail is scored without that one lesson too.
        self.add(features, terms.spam, (-sum(weight),))
        score = self.score(features)
        self.add(features, terms.spam, weight)
        return score

    def add(self, features: Sample, spam: bool, weight: Weight) -> None:
        times = sum(weight)
        self._count(features, int(spam), times)
        self.counts[int(spam), -1] += times

    def score(self, features: Sample) -> float:
        return sum(self.parts(features))

    def parts(self, features: Sample) -> tuple[float, ...]:
        """What the message holds, and the baseline that any message starts from."""
        ham, spam = self.lessons.tolist()
        if not (ham and spam):
            return 0.0, 0.0
        return float(self._evidence(features).sum()), math.log(spam / ham) + self._absence()

    def contributions(self, features: Sample) -> Evidence:
        return self._evidence(features) if self.lessons.all() else np.zeros(len(features.slots))

    def log_probabilities(self, features: Sample) -> tuple[float, float]:
        """The logarithms of the probabilities of ham and of spam."""
        score = self.score(features)
        return -float(np.logaddexp(0, score)), -float(np.logaddexp(0, -score))

    @abstractmethod
    def _count(self, features: Sample, row: int, times: int) -> None: ...

    @abstractmethod
    def _evidence(self, features: Sample) -> Evidence:
        """Each feature's log likelihood ratio. Both classes have lessons."""

    def _absence(self) -> float:
        """The log likelihood ratio of a message with no features."""
        return 0.0


def log_ratio(likelihoods: Evidence) -> Evidence:
    """Spam against ham, from a row for each."""
    ratios: Evidence = np.log(likelihoods[1] / likelihoods[0])
    return ratios
