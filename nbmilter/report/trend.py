"""The same counts hour by hour, day by day or week by week, in local time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from nbmilter.report.outcomes import Outcomes, VerdictTally
from nbmilter.report.rates import Rate

Step = Literal["hour", "day", "week"]
Direction = Literal["rising", "falling", "no clear change"]

_DAY = 86400
_HOURLY_UP_TO = 2 * _DAY + 1
_DAILY_UP_TO = 120 * _DAY


@dataclass(frozen=True, slots=True)
class Point:
    start: float
    tally: VerdictTally


@dataclass(frozen=True, slots=True)
class Trend:
    """Runs from the first verdict of the period to the last. Directions compare its two halves."""

    step: Step
    points: tuple[Point, ...]
    false_positives: Direction
    misses: Direction


def trend(outcomes: Outcomes) -> Trend:
    times = outcomes.rows["at"]
    if not len(times):
        return Trend("day", (), "no clear change", "no clear change")
    first, last = float(times.min()), float(times.max())
    step: Step = "hour" if last - first < _HOURLY_UP_TO else "day" if last - first < _DAILY_UP_TO else "week"
    starts = _starts(first, last, step)
    tallies = outcomes.tallies(np.searchsorted(starts, times, "right") - 1, len(starts))
    before, after = outcomes.tallies((times > (first + last) / 2).astype(np.intp), 2)
    return Trend(
        step,
        tuple(map(Point, starts, tallies)),
        _direction(before.false_positives, after.false_positives),
        _direction(before.misses, after.misses),
    )


def _starts(first: float, last: float, step: Step) -> list[float]:
    moment = datetime.fromtimestamp(first).replace(minute=0, second=0, microsecond=0)
    if step == "hour":
        return [float(start) for start in range(int(moment.timestamp()), int(last) + 1, 3600)]
    # Days are counted on the calendar, as those on which the clocks change are not 24 hours long.
    moment = moment.replace(hour=0) - timedelta(days=moment.weekday() if step == "week" else 0)
    starts = []
    while (start := moment.timestamp()) <= last:
        starts.append(start)
        moment += timedelta(days=7 if step == "week" else 1)
    return starts


def _direction(before: Rate, after: Rate) -> Direction:
    if after.low > before.high:
        return "rising"
    return "falling" if after.high < before.low else "no clear change"
