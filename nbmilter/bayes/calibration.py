"""Turns a raw score into log-odds that mean what they say."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

WINDOW = 3000


@dataclass(frozen=True, slots=True)
class Calibration:
    slope: float
    offset: float

    def log_odds(self, raw: float) -> float:
        return self.slope * raw + self.offset


DEFAULT = Calibration(2.5, -0.7)


def fit(
    scores: ArrayLike, spam: ArrayLike, corrections: ArrayLike, default: Calibration = DEFAULT
) -> Calibration:
    """Fit to the scores that the newest lessons had before they were learnt, oldest first."""
    fair = ~np.asarray(corrections, bool)
    raw, label = np.asarray(scores, float)[fair], np.asarray(spam, bool)[fair]
    if min(label.sum(), (~label).sum()) < 50:
        return default
    x = np.stack((raw * default.slope, np.ones_like(raw)), axis=1)
    prior = np.array([1.0, default.offset])
    line, stiffness = prior.copy(), np.diag([20.0, 4.0])
    for _ in range(20):
        p = 0.5 + 0.5 * np.tanh(x @ line / 2)
        curvature = (x.T * (p * (1 - p))) @ x + stiffness
        line += np.clip(np.linalg.solve(curvature, x.T @ (label - p) - stiffness @ (line - prior)), -0.2, 0.2)
    return Calibration(max(float(line[0]), 0.1) * default.slope, float(line[1]))
