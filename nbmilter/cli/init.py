"""`nbmilter init`: write the settings for this machine's mail server."""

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
@click.option("--account", metavar="NAME", help="The service's account.  [default: nbmilter]")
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
    account: str | None,
    no_dovecot: bool,
    dry_run: bool,
) -> None:
    """Write settings that fit this machine's mail server.

    It reads how Postfix and Dovecot are set up, and prints the lines that they need. Beside the settings
    it writes a systemd unit, connect.sh, which puts it all in force, and disconnect.sh, which takes it
    back. It changes nothing else. Run it again after an upgrade, or to change the placement: it shows what
    connect.sh would change, and keeps your own settings.
    """
    from nbmilter.config import DEFAULT_FILE
    from nbmilter.setup.install.survey import InitOptions, make_plan
    from nbmilter.setup.install.writing import report, write

    plan = make_plan(
        InitOptions(
            config=(context.config or DEFAULT_FILE).absolute(),
            data_dir=context.data_dir,
            placement=placement,
            listen=listen,
            next_hop=next_hop,
            account=account,
            no_dovecot=no_dovecot,
        )
    )
    text = report(plan, written=not dry_run)  # first, as it compares with the files that are there
    if not dry_run:
        write(plan)
    click.echo(text, nl=False)
