"""Places the threshold by good mail alone, on a site whose users have nearly stopped teaching spam.

There the model hears only of ham, so all scores sink, while spam still ranks above ham. No line can be
fitted without spam. But the scores of mail that people answered or archived show where good mail ends.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from nbmilter.bayes.calibration import TAGGED_FROM, Calibration

_WINDOW = 1000  # lessons
_SCARCE = 0.1  # the share of spam in the newer half of them
# Weak lessons show that these are people's mailboxes, and not an admin's files taught one class at a time.
_LEAST_WEAK = 0.25
_LEAST_HAM = 200
# The far end of the tail is missing, as tagged ham is seldom rescued. Measuring there would lower the
# threshold a little more each time, so an exponential tail is drawn through two nearer points.
_NEAR, _FAR, _AT_RISK = 0.1, 0.02, 0.002
# Mail that is only read, such as newsletters, may score higher. So does spam that was opened.
_READ_ABOVE = 0.03
_LEAST_EVIDENCE = 0.25  # a raw score of 0 is mail that the model knows nothing about


def raised(
    fitted: Calibration, ids: ArrayLike, scores: ArrayLike, spam: ArrayLike, weak: ArrayLike
) -> Calibration:
    """Raise the line as far as is safe. The arrays describe the newest lessons, oldest first."""
    # Expiry spares the ham that looked most like spam, so the window must not reach back to fill its gaps.
    recent = np.asarray(ids) > np.asarray(ids).max() - _WINDOW
    raw = np.asarray(scores, float)[recent]
    is_spam, is_weak = np.asarray(spam, bool)[recent], np.asarray(weak, bool)[recent]
    kept, read = raw[~is_spam & ~is_weak], raw[~is_spam & is_weak]
    if (
        len(kept) < _LEAST_HAM
        or len(read) < _LEAST_WEAK * len(raw)
        or is_spam[-_WINDOW // 2 :].mean() >= _SCARCE
    ):
        return fitted
    near, far = np.quantile(kept, [1 - _NEAR, 1 - _FAR])
    end = far + (far - near) * math.log(_FAR / _AT_RISK) / math.log(_NEAR / _FAR)
    threshold = max(float(end), float(np.quantile(read, 1 - _READ_ABOVE)), _LEAST_EVIDENCE)
    return Calibration(fitted.slope, max(fitted.offset, TAGGED_FROM - fitted.slope * threshold))
