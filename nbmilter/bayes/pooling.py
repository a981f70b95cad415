"""Pools the log ratios of a group's features into the group's score."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

# Features of one group are correlated, so n of them count as only n ** (1 - DISCOUNT) independent ones.
DISCOUNT = 0.75
FEW_FEATURES = 35  # added to n, so that a handful of features cannot speak as loudly as a whole text
# A group's score is drawn this far toward that of its most spam-like opening, or of its last segment if
# that is more so. Padding stands after an offer or before it, and so leaves one of them as it was.
OPENING_SHARE = 0.65


class Grouped(Protocol):
    """Distinct slots; segment i is slots[bounds[i]:bounds[i + 1]]. A group is one or more segments."""

    @property
    def slots(self) -> NDArray[np.uint32]: ...

    @property
    def bounds(self) -> list[int]: ...


class Pooling:
    def __init__(self, segments: Iterable[int]) -> None:
        """`segments` gives their number in each group."""
        self._spans = list(pairwise(accumulate(segments, initial=0)))

    def sizes(self, features: Grouped) -> list[int]:
        return [features.bounds[last] - features.bounds[first] for first, last in self._spans]

    def scores(self, ratios: NDArray[np.floating[Any]], features: Grouped) -> list[float]:
        bounds = features.bounds
        sums = np.add.reduceat(ratios, bounds[: bisect_left(bounds, bounds[-1])]).tolist()
        scores = []
        for first, last in self._spans:
            start = end = bounds[first]
            total, whole, worst = 0.0, 0.0, -math.inf
            for segment in range(first, last):
                if bounds[segment + 1] > end:
                    end = bounds[segment + 1]
                    total += sums[segment]
                    whole = total * (end - start + FEW_FEATURES) ** -DISCOUNT
                    if whole > worst:
                        worst = whole
            if end > bounds[last - 1] > start:
                ending = sums[last - 1] * (end - bounds[last - 1] + FEW_FEATURES) ** -DISCOUNT
                worst = max(worst, ending)
            scores.append(whole + OPENING_SHARE * (worst - whole) if end > start else 0.0)
        return scores

    def shares(self, ratios: NDArray[np.float64], features: Grouped) -> NDArray[np.float64]:
        """How much of each feature's log ratio goes into its group's score."""
        bounds, shares = features.bounds, np.zeros(len(ratios))
        for first, last in self._spans:
            start, ends = bounds[first], [end for end in bounds[first + 1 : last + 1] if end > bounds[first]]
            if ends:
                stretches = [(start, end) for end in ends]
                if bounds[last] > bounds[last - 1]:
                    stretches.append((bounds[last - 1], bounds[last]))
                worst = max(stretches, key=lambda at: ratios[slice(*at)].sum() * _discount(at[1] - at[0]))
                for (begin, end), share in ((worst, OPENING_SHARE), ((start, ends[-1]), 1 - OPENING_SHARE)):
                    shares[begin:end] += share * _discount(end - begin)
        return shares


def _discount(size: int) -> float:
    return math.pow(size + FEW_FEATURES, -DISCOUNT)
