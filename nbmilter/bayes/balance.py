"""Keeps the score from leaning toward whichever class is taught more.

The mix of lessons says how a site teaches, not what it receives. While learning, the commoner class is
given a head start, so the counts have to make up for it in favour of the rarer one.
"""

import math

SPAM_HEAVY = 0.85
HAM_HEAVY = 0.7
# Up to two to one does no harm, and a class with this many lessons is not rare, however common the other.
_HARMLESS = math.log(2)
_PLENTY = 3000
_MOST_LOPSIDED = math.log(10)
_PRIOR_LESSONS = 20


def head_start(spam: bool, taught: tuple[int, int]) -> float:
    """What to add to a lesson's margin, given the (ham, spam) lessons so far."""
    lean = math.log((min(taught[1], _PLENTY) + _PRIOR_LESSONS) / (min(taught[0], _PLENTY) + _PRIOR_LESSONS))
    excess = max(min(abs(lean), _MOST_LOPSIDED) - _HARMLESS, 0) * (SPAM_HEAVY if lean > 0 else HAM_HEAVY)
    return excess if spam == (lean > 0) else -excess
