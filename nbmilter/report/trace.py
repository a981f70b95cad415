"""Where did this message go: its score, why, what was done, and what was learnt."""

from dataclasses import dataclass

import numpy as np

from nbmilter.config import Settings
from nbmilter.engine.models import build
from nbmilter.engine.verdict import probability
from nbmilter.store import Store
from nbmilter.store.lessons.history import History, Taught
from nbmilter.store.quarantine import Search
from nbmilter.store.selection import Selection
from nbmilter.store.verdicts import LoggedVerdict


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
    names = build(settings.model).groups
    found = store.verdicts.find(term, selection, limit)
    if not found and "@" not in term and settings.local_domains:  # a system user's login
        found = store.verdicts.find(f"{term}@{settings.local_domains[0]}", selection, limit)
    return [_traced(store, verdict, names) for verdict in sorted(found, key=lambda verdict: -verdict.at)]


def _traced(store: Store, verdict: LoggedVerdict, names: tuple[str, ...]) -> Trace:
    logged = verdict._asdict()
    logged["rival"] = None if verdict.rival is None else bool(verdict.rival)
    parts = np.frombuffer(logged.pop("parts"), "<f4").tolist()
    groups = list(zip(names, parts, strict=True)) if len(parts) == len(names) else []  # else another model's
    held = store.quarantine.search(Search(message=verdict.message, user=verdict.owner or None))
    lessons = History(store.database).about(verdict.message)
    return Trace(
        **logged,
        probability=probability(verdict.score),
        dry_run=verdict.rival is not None,
        groups=dict(sorted(groups, key=lambda group: -abs(group[1]))),
        held_id=next((copy.id for copy in held if copy.recipient == verdict.recipient), None),
        lessons=tuple(each for each in lessons if not verdict.owner or each.owner in (verdict.owner, "")),
    )
