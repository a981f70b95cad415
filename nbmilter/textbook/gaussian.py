"""Gaussian naive Bayes on numeric measures, kept as exact sums of fixed-point values."""

import numpy as np

from nbmilter.textbook.classic import Classic, Evidence, Sample

# The share of the largest variance that is added to every variance. scikit-learn's 1e-9 would let
# one measure that has been constant in a class (no attachment yet) outvote all the others.
VARIANCE_SMOOTHING = 0.01
_POWERS = np.arange(3)[:, None]


class Gaussian(Classic):
    """Each class keeps, for each measure, the number of values, their sum and their sum of squares."""

    def __init__(self, measures: int, smoothing: float = VARIANCE_SMOOTHING) -> None:
        super().__init__(len(_POWERS) * measures)
        self._measures = measures
        self._smoothing = smoothing

    def _count(self, features: Sample, row: int, times: int) -> None:
        self.counts[row, _POWERS * self._measures + features.slots] += times * features.values**_POWERS

    def _evidence(self, features: Sample) -> Evidence:
        # Python's integers, as the difference of two large products would lose its digits in a float.
        sums = self.counts[:, :-1].reshape(2, len(_POWERS), -1).astype(object)
        number, total, squares = np.stack([*sums, sums.sum(axis=0)], axis=1)  # ham, spam, both
        divisor = np.maximum(number, 1)
        means = (total / divisor).astype(float)
        variances = ((number * squares - total**2) / divisor**2).astype(float)
        variances += self._smoothing * (variances[2].max() or 1)
        mean, variance = means[:2, features.slots], variances[:2, features.slots]
        ham, spam = -0.5 * (np.log(variance) + (features.values - mean) ** 2 / variance)
        return np.where((number[:2, features.slots] > 0).all(axis=0), spam - ham, 0.0)
