"""`nbmilter serve`: run the filter until it is stopped."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from nbmilter.cli.context import Context
    from nbmilter.config import Settings
    from nbmilter.config.mta import Listener

ADDRESS = "HOST:PORT"
DEFAULT_LISTEN = "127.0.0.1:10025"


@click.command()
@click.option("--listen", metavar=ADDRESS, help=f"Take SMTP here.  [default: {DEFAULT_LISTEN}]")
@click.option("--relay", metavar=ADDRESS, help="Pass that mail on to this SMTP server on loopback.")
@click.option("--maildir", metavar="DIR", type=Path, help="Deliver that mail into this Maildir instead.")
@click.option("--milter", metavar=ADDRESS, help="Serve the milter protocol here.")
@click.option("--spamd", metavar=ADDRESS, help="Serve SpamAssassin's spamd protocol here.")
@click.option("--allow-tell", is_flag=True, help="Let every program on this machine teach through --spamd.")
@click.option("--workers", metavar="N", type=click.IntRange(0), help="Filter processes; 0 is one a core.")
@click.option("--check", is_flag=True, help="Only check the settings, and exit 1 if they are not valid.")
@click.pass_obj
def serve(
    context: "Context",
    listen: str | None,
    relay: str | None,
    maildir: Path | None,
    milter: str | None,
    spamd: str | None,
    allow_tell: bool,
    workers: int | None,
    check: bool,
) -> None:
    """Filter mail until stopped.

    Addresses given here replace the listeners of the settings file; unix:/PATH is an address too.
    SIGHUP reloads the settings. SIGTERM finishes the open transactions and stops.
    """
    from msgspec.structs import replace

    from nbmilter.daemon.journal import start_logging
    from nbmilter.daemon.supervisor import Supervisor
    from nbmilter.errors import SettingsError
    from nbmilter.mta.idle_rules import refuse_idle_rules

    try:
        listeners = _proxy(listen, relay, maildir) + _others(milter, spamd, allow_tell)
    except ValueError as error:
        raise SettingsError(str(error)) from None

    def read_settings() -> "Settings":
        settings = context.load_settings()
        count = settings.workers if workers is None else workers
        return replace(settings, listen=listeners or settings.listen, workers=count)

    if check:
        refuse_idle_rules(read_settings())
        return
    start_logging()
    Supervisor(read_settings).run()


def _proxy(listen: str | None, relay: str | None, maildir: Path | None) -> "tuple[Listener, ...]":
    from nbmilter.config.mta import Listener

    address = listen or DEFAULT_LISTEN
    if relay and maildir:
        raise ValueError("give either --relay or --maildir, not both")
    if relay:
        return (Listener(placement="relay", address=address, next_hop=relay),)
    if maildir:
        return (Listener(placement="maildir", address=address, maildir=str(maildir.absolute())),)
    if listen:
        raise ValueError("--listen needs --relay or --maildir, to say where the mail goes")
    return ()


def _others(milter: str | None, spamd: str | None, allow_tell: bool) -> "tuple[Listener, ...]":
    from nbmilter.config.mta import LOOPBACK, Listener

    if allow_tell and not spamd:
        raise ValueError("--allow-tell needs --spamd. In a settings file, use tell_clients")
    listeners = [Listener(placement="milter", address=milter)] if milter else []
    if spamd:
        teachers = (*LOOPBACK, "unix") if allow_tell else ()
        listeners.append(Listener(placement="spamd", address=spamd, tell_clients=teachers))
    return tuple(listeners)
