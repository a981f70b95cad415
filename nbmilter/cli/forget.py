"""`nbmilter forget`."""

from collections import Counter

import click

from nbmilter.cli.context import Context
from nbmilter.cli.output import Skipped
from nbmilter.cli.when import When
from nbmilter.text import counted, printable


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
@click.option("--user", metavar="ADDRESS", help="Only what this user taught.")
@click.option("--admin", is_flag=True, help="Only what was taught in no user's name.")
@click.option("--since", type=When(), help="Only what was learnt from then on, such as 2027-01-31 or 7d.")
@click.option("--until", type=When(end=True), help="Only what was learnt up to then.")
@click.option("--dry-run", is_flag=True, help="Show what would be undone, and undo nothing.")
@click.pass_obj
def forget(
    context: Context,
    paths: tuple[str, ...],
    user: str | None,
    admin: bool,
    since: float | None,
    until: float | None,
    dry_run: bool,
) -> None:
    """Unlearn messages, a user's lessons or a period, exactly.

    Only lessons that meet every condition are undone. Those that they had displaced come back. Their text
    is erased from the database, a running daemon follows within a second, and an IMAP sync does not teach
    them again.
    """
    from nbmilter.mailfiles.paths import MailFiles

    if user == "":  # as from a script's unset variable; to the engine that is the admin
        raise click.UsageError("--user needs an address.")
    if admin and user:
        raise click.UsageError("Give --user or --admin, not both.")
    if since is not None and until is not None and since >= until:
        raise click.UsageError("--since must be earlier than --until.")
    skipped = Skipped()
    messages = (message.raw for message in MailFiles(paths, skipped)) if paths else None
    lessons = context.engine.forget(
        messages, user="" if admin else user, since=since, until=until, preview=dry_run
    )
    if not lessons:
        click.echo("No lesson matches, so there is nothing to forget.")
    else:
        click.echo(f"{'Would forget' if dry_run else 'Forgot'} {counted(len(lessons), 'lesson')}:")
    for (owner, spam, source), count in sorted(
        Counter((row.owner, row.spam, row.source) for row in lessons).items()
    ):
        click.echo(
            printable(f"{count:8,} {'spam' if spam else 'ham':4}  from {owner or 'the admin'} ({source})")
        )
    skipped.finish()
