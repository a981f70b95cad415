"""`nbmilter check`."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from nbmilter.cli.context import Context
from nbmilter.cli.output import Skipped, progress
from nbmilter.text import printable

if TYPE_CHECKING:
    from nbmilter.engine import Engine
    from nbmilter.mailfiles.paths import FoundMessage


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
@click.option("--user", default="", metavar="ADDRESS", help="Give this user's verdict, not the site's.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--explain", is_flag=True, help="Show the evidence that decided.")
@click.pass_obj
def check(context: Context, paths: tuple[str, ...], user: str, as_json: bool, explain: bool) -> None:
    """Score messages, and change nothing.

    A PATH is a message, an mbox (compressed or not), a Maildir, a folder of those, or - for standard input.
    The score is the log-odds of spam. The exit status is 0 if everything could be checked, whatever the
    verdicts.
    """
    import json

    from nbmilter.bayes.calibration import LEAST_HAM, LEAST_SPAM
    from nbmilter.mailfiles.paths import MailFiles
    from nbmilter.system.parallel import cores, spread

    skipped = Skipped()
    files = MailFiles(paths, skipped)
    engine = context.engine
    if not engine.trained:
        click.echo(
            f"Mail is unsure until the site has learnt {LEAST_HAM} ham and {LEAST_SPAM} spam.", err=True
        )
    render = json.dumps if as_json else _for_reading
    # Forked processes cannot use the database, which a user's layer and an allow list need.
    processes = 1 if user or engine.policy.rules("").allow else cores()
    lines = spread(
        lambda message: render(_report(engine, message, user, explain)),
        files,
        lambda message: len(message.raw),
        processes,
    )
    checked = 0
    # On a terminal the lines themselves show the progress.
    with nullcontext(lambda done, total: None) if sys.stdout.isatty() else progress("Checking") as show:
        for line in lines:
            checked += 1
            sys.stdout.write(line + "\n")
            show(files.bytes_read, files.bytes_in_all)
    skipped.finish()
    if not checked:
        raise click.ClickException("Found no message to check. Give an .eml file, an mbox or a Maildir.")


def _report(engine: "Engine", message: "FoundMessage", user: str, explain: bool) -> dict[str, Any]:
    from nbmilter.mailfiles.kind import why_not_mail

    explanation = engine.explain(message.raw, user) if explain else None
    verdict = explanation.verdict if explanation else engine.check(message.raw, user)
    report = {
        "source": message.source,
        "score": verdict.score,
        "probability": verdict.probability,
        "verdict": verdict.label,
    }
    if verdict.reason:
        report["reason"] = verdict.reason
    if warning := why_not_mail(message.raw):
        report["warning"] = warning
    if explanation:
        report |= {"groups": explanation.groups, "words": explanation.words}
    return report


def _for_reading(report: dict[str, Any]) -> str:
    notes = "".join(f" ({report[key]})" for key in ("reason", "warning") if key in report)
    lines = ["{verdict:6} {probability:.4f} {score:+7.2f}  {source}".format_map(report) + notes]
    if "words" in report:
        lines.append("  By kind of evidence (+ speaks for spam, - for ham):")
        lines += [f"    {pull:+7.2f}  {group}" for group, pull in report["groups"].items()]
        lines.append("  The most telling:" if report["words"] else "  Nothing in it has been seen before.")
        lines += [f"    {pull:+7.2f}  {word}" for word, pull in report["words"]]
    return "\n".join(map(printable, lines))
