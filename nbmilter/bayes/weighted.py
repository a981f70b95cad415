"""The default model: naive Bayes whose lessons count by how much they had to teach.

Two columns of counts, and sums of their smoothed log ratios. docs/model.md derives each rule.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nbmilter.bayes.classifier import Terms, Weight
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
DOUBT_SHARPNESS = 3.0
# Some belief always remains, or a model that is sure and wrong could never be put right. It is
# BENEFIT_OF_DOUBT over the share of wrong labels, and at most a half.
BENEFIT_OF_DOUBT = 0.002

STEP = 3.75

_STEPS, _CONTRADICTIONS = -1, -2  # rows of `counts` after the slots
_PLAIN = Terms(spam=False)


class WeightedBayes:
    scale = 1.0
    rehearses = True

    def __init__(self, slot_bits: int, layout: Iterable[tuple[int, float, bool]]) -> None:
        """`layout` gives each group's number of segments, its weight, and whether it is of the route."""
        segments, self._group_weights, self._is_route = zip(*layout, strict=True)
        self._pooling = Pooling(segments)
        # Columns are ham and spam. Two rows of tallies follow the slots.
        self.counts = np.zeros(((1 << slot_bits) + 2, 2), np.int32)

    def score(self, features: Grouped) -> float:
        return sum(self.parts(features))

    def parts(self, features: Grouped) -> tuple[float, ...]:
        scores, scale = self._group_scores(features)
        return tuple([scale * weight * own for weight, own in zip(self._group_weights, scores, strict=True)])

    def contributions(self, features: Grouped) -> NDArray[np.float64]:
        ratios = self._log_ratios(features).astype(float)
        weights = np.repeat(self._group_weights, self._pooling.sizes(features))
        scale = self._group_scores(features)[1] * self._gain()
        contributions: NDArray[np.float64] = scale * weights * self._pooling.shares(ratios, features) * ratios
        return contributions

    def score_without(self, features: Grouped, terms: Terms, weight: Weight) -> float:
        return self._total(*self._group_scores(features, terms, weight))

    def weigh(self, features: Grouped, terms: Terms) -> Weight:
        """A weight for each group, then what to add to the tallies of contradictions and of steps."""
        scores, scale = self._group_scores(features, terms)
        side = 1 if terms.spam else -1
        margin = side * self._total(scores, scale)
        label_noise = (self._tally(_CONTRADICTIONS) + FIRST_WRONG_LABELS) / (terms.lessons + FIRST_LESSONS)
        trust = 1.0 if terms.believed else _logistic(DOUBT_SHARPNESS * margin - math.log(label_noise))
        least_trust = min(BENEFIT_OF_DOUBT / label_noise, 0.5)
        if terms.rehearsal and trust < least_trust:
            return ()  # repeating a wrong label would in the end make it believed
        step = UNIT * STEP * max(trust, least_trust)
        shared_error = (1 - OWN_ERROR_SHARE) * _logistic(-margin)
        weights = []
        for own, size, is_route in zip(scores, self._pooling.sizes(features), self._is_route, strict=True):
            error = shared_error + OWN_ERROR_SHARE * _logistic(-side * OWN_SHARPNESS * own)
            # The power makes a lesson move the score of a short text as far as that of a long one.
            weight = step * error * (size + FEW_FEATURES) ** (DISCOUNT - 1)
            weights.append(round(weight * terms.route if is_route else weight))
        return (*weights, int(not terms.rehearsal and margin < -CONTRADICTION), 1)

    def add(self, features: Grouped, spam: bool, weight: Weight) -> None:
        if weight:
            column, amounts = self.counts[:, int(spam)], np.array(weight, np.int32)
            np.add.at(column, features.slots, amounts[:_CONTRADICTIONS].repeat(self._pooling.sizes(features)))
            column[_CONTRADICTIONS:] += amounts[_CONTRADICTIONS:]

    def _total(self, scores: list[float], scale: float) -> float:
        total: float = sum([weight * own for weight, own in zip(self._group_weights, scores, strict=True)])
        return scale * total

    def _tally(self, row: int) -> int:
        total: int = self.counts.item(row, 0) + self.counts.item(row, 1)
        return total

    def _gain(self) -> float:
        steps = self._tally(_STEPS) + _FIRST_STEPS
        return GAIN * math.pow(steps / (steps + MATURE_STEPS), MATURING)

    def _log_ratios(self, features: Grouped, spam: bool = False, without: Weight = ()) -> NDArray[np.float32]:
        counts = self.counts.take(features.slots, axis=0).astype(np.float32)
        if without:
            counts[:, int(spam)] -= np.repeat(without[:_CONTRADICTIONS], self._pooling.sizes(features))
        counts += SMOOTHING * UNIT
        ratios: NDArray[np.float32] = np.log(counts[:, 1] / counts[:, 0])
        return ratios

    def _group_scores(
        self, features: Grouped, terms: Terms = _PLAIN, without: Weight = ()
    ) -> tuple[list[float], float]:
        """Each group's own score, and the factor on their sum: it is larger when few groups have a say."""
        gain = self._gain()
        ratios = self._log_ratios(features, terms.spam, without)
        scores = [gain * score for score in self._pooling.scores(ratios, features)]
        if not terms.route:
            scores = [0.0 if is_route else own for own, is_route in zip(scores, self._is_route, strict=True)]
        squared_weights = 0.1
        for group_weight, size in zip(self._group_weights, self._pooling.sizes(features), strict=True):
            squared_weights += group_weight * group_weight * size / (size + 10)
        return scores, squared_weights**-0.5


def _logistic(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)
