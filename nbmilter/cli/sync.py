"""`nbmilter sync`."""

import click

from nbmilter.cli.context import Context
from nbmilter.cli.output import progress
from nbmilter.text import counted

_MOST_PROBLEMS = 20


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be learnt, and change nothing.")
@click.pass_obj
def sync(context: Context, dry_run: bool) -> None:
    """Learn from the users' IMAP folders once.

    The first sync of an account learns from the mail that is already there, and later ones from what has
    changed. `serve` does the same by itself. No mailbox is ever changed.
    """
    from nbmilter.imap.sweep import Sweep
    from nbmilter.report.model_health import what_is_missing

    engine = context.engine
    with progress("Syncing") as show:
        tally = Sweep(engine, context.store, dry_run=dry_run, show=show).run()
    verb = "Would teach" if dry_run else "Learnt"
    click.echo(f"{verb} {tally.taught()} from {counted(tally.synced, 'account')}.")
    if tally.elsewhere:
        click.echo(f"Left {counted(tally.elsewhere, 'account')} to another host, which is syncing now.")
    if tally.first_synced and not dry_run:
        click.echo(tally.trial_result(engine.settings.threshold))
    if tally.synced and not (engine.trained or dry_run):
        click.echo(what_is_missing(context.store.ledger.head()))
    for problem in tally.problems[:_MOST_PROBLEMS]:
        click.echo(problem, err=True)
    if more := tally.problems[_MOST_PROBLEMS:]:
        click.echo(f"And {len(more):,} more; `nbmilter stats` has them.", err=True)
    if tally.problems:
        raise SystemExit(1)
