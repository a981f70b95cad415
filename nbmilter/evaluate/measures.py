"""How good a list of scores is. `spam` holds the true labels; a higher score is more like spam."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

Labels = NDArray[np.bool_]
Values = NDArray[np.float64]

RESAMPLES = 1000
_BATCH = 20  # resamples in memory at once
CALIBRATION_BINS = 10


class Ranking:
    """The measures that depend on the order of the scores alone. It needs both classes."""

    def __init__(self, spam: Labels, scores: Values) -> None:
        distinct, level = np.unique(scores, return_inverse=True)
        self._levels = level[~spam], level[spam]
        self._ham = np.bincount(level[~spam], minlength=len(distinct))
        self._spam = np.bincount(level[spam], minlength=len(distinct))

    def misranked(self) -> float:
        """1-ROCA: the share of ham and spam pairs in the wrong order. A tie counts half."""
        return _misranked(self._ham, self._spam)

    def interval(self) -> tuple[float, float]:
        """A 95% percentile bootstrap interval for `misranked`, resampling each class on its own."""

        def misranked(ham: NDArray[np.intp], spam: NDArray[np.intp]) -> float:
            return _misranked(*(np.bincount(each, minlength=len(self._ham)) for each in (ham, spam)))

        # scipy needs two of each class, and the same message twice ranks alike.
        samples = [np.resize(each, max(len(each), 2)) for each in self._levels]
        low, high = stats.bootstrap(
            samples, misranked, n_resamples=RESAMPLES, batch=_BATCH, method="percentile", rng=0
        ).confidence_interval
        return float(low), float(high)

    def curve(self) -> tuple[Values, Values]:
        """The ROC curve: the shares of ham lost and of spam missed as the threshold falls."""
        lost, caught = (
            np.append(0, np.cumsum(counts[::-1])) / counts.sum() for counts in (self._ham, self._spam)
        )
        return lost, 1 - caught

    def missed_at(self, ham_lost: float) -> float:
        """The share of spam missed by the best threshold that loses no more than `ham_lost` of ham."""
        lost, missed = self.curve()
        return float(missed[np.searchsorted(lost, ham_lost, side="right") - 1])


def _misranked(ham: NDArray[np.int64], spam: NDArray[np.int64]) -> float:
    return float(ham @ (np.cumsum(spam) - spam / 2) / (ham.sum() * spam.sum()))


@dataclass(frozen=True)
class Confusion:
    """What one threshold does. A rate is None where it would be a share of nothing."""

    ham_passed: int
    ham_lost: int
    spam_missed: int
    spam_caught: int
    false_positive_rate: float | None
    precision: float | None
    recall: float | None
    f1: float | None


def confusion(spam: Labels, flagged: Labels) -> Confusion:
    passed, lost, missed, caught = np.bincount(2 * spam + flagged, minlength=4).tolist()
    return Confusion(
        passed,
        lost,
        missed,
        caught,
        false_positive_rate=_share(lost, lost + passed),
        precision=_share(caught, caught + lost),
        recall=_share(caught, caught + missed),
        f1=_share(2 * caught, 2 * caught + lost + missed),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def log_loss(spam: Labels, log_odds: Values) -> float:
    """The mean surprise at the true label, in nats."""
    return float(-special.log_expit(np.where(spam, log_odds, -log_odds)).mean())


def reliability(spam: Labels, probabilities: Values) -> tuple[Values, Values, NDArray[np.intp]]:
    """For each occupied bin of probability: the mean probability, the share of spam, and the size."""
    bins = np.minimum((probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    _, bins, sizes = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(bins, probabilities) / sizes, np.bincount(bins, spam) / sizes, sizes


def calibration_error(spam: Labels, probabilities: Values) -> float:
    """The expected calibration error: the mean gap between stated probability and share of spam."""
    stated, seen, sizes = reliability(spam, probabilities)
    return float(np.average(np.abs(stated - seen), weights=sizes))
