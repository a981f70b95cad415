"""Checks the counts against the ledger, and makes them again from it."""

from dataclasses import dataclass

import numpy as np

from nbmilter.config import Settings
from nbmilter.engine.learning.coach import Coach
from nbmilter.engine.replica import Replica
from nbmilter.errors import StoreError
from nbmilter.message.extract import Extract
from nbmilter.store import Store
from nbmilter.store.lessons.ledger import Ledger, LessonRow, Standing


@dataclass(frozen=True, slots=True)
class Rebuilt:
    lessons: int
    dropped: int  # lessons that another model had no use for and so kept no extract; teach them again


def faults(store: Store, settings: Settings) -> list[str]:
    """Return what is wrong with the database or the model; nothing if both are sound."""
    if found := store.database.faults():
        return [f"{store.database.name} is damaged ({fault}). Restore a backup." for fault in found]
    replica = Replica(store, settings.model)
    with store.database.snapshot():
        try:
            replica.catch_up()
            implied = replica.empty_model()
            replica.apply(store.ledger.steps(), implied)
            for lesson in store.ledger.extracted():  # those without steps may yet be rehearsed
                _unpacked(store.ledger, lesson)
        except StoreError as error:
            return [str(error)]
    if not np.array_equal(implied.classifier.counts, replica.model.classifier.counts):
        return ["The model's counts differ from the ledger. Run `nbmilter rebuild`."]
    return []


def bring_up_to_date(store: Store, settings: Settings) -> None:
    """Rebuild the model if it is the wanted one with an earlier version of its features."""
    stored, wanted = store.ledger.head().model, Replica(store, settings.model).model.signature
    (name, _, version), (wanted_name, _, wanted_version) = stored.partition("/"), wanted.partition("/")
    if name == wanted_name and int(version) < int(wanted_version):
        rebuild(store, settings)


def rebuild(store: Store, settings: Settings) -> Rebuilt:
    """Sum the steps again, which gives the same scores. If they belong to another model, teach afresh."""
    replica = Replica(store, settings.model)
    ledger = store.ledger
    with ledger.writing():
        ledger.erase_extracts([lesson for lesson in ledger.extracted() if _is_damaged(ledger, lesson)])
        stored, steps = ledger.head().model, ledger.steps()
        intact = {step.lesson for step in steps} <= ledger.extracted()
        coach = Coach(ledger, replica)
        with coach.revising(catch_up=False) as revision:
            dropped: list[LessonRow] = []
            if intact and stored == replica.model.signature:
                replica.apply(steps, replica.model)
            else:
                skipped = coach.reteach(revision)
                if stored.partition("/")[0] != settings.model.name:
                    dropped = skipped
                    revision.set_standing(dropped, Standing.EXPIRED)
            revision.checkpoint(reload=True)
        if dropped:
            store.sync.reset()
    return Rebuilt(revision.head.ham + revision.head.spam, len(dropped))


def _unpacked(ledger: Ledger, lesson: int) -> Extract:
    return Extract.unpack(ledger.extract(lesson) or b"")


def _is_damaged(ledger: Ledger, lesson: int) -> bool:
    try:
        _unpacked(ledger, lesson)
    except StoreError:
        return True
    return False
