"""The cap on what one user can do to the site's model.

Everyone may contradict a confident model now and then: that is how it learns of a new campaign. A user
who does so all the time stops moving it until they do not. Their own layer still follows them.
"""

from collections import deque

from nbmilter.store.habits import Habits

# A lesson is surprising when a trained model gave its label less than about one chance in twenty.
SURPRISE = 3.0
_FREE_SURPRISES = 10
_SURPRISING_SHARE = 0.05
_WINDOW_SECONDS = 30 * 86400
_WINDOW_LESSONS = 200


class Trust:
    """Tracks users through one revision of the ledger."""

    def __init__(self, habits: Habits, now: float, site_lessons: int) -> None:
        self._habits = habits
        self._since = now - _WINDOW_SECONDS
        self._site_lessons = site_lessons
        self._records: dict[str, deque[bool]] = {}
        self._majority: dict[str, bool] = {}

    def admits(self, owner: str, surprising: bool) -> bool:
        """Count a lesson, and say whether it may move the site's model."""
        if not owner:
            return True
        if owner not in self._records:
            past = self._habits.surprises(owner, _WINDOW_LESSONS)
            self._records[owner] = deque(
                (bool(was) for at, was in past if at >= self._since), _WINDOW_LESSONS
            )
        record = self._records[owner]
        record.append(surprising)
        return sum(record) <= _FREE_SURPRISES + _SURPRISING_SHARE * len(record) or self._is_the_site(owner)

    def _is_the_site(self, owner: str) -> bool:
        """With nearly all the lessons, a user has nobody else's model to spoil."""
        if owner not in self._majority:
            self._majority[owner] = self._habits.lessons(owner) >= 0.9 * self._site_lessons
        return self._majority[owner]
