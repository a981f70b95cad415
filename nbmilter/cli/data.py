"""Commands that look after the site's data as a whole."""

import shlex
from contextlib import closing
from pathlib import Path

import click

from nbmilter.cli.context import Context
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.text import counted, printable

_FILE = click.Path(dir_okay=False, path_type=Path)
_FORCE = click.option("--force", is_flag=True, help="Replace what is there already.")


@click.command()
@click.argument("file", type=_FILE)
@_FORCE
@click.pass_obj
def backup(context: Context, file: Path, force: bool) -> None:
    """Write the lessons, verdicts and held mail to one file.

    It is safe while the daemon runs. The file holds private mail, so only its owner can read it.
    """
    from nbmilter.store import backups

    if not file.parent.is_dir():
        raise NbmilterError(f"There is no folder {file.parent}. Create it first.")
    if file.parent.resolve() == Path(context.settings.data_dir).resolve():
        raise NbmilterError("Keep backups outside the data directory.")
    if file.exists() and not force:
        raise NbmilterError(f"{file} exists already. Choose another name, or add --force to replace it.")
    backups.back_up(context.store.database, file, context.store.spool)
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@click.command()
@click.argument("file", type=_FILE)
@_FORCE
@click.option("--held", is_flag=True, help="Only add the file's held mail to the site's.")
@click.pass_obj
def restore(context: Context, file: Path, force: bool, held: bool) -> None:
    """Put a backup in place of the site's data.

    What was there is first saved in the data directory, so mail held since the backup is not lost.
    """
    from nbmilter.engine import repair
    from nbmilter.store import backups

    if held:
        added, damaged = backups.restore_held(context.store, file)
        click.echo(f"Added {counted(added, 'message')} to the quarantine.")
        if damaged:
            raise StoreError(f"{counted(damaged, 'message')} in {file} could not be read. Keep the file.")
        return
    context.make_data_directory()
    saved = backups.restore(context.settings, file, force=force)
    click.echo(f"Restored {file}.")
    # A running daemon cannot follow the model of an earlier version.
    repair.bring_up_to_date(context.store, context.settings)
    if saved:
        click.echo(f"What was there is in {saved}. Delete that when you no longer need it.")
        click.echo(
            f"To bring back the mail held there, run `nbmilter restore --held {shlex.quote(str(saved))}`."
        )


@click.command()
@click.argument("destination", metavar="postgresql://...|sqlite")
@_FORCE
@click.pass_obj
def move(context: Context, destination: str, force: bool) -> None:
    """Copy the whole site to PostgreSQL, or back to SQLite.

    Stop the daemons first, and change `database` in the settings afterwards. The source is left as it is.
    """
    import msgspec

    from nbmilter.store import site, transfer

    url = None if destination == "sqlite" else destination
    source = context.store.database
    context.store.quarantine.collect(wait=True)
    if not url:
        context.make_data_directory()
    with closing(site.connect(msgspec.structs.replace(context.settings, database=url))) as target:
        if url == context.settings.database:
            raise NbmilterError("The site is there already.")
        if not (force or transfer.is_empty(target)):
            raise NbmilterError(f"{target.name} is in use by a site. Add --force to replace its data.")
        transfer.copy(source, target)
    step = "set `database` to that URL" if url else "remove `database`"
    click.echo(f"{target.name} now holds the site. In the settings, {step}, then start the daemon.")


@click.command()
@click.pass_obj
def verify(context: Context) -> None:
    """Check the database, and the model against the ledger."""
    from nbmilter.engine import repair

    if faults := repair.faults(context.store, context.settings):
        raise StoreError(" ".join(faults))
    click.echo("The database is sound, and the model matches the ledger.")


@click.command()
@click.pass_obj
def rebuild(context: Context) -> None:
    """Make the model again from the ledger.

    It mends a damaged model, giving the same scores as before, and trains the new one after a change of
    `model`.
    """
    from nbmilter.engine import repair

    rebuilt = repair.rebuild(context.store, context.settings)
    click.echo(f"Rebuilt the {context.settings.model.name} model from {counted(rebuilt.lessons, 'lesson')}.")
    if rebuilt.dropped:
        click.echo(
            f"The old model had kept no text of {counted(rebuilt.dropped, 'other lesson')}, so the new one "
            "is only partly trained. Run `nbmilter learn` or `nbmilter sync` to teach them again."
        )


@click.command()
@click.option("--user", required=True, metavar="ADDRESS", help="Whose data to erase.")
@click.confirmation_option(prompt="This also destroys the user's held mail. Go on?")
@click.pass_obj
def erase(context: Context, user: str) -> None:
    """Delete all that is kept about a user.

    That is their lessons, verdicts, held mail and sync state. To undo only their training, use `forget`.
    """
    lessons, users = context.engine.erase(user), context.engine.users
    erased, owner = users.mailbox(user), users.name(user)
    click.echo(printable(f"Erased {erased}, and with them {counted(lessons, 'lesson')}."))
    if owner != erased:
        click.echo(printable(f"Mail for that address goes to {owner}, whose data stays."))
