"""The default model: naive Bayes whose lessons count by how much they had to teach."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from nbmilter.bayes.classifier import Weight

UNIT = 256
SMOOTHING = 2.0
WRONG_LABELS = 0.1


class Grouped(Protocol):
    """Distinct slots; group g's are slots[bounds[g]:bounds[g + 1]]."""

    @property
    def slots(self) -> NDArray[np.uint32]: ...

    @property
    def bounds(self) -> NDArray[np.intp]: ...


class WeightedBayes:
    rehearses = True

    def __init__(self, slot_bits: int) -> None:
        self.counts = np.zeros((1 << slot_bits, 2), np.int32)

    def score(self, features: Grouped) -> float:
        return sum(self.parts(features))

    def parts(self, features: Grouped) -> tuple[float, ...]:
        totals = np.concatenate(([0], self.contributions(features).cumsum())).take(features.bounds)
        return tuple(np.diff(totals).tolist())

    def contributions(self, features: Grouped) -> NDArray[np.float64]:
        counts = self.counts.take(features.slots, axis=0) + SMOOTHING * UNIT
        sizes = np.diff(features.bounds)
        ratios: NDArray[np.float64] = np.log(counts[:, 1] / counts[:, 0])
        return ratios * (((sizes + 30) * len(sizes)) ** -0.5).repeat(sizes)

    def weigh(
        self, features: Grouped, spam: bool, *, taught: tuple[int, int], strength: float, rehearsal: bool
    ) -> Weight:
        score = self.score(features)
        p = 0.5 + 0.5 * math.tanh((score if spam else -score) / 2)
        e = WRONG_LABELS if min(taught) >= 10 else 1e-9
        weight = (1 - e) * p / ((1 - e) * p + e * (1 - p)) - p
        if not rehearsal:
            weight = max(weight, 0.1 * (1 - p))
        units = round(weight * strength * UNIT)
        return (units,) if weight >= 0.03 and units else ()

    def add(self, features: Grouped, spam: bool, weight: Weight) -> None:
        if weight:
            np.add.at(self.counts[:, int(spam)], features.slots, np.int32(weight[0]))
