"""All the measures of a run, as values for JSON and as rows for the terminal and the report."""

from collections.abc import Callable
from dataclasses import dataclass

from nbmilter.config.filtering import Rules
from nbmilter.engine.verdict import log_odds
from nbmilter.evaluate.measures import Confusion, Ranking, calibration_error, confusion, log_loss
from nbmilter.evaluate.online import Run


@dataclass(frozen=True)
class Threshold:
    probability: float
    confusion: Confusion


@dataclass(frozen=True)
class RunSummary:
    """Rates are shares of 1. Those that need both classes are None without them."""

    ham: int
    spam: int
    one_minus_roca: float | None
    one_minus_roca_interval: tuple[float, float] | None
    spam_missed_at_ham_lost: dict[str, float | None]
    log_loss: float
    calibration_error: float
    accuracy: float
    majority_class_accuracy: float
    thresholds: dict[str, Threshold]


def summarize(run: Run, rules: Rules) -> RunSummary:
    ranking = Ranking(run.spam, run.scores) if run.has_both_classes else None
    thresholds = {"tag": rules.threshold, "quarantine": rules.quarantine_threshold}
    if rules.refuse:
        thresholds["refuse"] = rules.refuse_threshold
    spam = int(run.spam.sum())
    return RunSummary(
        ham=len(run) - spam,
        spam=spam,
        one_minus_roca=ranking.misranked() if ranking else None,
        one_minus_roca_interval=ranking.interval() if ranking else None,
        spam_missed_at_ham_lost={
            f"{lost:g}": ranking.missed_at(lost) if ranking else None for lost in (0.001, 0.01)
        },
        log_loss=log_loss(run.spam, run.scores),
        calibration_error=calibration_error(run.spam, run.probabilities),
        accuracy=float((run.tagged == run.spam).mean()),
        majority_class_accuracy=max(spam, len(run) - spam) / len(run),
        thresholds={
            name: Threshold(level, confusion(run.spam, run.tagged & (run.scores >= log_odds(level))))
            for name, level in thresholds.items()
        },
    )


@dataclass(frozen=True)
class Table:
    title: str
    heads: list[str]
    rows: list[list[str]]


def percentage(share: float | None, decimals: int = 2) -> str:
    return "n/a" if share is None else f"{share:.{decimals}%}"


def _interval(summary: RunSummary) -> str:
    ends = summary.one_minus_roca_interval
    return " to ".join(percentage(end, 3) for end in ends) if ends else "n/a"


_MEASURES: dict[str, Callable[[RunSummary], str]] = {
    "Ham / spam": lambda s: f"{s.ham:,} / {s.spam:,}",
    "1-ROCA (pairs ranked wrongly)": lambda s: percentage(s.one_minus_roca, 3),
    "Its 95% interval": _interval,
    "Spam missed at 0.1% of ham lost": lambda s: percentage(s.spam_missed_at_ham_lost["0.001"]),
    "Spam missed at 1% of ham lost": lambda s: percentage(s.spam_missed_at_ham_lost["0.01"]),
    "Log loss": lambda s: f"{s.log_loss:.4f}",
    "Calibration error": lambda s: f"{s.calibration_error:.4f}",
    "Accuracy of the tag": lambda s: percentage(s.accuracy),
    "Accuracy of the majority class": lambda s: percentage(s.majority_class_accuracy),
}
_CELLS: dict[str, Callable[[Confusion], str]] = {
    "Ham passed": lambda c: f"{c.ham_passed:,}",
    "Ham lost": lambda c: f"{c.ham_lost:,} ({percentage(c.false_positive_rate)})",
    "Spam caught": lambda c: f"{c.spam_caught:,}",
    "Spam missed": lambda c: f"{c.spam_missed:,}",
    "Precision": lambda c: percentage(c.precision),
    "Recall": lambda c: percentage(c.recall),
    "F1": lambda c: percentage(c.f1),
}


def tables(whole: RunSummary, second_half: RunSummary) -> list[Table]:
    """The first half includes the empty start; the second shows what a trained site can expect."""
    heads, both = ["Measure", "All mail", "Second half"], (whole, second_half)
    found = [Table("Scores", heads, [[name, *map(cell, both)] for name, cell in _MEASURES.items()])]
    for action, threshold in whole.thresholds.items():
        matrices = [summary.thresholds[action].confusion for summary in both]
        rows = [[name, *map(cell, matrices)] for name, cell in _CELLS.items()]
        found.append(Table(f"At the {action} threshold ({threshold.probability:g})", heads, rows))
    return found
