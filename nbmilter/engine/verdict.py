"""From a score to a label and an action, by a recipient's rules."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from nbmilter.config.filtering import Rules

Label = Literal["ham", "unsure", "spam"]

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
