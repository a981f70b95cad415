"""Tells a person's move from a delivery, for a message that we never saw in its earlier place.

A message that came and went between two visits leaves a gap in its folder's UIDs. Each gap accounts for one
message that is on the wrong side of Junk for its verdict, in this visit or the next.
"""

from collections import Counter

from nbmilter.imap import rules
from nbmilter.imap.folders import Role
from nbmilter.imap.memory import Found
from nbmilter.store.sync import Progress

_FEW = 20
_CLOCK_SLACK = 600.0  # seconds by which the server's clock may be behind ours


class Gaps:
    def __init__(self, progress: Progress, roles: dict[str, Role]) -> None:
        self.found: Counter[str] = Counter()  # in this visit, by folder
        self.emptied: set[str] = set()  # folders that have lost a message since the last visit
        self._earlier = Counter({name: at.passed for name, at in progress.folders.items() if name in roles})
        self._progress = progress
        self._roles = roles

    def could_explain(self, folder: str, arrivals: int) -> bool:
        """Many old messages in one folder, while none left the other side, were imported and not moved."""
        side = self._roles[folder].holds_spam
        left = self.emptied | (self._earlier + self.found).keys()
        return arrivals <= _FEW or any(self._roles[other].holds_spam != side for other in left)

    def was_moved(self, found: Found) -> bool:
        role, about, progress = found.role, found.delivery, self._progress
        is_old = found.stored.received < (progress.synced or 0) - _CLOCK_SLACK  # it was somewhere else then
        gaps = [
            (counts, folder)
            for counts in (self._earlier, self.found)
            for folder, count in counts.items()
            if count > 0 and self._roles[folder].holds_spam != role.holds_spam
        ]
        if about.tagged and role in (Role.JUNK, Role.ORDINARY) and not (is_old or gaps):
            progress.files_tagged = role is Role.JUNK  # this is where delivery puts tagged mail
        if not rules.misplaced(role, tagged=about.tagged, flagged=about.flagged and not is_old):
            return False
        if about.tagged and not progress.files_tagged:
            return False
        if gaps and not is_old:
            counts, folder = gaps[0]
            counts[folder] -= 1
        return is_old or bool(gaps)
