"""Where did this message go: its score, why, what was done, and what was learnt."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nbmilter.config import Settings
from nbmilter.engine.models import build
from nbmilter.engine.verdict import probability
from nbmilter.store import Store
from nbmilter.store.lessons.history import History, Taught
from nbmilter.store.selection import Selection
from nbmilter.store.verdicts import LoggedVerdict

_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class Trace:
    """One recipient's copy of a message. Fields that the log has mean what they mean there."""

    at: float
    message: str
    message_id: str
    queue_id: str
    sender: str
    author: str
    subject: str
    client: str
    placement: str
    recipient: str
    owner: str
    score: float
    label: str
    action: str
    reason: str
    milliseconds: float
    rival: bool | None
    probability: float
    dry_run: bool  # then `action` is what would have been done
    groups: dict[str, float]  # log-odds by group of features, the most telling first
    held_id: str | None  # while it is still in quarantine
    lessons: tuple[Taught, ...]  # by this recipient or the admin, oldest first


def trace(
    store: Store, settings: Settings, term: str, selection: Selection, limit: int | None = 20
) -> list[Trace]:
    """Find mail by Message-ID, queue id, identity, sender, sender's domain or recipient, newest first."""
    return sorted(islice(traces(store, settings, term, selection), limit), key=lambda each: -each.at)


def traces(
    store: Store, settings: Settings, term: str, selection: Selection, *, lessons: bool = True
) -> Iterator[Trace]:
    """Yield what `trace` finds, the last logged first, with little of it in memory."""
    names, history = build(settings.model).groups, History(store.database)
    found = store.verdicts.each(term, selection)
    batch = list(islice(found, _AT_ONCE))
    if not batch and "@" not in term and settings.local_domains:  # a system user's login
        found = store.verdicts.each(f"{term}@{settings.local_domains[0]}", selection)
        batch = list(islice(found, _AT_ONCE))
    while batch:
        held = store.quarantine.ids_of([verdict.message for verdict in batch])
        for verdict in batch:
            taught = history.about(verdict.message) if lessons else []
            yield _traced(verdict, names, held.get((verdict.message, verdict.recipient)), taught)
        batch = list(islice(found, _AT_ONCE))


def _traced(
    verdict: LoggedVerdict, names: tuple[str, ...], held_id: str | None, lessons: list[Taught]
) -> Trace:
    logged = verdict._asdict()
    logged["rival"] = None if verdict.rival is None else bool(verdict.rival)
    parts = np.frombuffer(logged.pop("parts"), "<f4").tolist()
    groups = list(zip(names, parts, strict=True)) if len(parts) == len(names) else []  # else another model's
    return Trace(
        **logged,
        probability=probability(verdict.score),
        dry_run=verdict.rival is not None,
        groups=dict(sorted(groups, key=lambda group: -abs(group[1]))),
        held_id=held_id,
        lessons=tuple(each for each in lessons if not verdict.owner or each.owner in (verdict.owner, "")),
    )
