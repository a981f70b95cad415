"""Is it working, and what should change: the admin's first page."""

import math
from datetime import datetime

from aiohttp import web
from markupsafe import Markup

from nbmilter.config.filtering import Rules
from nbmilter.engine.verdict import log_odds
from nbmilter.report.plots import Axis, Series, bar_chart, histogram, line_chart, percent
from nbmilter.report.rates import Rate
from nbmilter.report.summary import Scores, summarize
from nbmilter.report.trend import Trend
from nbmilter.report.words import telling_words
from nbmilter.web.pages.periods import chosen_period, chosen_selection
from nbmilter.web.request import PageRequest


def show(request: PageRequest) -> web.Response:
    engine, selection = request.engine, chosen_selection(request)
    summary = summarize(request.store, engine.settings, selection)
    rules = engine.policy.rules(selection.user or f"@{selection.domain or ''}")
    trend = summary.trend
    return request.page(
        "dashboard.html",
        summary=summary,
        words=telling_words(request.store, selection),
        charts=trend.points and (_volume(trend), _mistakes(trend), _scores(summary.scores, rules)),
        period=chosen_period(request),
        scope={"user": request.text("user"), "who": request.text("who")},
        settings=engine.settings,
    )


def _labels(trend: Trend) -> list[str]:
    shape = "%a %H:%M" if trend.step == "hour" else "%-d %b"
    return [datetime.fromtimestamp(point.start).strftime(shape) for point in trend.points]


def _volume(trend: Trend) -> Markup:
    tallies = [point.tally for point in trend.points]
    series = [
        Series("Delivered", [tally.delivered for tally in tallies], "ham"),
        Series("Tagged", [tally.tagged for tally in tallies], "unsure"),
        Series("Held", [tally.quarantined for tally in tallies], "spam"),
        Series("Refused", [tally.refused for tally in tallies], "plain"),
    ]
    return bar_chart(f"Messages by {trend.step}", _labels(trend), [one for one in series if any(one.values)])


def _mistakes(trend: Trend) -> Markup:
    def shares(rates: list[Rate]) -> list[float]:
        return [math.nan if rate.share is None else rate.share for rate in rates]

    labels, tallies = _labels(trend), [point.tally for point in trend.points]
    series = [
        Series("Good mail flagged", shares([tally.false_positives for tally in tallies]), "ham"),
        Series("Spam missed", shares([tally.misses for tally in tallies]), "spam"),
    ]
    flawless = not any(value > 0 for one in series for value in one.values)
    across = Axis(text=lambda nth: "".join(labels[int(nth) : int(nth) + 1]), high=len(labels) - 1, whole=True)
    up = Axis(text=percent, high=0.01 if flawless else None)
    return line_chart("Mistakes that people corrected", series, x=across, y=up)


def _scores(scores: Scores, rules: Rules) -> Markup:
    thresholds = [
        (rules.threshold, "tag", True),
        (rules.quarantine_threshold, "hold", rules.quarantine),
        (rules.refuse_threshold, "refuse", rules.refuse),
    ]
    return histogram(
        "Scores against the thresholds",
        scores.edges,
        [
            Series("Known good", scores.ham, "ham"),
            Series("Known spam", scores.spam, "spam"),
            Series("Not reviewed", scores.unknown, "plain"),
        ],
        x=Axis("Log-odds of spam"),
        y=Axis(log=True),
        marks=[(log_odds(threshold), name) for threshold, name, in_force in thresholds if in_force],
    )
