"""Categorical naive Bayes: each field of a message has one value, or none."""

import numpy as np

from nbmilter.textbook.classic import Classic, Evidence, Sample, log_ratio


class Categorical(Classic):
    """A feature's slot is `field * width + value`."""

    def __init__(self, fields: int, width: int, alpha: float = 1.0) -> None:
        super().__init__(fields * width)
        self._width = width
        self._alpha = alpha

    def _count(self, features: Sample, row: int, times: int) -> None:
        self.counts[row, features.slots] += times

    def _evidence(self, features: Sample) -> Evidence:
        tables = self.counts[:, :-1].reshape(2, -1, self._width)[:, features.slots // self._width]
        # One more category than were seen stands for all the values that were not.
        categories = np.count_nonzero(tables[0] + tables[1], axis=1) + 1
        seen = self.counts[:, features.slots]
        return log_ratio((seen + self._alpha) / (tables.sum(axis=2) + self._alpha * categories))
