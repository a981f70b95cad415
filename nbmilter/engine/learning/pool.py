"""The lessons that can be rehearsed, and the extracts that are not in the ledger yet.

In a bulk most lessons leave the pool without ever moving the model, so an extract is written only when
a step needs it or the bulk ends. Until then no other process can rehearse that lesson.
"""

from collections.abc import Iterable
from typing import Any

from nbmilter.bayes.training import POOL_SIZE, Pool
from nbmilter.engine.learning.revision import Revision
from nbmilter.engine.replica import Replica
from nbmilter.message.extract import Extract
from nbmilter.store.lessons.ledger import Ledger, Standing

_MOST_CHANGES = 200  # beyond this, loading the pool again is quicker than following them


class LedgerPool(Pool[Any]):
    def __init__(self, ledger: Ledger, replica: Replica) -> None:
        super().__init__((), (), self._features_of)
        self._ledger = ledger
        self._replica = replica
        self._position = -1  # of the ledger that the ids reflect; -1 if they are not to be trusted
        self._features: dict[int, Any] = {}
        self._unsaved: dict[int, Extract] = {}
        self._due: dict[int, Extract] = {}

    def open(self, revision: Revision) -> None:
        """Take in what other processes have taught and forgotten."""
        position, self._position = self._position, -1
        if position == revision.start:
            return
        # After a failed revision or a restore, the ids that we know may be those of other lessons.
        if position < revision.head.horizon:
            self._unsaved, self._due = {}, {}
        self.release()
        self.save(revision)
        if position < max(revision.head.checkpointed, revision.head.horizon):
            self.load()
            return
        changes = self._ledger.changes(position, _MOST_CHANGES + 1)
        if len(changes) > _MOST_CHANGES:
            self.load()
            return
        for row in changes:
            if row.standing != Standing.LIVE:
                self.discard(row.id)
            elif row.strength >= 1 and self._ledger.extract(row.id):
                self.add(row.id, bool(row.spam))

    def load(self) -> None:
        self.ids = {spam: self._ledger.pool(spam, POOL_SIZE) for spam in (False, True)}

    def committed(self, revision: Revision) -> None:
        self._position = revision.head.position

    def admit(self, lesson: int, spam: bool, extract: Extract, features: Any) -> None:
        ids = self.ids[spam]
        if len(ids) == POOL_SIZE:
            self._drop(ids[0])
        self.add(lesson, spam)
        self._features[lesson] = features
        self._unsaved[lesson] = extract

    def discard(self, lesson: int) -> None:
        super().discard(lesson)
        self._drop(lesson)

    def keep(self, lesson: int, extract: Extract) -> None:
        """Have an extract saved although its lesson stays out of the pool."""
        self._due[lesson] = extract

    def used(self, lessons: Iterable[int]) -> None:
        """Note that steps refer to these lessons, so their extracts must be committed with them."""
        for lesson in lessons:
            if lesson in self._unsaved:
                self._due[lesson] = self._unsaved.pop(lesson)

    def release(self) -> None:
        """End a bulk: everything in the pool becomes due, and its memory is given back."""
        self._due |= self._unsaved
        self._unsaved, self._features = {}, {}

    def save(self, revision: Revision) -> None:
        if self._due:
            revision.flush()
            self._ledger.add_extracts({lesson: extract.pack() for lesson, extract in self._due.items()})
            self._due = {}

    def _drop(self, lesson: int) -> None:
        self._features.pop(lesson, None)
        self._unsaved.pop(lesson, None)

    def _features_of(self, lesson: int) -> Any:
        return self._features[lesson] if lesson in self._features else self._replica.features(lesson)
