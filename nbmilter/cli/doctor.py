"""`nbmilter doctor`: check the live set-up."""

from typing import TYPE_CHECKING

import click

from nbmilter.text import counted, printable

if TYPE_CHECKING:
    from nbmilter.cli.context import Context
    from nbmilter.setup.findings import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@click.option(
    "--send-to", metavar="ADDRESS", help="Also send this user a test spam, and follow it to the filter."
)
@click.pass_obj
def doctor(context: "Context", send_to: str | None) -> None:
    """Check the live set-up, and say how to mend each fault.

    It follows a probe through Postfix and the filter to the next hop, without delivering it, and has the
    service itself read alias tables and IMAP folders. It also checks the settings, permissions, relaying,
    unknown recipients and what has been learnt. Run it as root.
    It exits 1 if there is a fault; warnings do not count.
    """
    from nbmilter.config import DEFAULT_FILE
    from nbmilter.setup.doctor import examine
    from nbmilter.setup.findings import Finding
    from nbmilter.setup.trial import send_test_mail

    settings = context.settings
    config = context.config or (DEFAULT_FILE if not context.data_dir and DEFAULT_FILE.exists() else None)
    _show(Finding("ok", "settings", f"{config} is valid." if config else "There is no file; defaults apply."))
    faults = sum(_show(finding) for finding in examine(settings, config))
    if send_to:
        faults += _show(send_test_mail(settings, send_to))
    if faults:
        raise click.ClickException(f"{counted(faults, 'fault')} to mend; see above.")


def _show(finding: "Finding") -> bool:
    """Print it, and return whether it is a fault."""
    grade = click.style(f"{finding.grade:<8}", fg=_COLOURS[finding.grade])
    click.echo(f"{grade}{finding.topic + ':':<14}{printable(finding.text)}")
    return finding.grade == "fault"
