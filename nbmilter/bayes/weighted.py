"""The default model: naive Bayes whose lessons count by how much they had to teach.

Two columns of counts, and sums of their smoothed log ratios. docs/model.md derives each rule.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from nbmilter.bayes.balance import head_start
from nbmilter.bayes.classifier import Weight

UNIT = 1024  # counts are in fixed point, so that a lesson can be taken out exactly
SMOOTHING = 2.0

# Features of one group are correlated, so n of them count as only n ** (1 - DISCOUNT) independent ones.
DISCOUNT = 0.7
FEW_FEATURES = 35  # added to n, so that a handful of features cannot speak as loudly as a whole text
GAIN = 4.2
# A young model's scores are shrunk, by (steps / (steps + MATURE_STEPS)) ** MATURING: it has seen too
# little to be sure, and a low score also makes it learn from more of its lessons.
MATURE_STEPS = 300
MATURING = 0.4
_HEAD_START = 10
# A group's score is drawn this far toward that of its most spam-like opening. Spam puts its offer first
# and its padding last.
OPENING_SHARE = 0.6

# Each group learns mostly from its own error, so that the others can stand in when one is fooled.
OWN_ERROR_SHARE = 0.75
OWN_SHARPNESS = 2.9
# How much a label is believed, against what the model makes of the message.
WRONG_LABELS = 0.06
DOUBT_SHARPNESS = 3.0
LEAST_TRUST = 0.06  # or a model that is confidently wrong could never be corrected
CREDULOUS_LESSONS = 5  # of each class, before the model's opinion is worth anything
STEP = 4.9
HAM_WEIGHT = 1.0


class Grouped(Protocol):
    """Distinct slots; stretch i is slots[bounds[i]:bounds[i + 1]]. A group is one or more stretches."""

    @property
    def slots(self) -> NDArray[np.uint32]: ...

    @property
    def bounds(self) -> list[int]: ...


class WeightedBayes:
    rehearses = True

    def __init__(self, slot_bits: int, layout: Iterable[tuple[int, float]]) -> None:
        """`layout` gives each group's number of stretches and its voice."""
        stretches, self._voices = zip(*layout, strict=True)
        self._spans = list(pairwise(accumulate(stretches, initial=0)))
        # Columns are ham and spam. The last row counts the steps taken.
        self.counts = np.zeros(((1 << slot_bits) + 1, 2), np.int32)

    def score(self, features: Grouped) -> float:
        return sum(self.parts(features))

    def parts(self, features: Grouped) -> tuple[float, ...]:
        scores, scale = self._group_scores(features)
        return tuple([scale * voice * score for voice, score in zip(self._voices, scores, strict=True)])

    def contributions(self, features: Grouped) -> NDArray[np.float64]:
        ratios, bounds = self._log_ratios(features).astype(float), features.bounds
        scale = self._group_scores(features)[1] * self._gain()
        shares = np.zeros(len(ratios))
        for (first, last), voice in zip(self._spans, self._voices, strict=True):
            start, ends = bounds[first], [end for end in bounds[first + 1 : last + 1] if end > bounds[first]]
            if ends:
                opening = max(ends, key=lambda end: ratios[start:end].sum() * _discount(end - start))  # noqa: B023
                for end, share in ((opening, OPENING_SHARE), (ends[-1], 1 - OPENING_SHARE)):
                    shares[start:end] += scale * voice * share * _discount(end - start)
        return ratios * shares

    def weigh(
        self, features: Grouped, spam: bool, *, taught: tuple[int, int], strength: float, rehearsal: bool
    ) -> Weight:
        """One weight for each group, and 1 for the count of steps."""
        scores, scale = self._group_scores(features)
        sign = 1 if spam else -1
        margin = sign * scale * sum(voice * score for voice, score in zip(self._voices, scores, strict=True))
        trust = 1.0
        if min(taught) >= CREDULOUS_LESSONS:
            trust = _logistic(DOUBT_SHARPNESS * margin + math.log((1 - WRONG_LABELS) / WRONG_LABELS))
        if rehearsal and trust < LEAST_TRUST:
            return ()
        trust = max(trust, LEAST_TRUST)
        lead = head_start(spam, taught)
        shared = (1 - OWN_ERROR_SHARE) * _logistic(-margin - lead)
        errors = [
            shared + OWN_ERROR_SHARE * _logistic(-sign * OWN_SHARPNESS * score - lead) for score in scores
        ]
        step = UNIT * STEP * strength * trust * (1 if spam else HAM_WEIGHT)
        # This makes a lesson move the score of a short text as far as that of a long one.
        weights = [
            round(step * error * (size + FEW_FEATURES) ** (DISCOUNT - 1))
            for error, size in zip(errors, self._sizes(features), strict=True)
        ]
        return (*weights, 1)

    def add(self, features: Grouped, spam: bool, weight: Weight) -> None:
        if weight:
            amounts = np.array(weight[:-1], np.int32).repeat(self._sizes(features))
            np.add.at(self.counts[:, int(spam)], features.slots, amounts)
            self.counts[-1, int(spam)] += weight[-1]

    def _gain(self) -> float:
        steps = self.counts.item(-1) + self.counts.item(-2) + _HEAD_START
        return GAIN * math.pow(steps / (steps + MATURE_STEPS), MATURING)

    def _sizes(self, features: Grouped) -> list[int]:
        return [features.bounds[last] - features.bounds[first] for first, last in self._spans]

    def _log_ratios(self, features: Grouped) -> NDArray[np.float32]:
        counts = self.counts.take(features.slots, axis=0).astype(np.float32)
        counts += SMOOTHING * UNIT
        ratios: NDArray[np.float32] = np.log(counts[:, 1] / counts[:, 0])
        return ratios

    def _group_scores(self, features: Grouped) -> tuple[list[float], float]:
        """Each group's own score, and the factor on their sum: it is larger when few groups have a say."""
        bounds = features.bounds
        sums = np.add.reduceat(self._log_ratios(features), bounds[: bisect_left(bounds, bounds[-1])]).tolist()
        scores, voices, gain = [], 0.1, self._gain()
        for (first, last), voice in zip(self._spans, self._voices, strict=True):
            start = end = bounds[first]
            total, whole, opening = 0.0, 0.0, -math.inf
            for stretch in range(first, last):
                if bounds[stretch + 1] > end:
                    end = bounds[stretch + 1]
                    total += sums[stretch]
                    whole = total * gain * (end - start + FEW_FEATURES) ** -DISCOUNT
                    if whole > opening:
                        opening = whole
            scores.append(whole + OPENING_SHARE * (opening - whole) if end > start else 0.0)
            voices += voice * voice * (end - start) / (end - start + 10)
        return scores, voices**-0.5


def _discount(size: int) -> float:
    return math.pow(size + FEW_FEATURES, -DISCOUNT)


def _logistic(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)
