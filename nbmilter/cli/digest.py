"""`nbmilter digest`: tell users of their held mail without waiting for the daemon."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from nbmilter.cli.context import Context


@click.command()
@click.option("--user", metavar="ADDRESS", help="Send only this user's digest.")
@click.pass_obj
def digest(context: "Context", user: str | None) -> None:
    """Send digests of newly held mail now.

    `serve` sends them by itself. A message is listed in one digest only.
    """
    from nbmilter.errors import NbmilterError
    from nbmilter.quarantine.digests import Digests

    digests = Digests(context.engine, context.store)
    users = digests.owed()
    if user is not None:
        wanted = context.engine.users.name(user)
        users = [owner for owner in users if owner == wanted]
    if not users:
        click.echo("No held mail is waiting for a digest.")
    failures = 0
    for owner in users:
        try:
            click.echo(f"{owner}: sent a digest of {digests.send(owner)}")
        except NbmilterError as error:
            failures += 1
            click.echo(f"{owner}: {error}", err=True)
    if failures:
        raise NbmilterError(f"{failures} of {len(users)} digests were not sent.")
