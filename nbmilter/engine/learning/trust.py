"""The cap on what one user can do to the site's model.

Everyone may contradict the model now and then: that is how it learns of a new campaign. A user who does
so most of the time stops moving it until they no longer do. Their own layer still follows them.
"""

from collections import deque

from nbmilter.engine.learning.revision import Revision
from nbmilter.store.lessons.sender_history import SenderHistory

_CONTRADICTION = 0.5  # log-odds against the label
_FIRST_OPINION = 10  # lessons of each class before the model's view is worth comparing with
_FREE_SURPRISES = 8
_SURPRISING_SHARE = 0.4
_WINDOW_SECONDS = 30 * 86400
_WINDOW_LESSONS = 200
# Someone whose good mail is in a language that the site knows only from spam contradicts it honestly.
# So one ham lesson in this many still gets through, weakly, until the model agrees with them.
_TRICKLE = 8
WEAK = 0.5  # the strength of a lesson that counts but is never rehearsed


def is_surprising(score: float, spam: bool, taught: tuple[int, int]) -> bool:
    return min(taught) >= _FIRST_OPINION and (-score if spam else score) > _CONTRADICTION


class Trust:
    """Tracks users through one revision of the ledger."""

    def __init__(self, sender_history: SenderHistory, now: float, revision: Revision) -> None:
        self._sender_history = sender_history
        self._since = now - _WINDOW_SECONDS
        self._revision = revision
        self._records: dict[str, deque[bool]] = {}
        self._majority: dict[str, bool] = {}

    def strength(self, owner: str, message: str, spam: bool, surprising: bool) -> float:
        """Count a lesson, and say how far it may move the site's model."""
        if not owner:
            return 1.0
        if owner not in self._records:
            past = self._sender_history.surprises(owner, _WINDOW_LESSONS)
            self._records[owner] = deque(
                (bool(was) for at, was in past if at >= self._since), _WINDOW_LESSONS
            )
        record = self._records[owner]
        record.append(surprising)
        if sum(record) <= _FREE_SURPRISES + _SURPRISING_SHARE * len(record) or self._is_the_site(owner):
            return 1.0
        return WEAK if not spam and int(message, 16) % _TRICKLE == 0 else 0.0

    def _is_the_site(self, owner: str) -> bool:
        """With nearly all the lessons, a user has nobody else's model to spoil."""
        if owner not in self._majority:
            self._revision.flush()
            self._majority[owner] = self._sender_history.lessons(owner) >= 0.9 * sum(self._revision.taught)
        return self._majority[owner]
