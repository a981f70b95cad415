"""From a score to a label and an action, by the rules for the site, the domain and the user."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import msgspec

from nbmilter.config import Settings
from nbmilter.config.filtering import Override, Rules

Label = Literal["ham", "unsure", "spam"]

# Lessons of each class before the model's word counts.
ENOUGH_LESSONS = 50
# SpamAssassin's threshold, which Sieve rules and mail clients expect.
REQUIRED_POINTS = 5.0
_MOST_POINTS = 99.0


class Action(StrEnum):
    DELIVER = "deliver"
    TAG = "tag"
    QUARANTINE = "quarantine"
    REFUSE = "refuse"


@dataclass(frozen=True, slots=True)
class Verdict:
    score: float  # log-odds of spam
    label: Label
    action: Action
    points: float  # the score, shifted so that spam starts at REQUIRED_POINTS
    reason: str  # what overruled the site's model, if anything did
    parts: tuple[float, ...]  # the site model's log-odds by group of features

    @property
    def probability(self) -> float:
        return probability(self.score)


def probability(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))


def decide(score: float, rules: Rules, *, trained: bool, reason: str, parts: tuple[float, ...]) -> Verdict:
    margin = score - log_odds(rules.threshold)
    points = max(-_MOST_POINTS, min(_MOST_POINTS, REQUIRED_POINTS + margin))
    if trained and margin >= 0:
        action = Action.TAG
        if rules.refuse and score >= log_odds(rules.refuse_threshold):
            action = Action.REFUSE
        elif rules.quarantine and score >= log_odds(rules.quarantine_threshold):
            action = Action.QUARANTINE
        return Verdict(score, "spam", action, round(points, 1), reason, parts)
    # Exim and Sieve compare the points, so mail that is not spam must never round up to the threshold.
    points = min(round(points, 1), REQUIRED_POINTS - 0.1)
    label: Label = "ham" if trained and score < 0 else "unsure"
    return Verdict(score, label, Action.DELIVER, points, reason if trained else "too few lessons", parts)


def is_listed(address: str, entries: tuple[str, ...]) -> bool:
    """Say whether the address, its domain or a parent domain is among the lower-case entries."""
    domain = "." + address.rpartition("@")[2]
    return any(address == entry or domain.endswith("." + entry.removeprefix("@")) for entry in entries)


class Policy:
    def __init__(self, settings: Settings, mailbox: Callable[[str], str]) -> None:
        """`mailbox` gives the one name of a user whom the settings may spell in several ways."""
        site = Rules(**{name: getattr(settings, name) for name in Rules.__struct_fields__})
        self._site = _overridden(site, Override())
        self._rules = {
            "@" + domain.lower().removeprefix("@"): _overridden(self._site, override)
            for domain, override in settings.domains.items()
        }
        for name, override in settings.users.items():
            user = mailbox(name)
            self._rules[user] = _overridden(self.rules(user), override)

    def rules(self, user: str) -> Rules:
        """Return the rules for a lower-case address: the user's, else the domain's, else the site's."""
        return self._rules.get(user) or self._rules.get("@" + user.rpartition("@")[2], self._site)


def _overridden(rules: Rules, override: Override) -> Rules:
    changes = {name: value for name, value in msgspec.structs.asdict(override).items() if value is not None}
    for name in ("allow", "block"):
        changes[name] = tuple(entry.lower() for entry in getattr(rules, name) + changes[name])
    return msgspec.structs.replace(rules, **changes)
