"""`nbmilter demo`: see the filter work, without a mail server."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nbmilter.errors import NbmilterError

if TYPE_CHECKING:
    from nbmilter.store.verdicts import LoggedVerdict

_OUTCOMES = {"deliver": ("delivered", "green"), "tag": ("tagged", "yellow"), "quarantine": ("held", "red")}


@click.command()
@click.option(
    "--directory",
    metavar="DIR",
    type=Path,
    default="nbmilter-demo",
    show_default=True,
    help="Where its files go.",
)
@click.option("--once", is_flag=True, help="Stop after the sample mail, instead of serving on.")
def demo(directory: Path, once: bool) -> None:
    """Learn a small sample, then filter unseen mail over SMTP.

    It listens on loopback, delivers into a Maildir, and touches nothing outside its directory. The sample
    is model-written, so the result says nothing about accuracy on real mail.
    """
    import shlex
    import signal

    from nbmilter.setup.demo import HOST, RECIPIENT, Demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemon is stopped too
    site = Demo(directory)
    ham, spam = site.learn()
    click.echo(f"Learnt {ham} ham and {spam} spam from the sample.")
    with site.serving() as daemon, suppress(KeyboardInterrupt):
        click.echo(f"Sending mail that it has not seen to {RECIPIENT}, by SMTP on {HOST}:{site.smtp_port}.\n")
        _show(site.send_unseen())
        command = shlex.join([sys.argv[0], "--config", str(site.config)])
        click.echo(f"\nDelivered and tagged mail is in {site.maildir / 'new'}. Try:")
        click.echo(
            f"  {command} quarantine list\n  {command} check --explain {site.maildir}\n  {command} stats"
        )
        if not once:
            click.echo(f"\nWeb pages: http://{HOST}:{site.web_port}/ (login admin, password {site.password})")
            click.echo(f"Still taking mail on {HOST}:{site.smtp_port}. Ctrl-C stops it.")
            if daemon.wait():
                raise NbmilterError(f"The daemon has failed. See {site.log}.")


def _show(results: "list[tuple[bool, LoggedVerdict]]") -> None:
    from nbmilter.cli.tables import Coloured, Column, show, table, terminal_width
    from nbmilter.engine.verdict import probability

    columns = [
        Column("sent"),
        Column("verdict"),
        Column("p(spam)", right=True),
        Column("outcome"),
        Column("subject", least=20),
    ]
    rows: list[list[str | Coloured]] = [
        [
            "spam" if spam else "ham",
            logged.label,
            f"{probability(logged.score):.4f}",
            Coloured(*_OUTCOMES[logged.action]),
            logged.subject,
        ]
        for spam, logged in results
    ]
    show(table(columns, rows, terminal_width()))
