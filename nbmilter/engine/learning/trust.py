"""Whether a user's lesson may move the site's model. Their own layer follows them in any case.

A lesson against the evidence waits until it is borne out: by another person, or by its user's record.
"""

from collections import defaultdict, deque
from collections.abc import Iterable

from nbmilter.bayes.calibration import Calibration
from nbmilter.bayes.personal import alike
from nbmilter.bayes.pool import Pool
from nbmilter.engine.learning.revision import Revision
from nbmilter.store.lessons.ledger import Credence, LessonRow, Rank
from nbmilter.store.lessons.sender_history import SenderHistory

# A record is a user's newest lessons with one label. It is short, so that volume buys no trust.
_RECORD = 20
_EXCUSED = 1 / _RECORD  # so much of a record may be against the evidence, and still count
_DISCREDITED = _RECORD / 2  # with this many such lessons, none of the user's with that label count
_WITNESSES = 500  # other people's newest lessons against the evidence, among which agreement is sought


def is_surprising(raw: float, spam: bool, sender: int | None, calibration: Calibration, pool: Pool) -> bool:
    """Spam that is like good mail or is from a good sender; a stranger's ham that leans to spam."""
    if pool.is_good_sender(sender, counting=not spam):
        return spam
    if calibration.threshold is None or calibration.usual is None:
        return False
    return raw < calibration.usual if spam else raw > min(calibration.threshold, 0)


class Trust:
    """Follows users through one revision of the ledger."""

    def __init__(self, history: SenderHistory, revision: Revision) -> None:
        self._history = history
        self._revision = revision
        self._records: dict[tuple[str, bool], deque[bool]] = {}

    def judge(self, row: LessonRow, pool: Pool) -> tuple[Credence, list[LessonRow]]:
        """Return a new lesson's credence, and the earlier lessons that it bears out."""
        record = self._record(row.owner, row.spam)
        record.append(row.surprising)
        credible = not row.owner or sum(record) < _DISCREDITED
        if row.rank == Rank.WEAK:
            # The trainer has its own doubts of read mail. A user's own layer may have filled their Junk.
            counts = not row.spam or (credible and not row.surprising)
            return Credence.COUNTED if counts else Credence.WAITING, []
        # That two people are tired of a sender says nothing against those who keep the sender's mail.
        disputed = row.spam and pool.is_good_sender(row.sender_mark)
        if credible and not disputed and (agreeing := self._agreeing(row)):
            return Credence.BORNE_OUT, agreeing
        excused = credible and (not row.surprising or sum(record) <= _EXCUSED * len(record))
        if excused or not row.owner:
            return Credence.COUNTED, []
        return Credence.COUNTED if self._is_alone(row.owner) else Credence.WAITING, []

    def is_discredited(self, owner: str) -> bool:
        """Whether too much of what a user has lately called spam is like good mail."""
        return bool(owner) and sum(self._record(owner, True)) >= _DISCREDITED and not self._is_alone(owner)

    def taken_on_faith(self, spam: Iterable[LessonRow], pool: Pool) -> list[LessonRow]:
        """Return the lessons of users whose spam has turned out to be from good senders too often."""
        by_owner = defaultdict(list)
        for row in spam:
            if row.owner and row.credence == Credence.COUNTED:
                by_owner[row.owner].append(row)
        return [
            row
            for owner, rows in by_owner.items()
            if sum(pool.is_good_sender(row.sender_mark) for row in rows)
            > 1 + _EXCUSED * max(len(rows), _RECORD)
            and not self._is_alone(owner)
            for row in rows
        ]

    def _record(self, owner: str, spam: bool) -> deque[bool]:
        if (owner, spam) not in self._records:
            self._records[owner, spam] = deque(self._history.surprises(owner, spam, _RECORD), _RECORD)
        return self._records[owner, spam]

    def _is_alone(self, owner: str) -> bool:
        self._revision.flush()
        return self._history.is_only_user(owner)

    def _agreeing(self, row: LessonRow) -> list[LessonRow]:
        if (row.score_before > 0) == row.spam and not row.surprising:  # the model needs no persuading
            return []
        self._revision.flush()
        return [
            other
            for other in self._history.against_the_evidence(row.spam, but=row.owner, most=_WITNESSES)
            if other.message == row.message
            or (row.sender_mark and other.sender_mark == row.sender_mark)
            or alike(row.sketch, other.sketch or b"")
        ]
