"""Is it working, and what should change: the figures for a site, a domain or a user over a period."""

from dataclasses import dataclass

import numpy as np

from nbmilter.config import Settings
from nbmilter.report.advice import Advice, advise
from nbmilter.report.model_health import Alarm, alarms, what_is_missing
from nbmilter.report.outcomes import Outcomes, Truth, VerdictTally, outcomes
from nbmilter.report.trend import Trend, trend
from nbmilter.store import Store
from nbmilter.store.blocks import NO_RIVAL
from nbmilter.store.lessons.history import History
from nbmilter.store.quarantine import Search
from nbmilter.store.selection import Selection, domain_of
from nbmilter.store.sync import SyncStatus
from nbmilter.users.addresses import Users
from nbmilter.users.rules import Policy

_SCORE_REACH = 16  # log-odds either way; the outer bins take in all beyond


@dataclass(frozen=True, slots=True)
class ModelSize:
    """Always the whole site's."""

    name: str
    ham: int  # live lessons
    spam: int
    missing: str  # what it needs before it tags anything; "" once it has enough
    at_risk: float  # the share of known good mail that scores as spam does
    alarms: tuple[Alarm, ...]
    checkpoint_bytes: int
    database_bytes: int


@dataclass(frozen=True, slots=True)
class Held:
    """What is in quarantine now, whatever the period. The bytes are the whole site's."""

    copies: int
    refused: int  # of those, held because the next hop refused them
    bytes: int
    capacity: int


@dataclass(frozen=True, slots=True)
class Disagreement:
    messages: int
    we_were_right: int
    they_were_right: int  # nobody has reviewed the rest


@dataclass(frozen=True, slots=True)
class DryRun:
    """Verdicts that changed nothing, beside those of the filter that was in charge."""

    messages: int
    compared: int  # those on which the other filter left its verdict
    only_we_flagged: Disagreement
    only_they_flagged: Disagreement


@dataclass(frozen=True, slots=True)
class Scores:
    """A histogram of log-odds: each count lies between two edges."""

    edges: tuple[int, ...]
    ham: tuple[int, ...]  # known to be good
    spam: tuple[int, ...]
    unknown: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class UserRow:
    user: str
    messages: int  # these four are of the period
    flagged: int
    false_positives: int
    misses: int
    held: int  # the rest are as of now
    lessons: int
    corrections: int
    synced: float | None
    sync_error: str


@dataclass(frozen=True, slots=True)
class SyncHealth:
    accounts: int
    failing: int
    waiting: int  # for their first sync to end
    stalest: float | None  # the earliest of the accounts' last syncs


@dataclass(frozen=True, slots=True)
class Summary:
    selection: Selection
    tally: VerdictTally
    trend: Trend
    scores: Scores
    advice: Advice
    dry_run: DryRun | None
    model: ModelSize
    held: Held
    sync: SyncHealth
    users: tuple[UserRow, ...]  # those whose sync fails, then the busiest first


def summarize(store: Store, settings: Settings, selection: Selection) -> Summary:
    found = outcomes(store, selection)
    policy = Policy(settings, Users(settings).mailbox)
    threshold = policy.rules(selection.user or f"@{selection.domain or ''}").threshold
    governed = np.array(
        [not user or policy.rules(user).threshold == threshold for user in found.owners], bool
    )
    syncs = [
        sync
        for sync in store.sync.status(selection.user)
        if selection.domain in (None, domain_of(sync.owner))
    ]
    held = store.quarantine.count_by_owner(Search(user=selection.user, domain=selection.domain))
    refused = store.quarantine.count(Search(user=selection.user, domain=selection.domain, refused=True))
    capacity = round(settings.keep.quarantine_megabytes * 1e6)
    return Summary(
        selection,
        found.tally(),
        trend(found),
        _scores(found),
        advise(found, threshold, governed),
        _dry_run(found),
        model_size(store, settings),
        Held(sum(held.values()), refused, store.quarantine.size(), capacity),
        _health(syncs),
        _users(store, selection, found, held, syncs),
    )


def model_size(store: Store, settings: Settings) -> ModelSize:
    head, history = store.ledger.head(), History(store.database)
    return ModelSize(
        settings.model.name,
        head.ham,
        head.spam,
        what_is_missing(head),
        head.calibration.at_risk,
        alarms(head, history),
        history.checkpoint_size(),
        store.database.size(),
    )


def _scores(found: Outcomes) -> Scores:
    bins = np.floor(found.rows["score"].clip(-_SCORE_REACH, _SCORE_REACH - 1)).astype(np.intp) + _SCORE_REACH
    table = np.bincount(bins * len(Truth) + found.truth, minlength=2 * _SCORE_REACH * len(Truth))
    columns = [tuple(table[truth :: len(Truth)].tolist()) for truth in (Truth.HAM, Truth.SPAM, Truth.UNKNOWN)]
    return Scores(tuple(range(-_SCORE_REACH, _SCORE_REACH + 1)), *columns)


def _dry_run(found: Outcomes) -> DryRun | None:
    rows = found.rows
    if not (messages := int(rows["dry"].sum())):
        return None
    ours, theirs = (
        np.bincount(found.truth[differing], minlength=len(Truth)).tolist()
        for differing in (rows["flagged"] & (rows["rival"] == 0), ~rows["flagged"] & (rows["rival"] == 1))
    )
    return DryRun(
        messages,
        int((rows["rival"] != NO_RIVAL).sum()),
        Disagreement(sum(ours), ours[Truth.SPAM], ours[Truth.HAM]),
        Disagreement(sum(theirs), theirs[Truth.HAM], theirs[Truth.SPAM]),
    )


def _health(syncs: list[SyncStatus]) -> SyncHealth:
    times = [sync.synced for sync in syncs if sync.synced is not None]
    failing = sum(bool(sync.error) for sync in syncs)
    return SyncHealth(len(syncs), failing, len(syncs) - len(times), min(times, default=None))


def _users(
    store: Store, selection: Selection, found: Outcomes, held: dict[str, int], syncs: list[SyncStatus]
) -> tuple[UserRow, ...]:
    tallies = found.tallies(found.rows["mailbox"].astype(np.intp), len(found.owners))
    mail = {
        owner: (tally.messages, tally.flagged, tally.false_positives.count, tally.misses.count)
        for owner, tally in zip(found.owners, tallies, strict=True)
        if tally.messages
    }
    lessons, corrections = History(store.database).by_owner(selection)
    # Of a user's several accounts, the one in the worst state is shown.
    worst = sorted(syncs, key=lambda sync: (bool(sync.error), -(sync.synced or 0)))
    synced = {sync.owner: (sync.synced, sync.error) for sync in worst}
    rows = [
        UserRow(
            user,
            *mail.get(user, (0, 0, 0, 0)),
            held.get(user, 0),
            lessons[user],
            corrections[user],
            *synced.get(user, (None, "")),
        )
        for user in {*mail, *held, *lessons, *synced} - {""}
    ]
    return tuple(sorted(rows, key=lambda row: (not row.sync_error, -row.messages, -row.lessons, row.user)))
