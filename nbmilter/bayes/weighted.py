"""The default model: naive Bayes whose lessons count by how much they had to teach.

Two columns of counts, and sums of their smoothed log ratios. docs/model.md derives each rule.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nbmilter.bayes.classifier import Weight
from nbmilter.bayes.pooling import DISCOUNT, FEW_FEATURES, Grouped, Pooling

UNIT = 1024  # counts are in fixed point, so that a lesson can be taken out exactly
SMOOTHING = 2.0  # added to both counts: an unseen feature says nothing, a rare one little

GAIN = 5.5  # makes a score of 1 about as sure as log-odds of 1, while learning
# A young model's scores are shrunk, by (steps / (steps + MATURE_STEPS)) ** MATURING: it has seen too
# little to be sure, and a low score also makes it learn from more of its lessons.
MATURE_STEPS = 300
MATURING = 0.4
_FIRST_STEPS = 10

# Each group learns mostly from its own error, so that the others can stand in when one is fooled.
OWN_ERROR_SHARE = 0.65
OWN_SHARPNESS = 3.2  # one group's score is about a third of the whole
# The share of wrong labels is estimated from how many lessons flatly contradicted the model, starting as
# if FIRST_WRONG_LABELS had in FIRST_LESSONS. The more there are, the less a surprising label is believed.
CONTRADICTION = 1.0
FIRST_WRONG_LABELS, FIRST_LESSONS = 6, 100
UNSEEN_LABEL_NOISE, MOST_LABEL_NOISE = 0.005, 0.3
DOUBT_SHARPNESS = 3.0
# Some belief always remains, or a model that is sure and wrong could never be put right. It is
# BENEFIT_OF_DOUBT over the share of wrong labels, and at most MOST_BENEFIT.
BENEFIT_OF_DOUBT = 0.002
MOST_BENEFIT = 0.2
CREDULOUS_LESSONS = 5  # of each class, before the model's opinion is worth anything

STEP = 3.75
HAM_WEIGHT = 1.2  # offsets the lean toward spam that heeding the opening brings

_STEPS, _CONTRADICTIONS = -1, -2  # rows of `counts` after the slots


class WeightedBayes:
    rehearses = True

    def __init__(self, slot_bits: int, layout: Iterable[tuple[int, float, bool]]) -> None:
        """`layout` gives each group's number of segments, its weight, and whether it is of the route."""
        segments, self._group_weights, _ = zip(*layout, strict=True)
        self._pooling = Pooling(segments)
        # Columns are ham and spam. Two rows of tallies follow the slots.
        self.counts = np.zeros(((1 << slot_bits) + 2, 2), np.int32)

    def score(self, features: Grouped) -> float:
        return sum(self.parts(features))

    def parts(self, features: Grouped) -> tuple[float, ...]:
        scores, scale = self._group_scores(features)
        return tuple(
            [
                scale * group_weight * score
                for group_weight, score in zip(self._group_weights, scores, strict=True)
            ]
        )

    def contributions(self, features: Grouped) -> NDArray[np.float64]:
        ratios = self._log_ratios(features).astype(float)
        weights = np.repeat(self._group_weights, self._pooling.sizes(features))
        scale = self._group_scores(features)[1] * self._gain()
        contributions: NDArray[np.float64] = scale * weights * self._pooling.shares(ratios, features) * ratios
        return contributions

    def weigh(
        self,
        features: Grouped,
        spam: bool,
        *,
        taught: tuple[int, int],
        strength: float,
        rehearsal: bool,
        class_bias: float = 0.0,
    ) -> Weight:
        """A weight for each group, then what to add to the tallies of contradictions and of steps."""
        scores, scale = self._group_scores(features)
        side = 1 if spam else -1
        score = scale * sum(
            group_weight * own for group_weight, own in zip(self._group_weights, scores, strict=True)
        )
        trust, least_trust = self._trust(side * score, sum(taught))
        if min(taught) < CREDULOUS_LESSONS and not rehearsal:
            trust = 1.0
        if rehearsal and trust < least_trust:
            return ()  # repeating a wrong label would in the end make it believed
        step = UNIT * STEP * strength * max(trust, least_trust) * (1 if spam else HAM_WEIGHT)
        shared_error = (1 - OWN_ERROR_SHARE) * _logistic(-side * (score + class_bias))
        weights = []
        for own, size in zip(scores, self._pooling.sizes(features), strict=True):
            error = shared_error + OWN_ERROR_SHARE * _logistic(-side * (OWN_SHARPNESS * own + class_bias))
            # The power makes a lesson move the score of a short text as far as that of a long one.
            weights.append(round(step * error * (size + FEW_FEATURES) ** (DISCOUNT - 1)))
        return (*weights, int(not rehearsal and side * score < -CONTRADICTION), 1)

    def add(self, features: Grouped, spam: bool, weight: Weight) -> None:
        if weight:
            column, amounts = self.counts[:, int(spam)], np.array(weight, np.int32)
            np.add.at(column, features.slots, amounts[:_CONTRADICTIONS].repeat(self._pooling.sizes(features)))
            column[_CONTRADICTIONS:] += amounts[_CONTRADICTIONS:]

    def _trust(self, margin: float, lessons: int) -> tuple[float, float]:
        """The probability that a label is right, given its margin; and the least that it gets anyway."""
        label_noise = (self._tally(_CONTRADICTIONS) + FIRST_WRONG_LABELS) / (lessons + FIRST_LESSONS)
        trust = _logistic(
            DOUBT_SHARPNESS * margin - math.log(min(label_noise + UNSEEN_LABEL_NOISE, MOST_LABEL_NOISE))
        )
        return trust, min(BENEFIT_OF_DOUBT / label_noise, MOST_BENEFIT)

    def _tally(self, row: int) -> int:
        total: int = self.counts.item(row, 0) + self.counts.item(row, 1)
        return total

    def _gain(self) -> float:
        steps = self._tally(_STEPS) + _FIRST_STEPS
        return GAIN * math.pow(steps / (steps + MATURE_STEPS), MATURING)

    def _log_ratios(self, features: Grouped) -> NDArray[np.float32]:
        counts = self.counts.take(features.slots, axis=0).astype(np.float32)
        counts += SMOOTHING * UNIT
        ratios: NDArray[np.float32] = np.log(counts[:, 1] / counts[:, 0])
        return ratios

    def _group_scores(self, features: Grouped) -> tuple[list[float], float]:
        """Each group's own score, and the factor on their sum: it is larger when few groups have a say."""
        gain = self._gain()
        scores = [gain * score for score in self._pooling.scores(self._log_ratios(features), features)]
        squared_weights = 0.1
        for group_weight, size in zip(self._group_weights, self._pooling.sizes(features), strict=True):
            squared_weights += group_weight * group_weight * size / (size + 10)
        return scores, squared_weights**-0.5


def _logistic(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)
