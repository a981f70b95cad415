"""Turns a raw score into log-odds that mean what they say.

The line is fitted to the scores that lessons had before they were learnt. Lessons are often no fair
sample of the mail, so the fit uses only those that look like one, and stays near a default without them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

WINDOW = 3000

# Far from the boundary, mistakes die away more slowly than a straight line would have it: a few good
# newsletters look exactly like spam. Log-odds past this point (99%) therefore grow more slowly.
_BEND = 4.6
_TAIL_SLOPE = 0.45

# A run of this many lessons is a fair sample if it has both classes and is mostly judged rightly.
_BLOCK = 64
_MOST_WRONG = 0.25
_LEAST_OF_EACH = 30
_LEAST_CAUGHT = 0.1  # with less, someone is teaching only the spam that got through

_SURE = 6.0  # log-odds at which a contrary label is taken for noise
_STIFFNESS = np.diag([150.0, 12.0])  # precision of the prior on the slope's factor and on the offset
TAGGED_FROM = math.log(0.9 / 0.1)  # the default threshold, in log-odds
# The fit may tag more than the default would only while no more than this share of recent ham is hit.
_HAM_AT_RISK = 0.002
_HAM_TO_SHOW_IT = 1000
_LOWEST_PRIOR = math.log(1 / 3)  # spam to ham


@dataclass(frozen=True, slots=True)
class Calibration:
    slope: float
    offset: float

    def log_odds(self, raw: float) -> float:
        line = self.slope * raw + self.offset
        return line if line <= _BEND else _BEND + _TAIL_SLOPE * (line - _BEND)


DEFAULT = Calibration(2.7, -0.8)


def fit(
    scores: ArrayLike, spam: ArrayLike, corrections: ArrayLike, default: Calibration = DEFAULT
) -> Calibration:
    """Fit to the newest lessons, oldest first. `corrections` marks those known to be no fair sample."""
    ordinary = ~np.asarray(corrections, bool)
    line = default.slope * np.asarray(scores, float)[ordinary] + default.offset
    label = np.asarray(spam, bool)[ordinary]
    fair = _in_mixed_runs(line, label)
    line, label = line[fair], label[fair]
    of_ham, of_spam = line[~label], line[label]
    if min(len(of_ham), len(of_spam)) < _LEAST_OF_EACH:
        return default
    if (of_spam > TAGGED_FROM).mean() < _LEAST_CAUGHT or np.median(of_ham) > 0:
        return default

    # A great excess of ham says how the site teaches, not what it receives, so it is kept out of the line.
    excess = min(math.log(len(of_spam) / len(of_ham)) - _LOWEST_PRIOR, 0)
    factor, shift = _regress(line - default.offset, label, excess, default.offset)

    lowest_tagged = TAGGED_FROM
    if len(of_ham) >= _HAM_TO_SHOW_IT:
        lowest_tagged = min(TAGGED_FROM, float(np.quantile(of_ham, 1 - _HAM_AT_RISK, method="higher")))
    shift = min(shift, TAGGED_FROM - factor * (lowest_tagged - default.offset))
    return Calibration(factor * default.slope, shift)


def _in_mixed_runs(line: NDArray[np.float64], label: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Leaves out lessons taught one class at a time, and batches of nothing but mistakes."""
    block = np.arange(len(label))[::-1] // _BLOCK
    size, spam, wrong = (np.bincount(block, weights) for weights in (None, label, (line > 0) != label))
    mixed: NDArray[np.bool_] = (spam > 0) & (spam < size) & (wrong <= _MOST_WRONG * size)
    return mixed[block]


def _regress(
    x: NDArray[np.float64], label: NDArray[np.bool_], prior: float, offset: float
) -> tuple[float, float]:
    """Logistic regression by Fisher scoring, drawn toward (1, offset), allowing for wrong labels."""
    sure = np.abs(x + offset) > _SURE
    contrary = (x[sure] + offset > 0) != label[sure]
    label_noise = min((int(contrary.sum()) + 0.1) / (len(contrary) + 100), _MOST_WRONG)
    design = np.stack((x, np.ones_like(x)))
    start = np.array([1.0, offset])
    estimate = start.copy()
    for _ in range(20):
        truth = 0.5 + 0.5 * np.tanh((estimate @ design + prior) / 2)
        seen = label_noise + (1 - 2 * label_noise) * truth
        gradient = (1 - 2 * label_noise) * truth * (1 - truth)
        pull = design * (gradient / (seen * (1 - seen)))
        step = np.linalg.solve(
            (pull * gradient) @ design.T + _STIFFNESS, pull @ (label - seen) - _STIFFNESS @ (estimate - start)
        )
        estimate += step / max(1.0, 2 * abs(step[0]) / estimate[0], abs(step[1]))  # keeps the slope positive
        if np.abs(step).max() < 0.01:
            break
    return float(estimate[0]), float(estimate[1])
