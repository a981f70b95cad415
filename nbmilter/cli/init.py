"""`nbmilter init`: write the settings for this machine's mail server."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from nbmilter.placements import INSTALLABLE

if TYPE_CHECKING:
    from nbmilter.cli.context import Context
    from nbmilter.placements import PlacementName


@click.command()
@click.option(
    "--placement", type=click.Choice(INSTALLABLE), help="Where the filter sits, if not where it fits best."
)
@click.option("--listen", metavar="HOST:PORT", help="The filter's address, if the usual one is taken.")
@click.option("--next-hop", metavar="HOST:PORT", help="Where it passes mail on, likewise.")
@click.option(
    "--account", metavar="NAME", default="nbmilter", show_default=True, help="The service's account."
)
@click.option(
    "--no-dovecot", is_flag=True, help="Leave Dovecot alone: no filing as junk, no learning by IMAP."
)
@click.option("--dry-run", is_flag=True, help="Print the lines, but write no file.")
@click.pass_obj
def init(
    context: "Context",
    placement: "PlacementName | None",
    listen: str | None,
    next_hop: str | None,
    account: str,
    no_dovecot: bool,
    dry_run: bool,
) -> None:
    """Write settings that fit this machine's mail server.

    It reads how Postfix and Dovecot are set up, and prints the lines that they need. Beside the settings
    it writes a systemd unit, connect.sh, which puts it all in force, and disconnect.sh, which takes it
    back. It overwrites nothing, and changes nothing else.
    """
    from nbmilter.config import DEFAULT_FILE, Settings
    from nbmilter.config.mta import Address
    from nbmilter.errors import SettingsError
    from nbmilter.setup.dovecot import DovecotConfig
    from nbmilter.setup.plan import InstallPlan, recommend
    from nbmilter.setup.postfix import PostfixConfig
    from nbmilter.setup.wiring import wire

    postfix, dovecot = PostfixConfig.survey(), None if no_dovecot else DovecotConfig.survey()
    best, reason = recommend(postfix, dovecot)
    try:
        ours, theirs = (Address.parse(text) if text else None for text in (listen, next_hop))
        wiring = wire(placement or best, postfix, dovecot, ours, theirs)
    except ValueError as error:
        raise SettingsError(str(error)) from None
    data_dir = (context.data_dir or Path(Settings().data_dir)).absolute()
    plan = InstallPlan(
        (context.config or DEFAULT_FILE).absolute(), data_dir, account, wiring, postfix, dovecot
    )
    if not dry_run:
        plan.write()
    if plan.placement == best:
        click.echo(f"Placement: {best}, because {reason}.\n")
    else:
        click.echo(f"Placement: {placement}. Recommended here: {best}, because {reason}.\n")
    click.echo(plan.report(written=not dry_run), nl=False)
