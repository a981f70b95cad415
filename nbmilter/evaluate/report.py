"""One self-contained HTML page about a run: no scripts, and nothing is fetched."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nbmilter.engine.verdict import log_odds
from nbmilter.evaluate.measures import Ranking, reliability
from nbmilter.evaluate.online import Run
from nbmilter.evaluate.summary import RunSummary, Table, percentage
from nbmilter.message.extract import extract, field
from nbmilter.report.plots import STYLE, Axis, Series, histogram, line_chart, percent
from nbmilter.text import printable

MISTAKES = 10  # of each kind
SEGMENTS = 12  # points of the learning curve
SCORE_RANGE = 20  # log-odds each way; the end bars hold the rest


@dataclass(frozen=True)
class Mistake:
    position: int
    probability: str
    sender: str
    subject: str
    source: str


def render(
    run: Run, heading: str, whole: RunSummary, second_half: RunSummary, tables: Sequence[Table]
) -> str:
    pages = Environment(
        loader=PackageLoader("nbmilter.evaluate", "."), autoescape=True, undefined=StrictUndefined
    )
    charts = [_learning_curve(run), _reliability_plot(run), _scores(run, whole)]
    tagged = second_half.thresholds["tag"].confusion
    return pages.get_template("report.html").render(
        heading=heading,
        figures={
            "of spam caught, second half": percentage(tagged.recall),
            "of ham tagged, second half": percentage(tagged.false_positive_rate),
            "1-ROCA, all mail": percentage(whole.one_minus_roca, 3),
        },
        chart_style=STYLE,
        charts=[_roc_curve(run), *charts] if run.has_both_classes else charts,
        tables=tables,
        mistakes={
            "Ham that looked most like spam": _worst(run, spam=False),
            "Spam that looked most like ham": _worst(run, spam=True),
        },
    )


def _roc_curve(run: Run) -> Markup:
    """On log scales, as a good filter's curve would otherwise hide in one corner."""
    least = 10.0 ** -math.ceil(math.log10(max(len(run), 10)))
    levels = np.geomspace(least, 1, 100).tolist()
    series = []
    for name, part in (("All mail", run), ("Second half", run.second_half)):
        if part.has_both_classes:
            ranking = Ranking(part.spam, part.scores)
            missed = [ranking.missed_at(level) for level in levels]
            series.append(Series(name, missed, "spam" if part is run else "ham", levels))
    return line_chart(
        "ROC curve (lower is better)",
        series,
        x=Axis("Ham lost", percent, least, 1, log=True),
        y=Axis("Spam missed", percent, least, 1, log=True),
    )


def _learning_curve(run: Run) -> Markup:
    """The segments grow, since most is learnt early."""
    ends = sorted({math.ceil(len(run) * (step / SEGMENTS) ** 2) for step in range(1, SEGMENTS + 1)})
    segments = [run[start:end] for start, end in pairwise([0, *ends])]

    def errors(spam: bool) -> list[float]:
        wrong = [part.tagged[part.spam == spam] != spam for part in segments]
        return [float(some.mean()) if len(some) else math.nan for some in wrong]

    return line_chart(
        "Learning curve",
        [Series("Spam missed", errors(True), "spam", ends), Series("Ham tagged", errors(False), "ham", ends)],
        x=Axis("Messages seen", high=len(run), whole=True),
        y=Axis("Share since the point before (0 is drawn at the bottom)", percent, 0.001, 1, log=True),
    )


def _reliability_plot(run: Run) -> Markup:
    stated, seen, _ = reliability(run.spam, run.probabilities)
    return line_chart(
        "Reliability",
        [Series("Measured", seen.tolist(), "spam", stated.tolist()), Series("Ideal", [0, 1])],
        x=Axis("Stated probability of spam", percent, 0, 1),
        y=Axis("Share that was spam", percent, 0, 1),
    )


def _scores(run: Run, summary: RunSummary) -> Markup:
    edges = list(range(-SCORE_RANGE, SCORE_RANGE + 1))
    scores = run.scores.clip(-SCORE_RANGE, SCORE_RANGE)
    ham, spam = (np.histogram(scores[run.spam == label], edges)[0].tolist() for label in (False, True))
    return histogram(
        "Scores",
        edges,
        [Series("Ham", ham, "ham"), Series("Spam", spam, "spam")],
        x=Axis("Log-odds of spam"),
        y=Axis("Messages", log=True),
        marks=[(log_odds(one.probability), name) for name, one in summary.thresholds.items()],
    )


def _worst(run: Run, *, spam: bool) -> list[Mistake]:
    wrongness = -run.scores if spam else run.scores
    wrong = np.flatnonzero((run.spam == spam) & (wrongness > 0))
    mistakes = []
    for at in wrong[np.argsort(-wrongness[wrong], kind="stable")[:MISTAKES]].tolist():
        try:
            content = extract(run.messages[at].read())
        except OSError:  # removed since it was scored
            content = extract(b"")
        sender, subject = (printable(field(content, name) or "")[:120] for name in ("from", "subject"))
        source = printable(run.messages[at].source)
        mistakes.append(Mistake(at + 1, percentage(run.probabilities[at]), sender, subject, source))
    return mistakes
