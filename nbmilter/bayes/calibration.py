"""Places the threshold by where the site's own good mail scores when the model has not learnt it.

How a site teaches shifts all its raw scores up or down. Its good mail shifts with them, so measuring from
there needs no correction for the mix or the order of lessons.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbmilter.bayes.pool import Pool

LEAST_HAM, LEAST_SPAM = 50, 5  # lessons before anything is tagged
_USUAL = 0.95  # of good mail scores below where its tail begins
_HAM_AT_RISK = 0.003  # of unseen good mail scores above the threshold, on a site that knows plenty

# Mail of a kind that the model has never seen scores around 0, however low the familiar good mail scores.
# So the threshold has a floor, which rises with the spam that is known.
_CLEAR = 0.9  # where it ends; spam that scores this is clear of the unfamiliar
_SOME_SPAM = 100  # lessons with which it reaches 0

SLOPE = 2.7  # log-odds for each unit of raw score, away from the threshold
# Mail must stand this far above the threshold, and above twice _CLEAR, to be held by default.
# Mistakes die away slowly, as a few newsletters look exactly like spam.
_FAR = 2.0
_TAGGED, _HELD = math.log(0.9 / 0.1), math.log(0.999 / 0.001)

Scores = NDArray[np.float64]


class Calibration(NamedTuple):
    threshold: float | None = None  # a raw score, as are the next two; None until there are enough lessons
    usual: float | None = None  # the top of the bulk of good mail
    read_limit: float | None = None  # a stranger's mail above this is not taken for good for being read
    noisy: bool = False  # the good mail holds spam, so that goes for mail from before the filter too
    at_risk: float = 0.0  # the share of good mail that scores as clear spam does

    @property
    def trained(self) -> bool:
        return self.threshold is not None

    def log_odds(self, raw: float) -> float:
        """A line, bent where it must be to pass the default probability of tagging at the threshold."""
        threshold = _CLEAR if self.threshold is None else self.threshold
        if raw >= threshold:
            held = max(threshold, 2 * _CLEAR) + _FAR
            return _TAGGED + (_HELD - _TAGGED) * (raw - threshold) / (held - threshold)
        bend = min(threshold, _CLEAR) - _CLEAR
        if raw <= bend:
            return _TAGGED + SLOPE * (raw - _CLEAR)
        return _TAGGED + SLOPE * (bend - _CLEAR) * (threshold - raw) / (threshold - bend)


def calibrate(pool: Pool, ham: Scores, spam: Scores) -> tuple[Calibration, list[int]]:
    """Take the unseen scores of the pool's lessons. Also name the read mail that is taken for spam."""
    if not (len(ham) and len(spam)):
        return Calibration(), []
    low, middle = np.quantile(spam, [1 - _USUAL, 0.5]).tolist()
    # Above this lies nearly all spam; or, while it is too scarce for that to be over 0, half of it.
    read_limit = max(low, min(middle, 0.0))

    # Some of the good mail from strangers is spam that was opened or misfiled. We assume so of the worst that
    # we let through and was only read, and of all the worst if too much scores as typical spam does.
    examples = pool.by_class[False]
    stranger = np.array([not pool.is_good_sender(example.sender) for example in examples])
    read, filtered = np.array([(example.read, example.filtered) for example in examples]).T
    noisy = bool((stranger & (ham > middle)).mean() > 2 * _HAM_AT_RISK + 1 / len(ham))
    floor = _floor(pool, spam, noisy)
    suspect = stranger & (noisy | (read & filtered))
    doubted = [examples[place].id for place in np.flatnonzero(suspect & read & (ham > read_limit))]
    # If it raised the threshold, still more spam would be missed and opened.
    ham = ham[~stranger | (ham <= np.where(suspect, max(floor, 0), max(middle, _CLEAR)))]
    if len(ham) < LEAST_HAM or len(spam) < LEAST_SPAM:
        return Calibration(None, None, read_limit, noisy), doubted

    # The few highest scores are mostly chance, so an exponential tail is fitted to all above `usual`.
    usual = float(np.quantile(ham, _USUAL))
    spread = float(ham[ham >= usual].mean()) - usual
    edge = usual + spread * math.log((1 - _USUAL) / (_HAM_AT_RISK + 1 / len(ham)))
    threshold, at_risk = max(edge, floor), float((ham > _CLEAR).mean())
    return Calibration(threshold, usual, min(read_limit, max(threshold, 0)), noisy, at_risk), doubted


def _floor(pool: Pool, spam: Scores, noisy: bool) -> float:
    own = spam[[pool.route_weight(example) > 0 for example in pool.by_class[True]]]
    if not len(own):
        return -_CLEAR
    # However little spam there is, it costs nothing to rise as far as nearly all of it scores.
    known = max(math.log(len(own) / _SOME_SPAM), float(np.quantile(own, 1 - _USUAL)))
    floor = min(known, _CLEAR)
    odds = len(own) / len(pool.by_class[False])
    # The unfamiliar leans to the commoner class. What we took for noise may be good mail that leans further.
    return max(floor, (1 + noisy) * math.log(odds)) if odds > 1 else floor
