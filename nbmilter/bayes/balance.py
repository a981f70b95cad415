"""Keeps the score from leaning toward whichever class is taught more.

The mix of lessons says how a site teaches, not what it receives. While learning, the commoner class is
given a bias, so the counts have to make up for it in favour of the rarer one.
"""

import math

# The bias grows from nothing at three to one, to its most at ten to one.
_HARMLESS = math.log(3)
_LOPSIDED = math.log(10)
MOST_FOR_SPAM = 1.6
MOST_FOR_HAM = 1.2  # less, as making up for scarce spam lessons puts good mail at risk
# A class with this many lessons is not rare, however common the other.
_PLENTY = 3000
# With fewer lessons than this, much of the rare class may be wrong labels, which must not be amplified.
_ENOUGH = 80
# So much spam in a row means that people report what gets through, and teach no ham to set against it.
SPAM_RUN = 4
FOR_SPAM_RUN = 1.9


def class_bias(taught: tuple[int, int], *, spam_run: bool = False) -> float:
    """What to add to scores while learning, given the (ham, spam) lessons so far."""
    if not min(taught):
        return 0.0
    lean = math.log(min(taught[1], _PLENTY) / min(taught[0], _PLENTY))
    share = min(max(abs(lean) - _HARMLESS, 0) / (_LOPSIDED - _HARMLESS), 1)
    class_bias = share * (MOST_FOR_SPAM if lean > 0 else -MOST_FOR_HAM)
    if spam_run:
        class_bias = FOR_SPAM_RUN
    return class_bias * min(min(taught) / _ENOUGH, 1) ** 2
