"""`nbmilter stats`."""

import time
from typing import TYPE_CHECKING, Any

import click

from nbmilter.cli import reporting, tables
from nbmilter.cli.context import Context

if TYPE_CHECKING:
    from nbmilter.report.outcomes import VerdictTally

_DEFAULT_DAYS = 30


@click.command()
@reporting.selecting
@click.option("--users", "by_user", is_flag=True, help="Print only the table of users, with all of them.")
@reporting.formatting
@click.pass_obj
def stats(context: Context, /, by_user: bool, form: str | None, **choice: Any) -> None:
    """Show how well the filter works, and what to change.

    The period is the last 30 days unless you give one. --csv prints a row for each hour, day or week of it,
    or with --users for each user.
    """
    from dataclasses import asdict, fields

    from nbmilter.cli import stats_view
    from nbmilter.report.summary import UserRow, summarize
    from nbmilter.report.words import telling_words

    if choice["since"] is None and choice["until"] is None:
        choice["since"] = time.time() - _DEFAULT_DAYS * 86400
    selection = reporting.selection(context, **choice)
    summary = summarize(context.store, context.settings, selection)
    if by_user and form:
        reporting.write(form, [field.name for field in fields(UserRow)], map(asdict, summary.users))
    elif by_user:
        tables.show(stats_view.users(summary.users, tables.terminal_width()) or ["No users yet."])
    elif form == "csv":
        points = ({"start": point.start} | _flat(point.tally) for point in summary.trend.points)
        reporting.write(form, ["start", *_flat(summary.tally)], points)
    else:
        words = telling_words(context.store, selection)
        if form:
            reporting.write(form, (), [asdict(summary) | {"words": asdict(words)}])
        else:
            tables.show(stats_view.page(summary, words, tables.terminal_width()))


def _flat(tally: "VerdictTally") -> dict[str, Any]:
    from dataclasses import asdict

    return asdict(tally) | {"false_positives": tally.false_positives.count, "misses": tally.misses.count}
