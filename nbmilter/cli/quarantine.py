"""`nbmilter quarantine`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nbmilter.cli import reporting, tables
from nbmilter.cli.context import Context
from nbmilter.cli.output import progress
from nbmilter.cli.tables import Coloured, Column, moment
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.text import counted, printable

if TYPE_CHECKING:
    from nbmilter.store.quarantine import HeldCopy, Quarantine, Search

_LIMIT = 50
_SAMPLE = 10  # messages shown before asking whether to go on
_FAILURES_IN_A_ROW = 3  # then the next hop is taken to be down

_searching = reporting.options(
    reporting.selecting,
    click.option(
        "--search", default="", metavar="WORDS", help="Only with all these in an address or the subject."
    ),
    click.option("--refused", is_flag=True, help="Only mail that is held because the next hop refused it."),
)
_choosing = reporting.options(
    click.argument("ids", nargs=-1, metavar="[ID]..."),
    _searching,
    click.option("--all", "everything", is_flag=True, help="Everything that is held."),
)
_confirming = reporting.options(
    click.option("--yes", "-y", is_flag=True, help="Do not ask before acting on the results of a search."),
    click.option("--dry-run", is_flag=True, help="List the messages, and do nothing."),
)


@click.group()
def quarantine() -> None:
    """Find, read, release, delete and export held mail."""


@quarantine.command("list")
@_searching
@click.option("--likely-good", is_flag=True, help="Put the lowest scores first, not the newest mail.")
@reporting.limiting(_LIMIT)
@reporting.formatting
@click.pass_obj
def list_held(
    context: Context, /, likely_good: bool, limit: int | None, form: str | None, **choice: Any
) -> None:
    """List held mail, newest first."""
    from dataclasses import asdict, fields

    from nbmilter.store.quarantine import HeldCopy, Search

    held, search = _held(context), _search(context, **choice)
    found = held.search(
        search, order="likeliest good" if likely_good else "newest", limit=reporting.most(limit, form, _LIMIT)
    )
    if form:
        reporting.write(form, [field.name for field in fields(HeldCopy)], map(asdict, found))
    elif not found:
        click.echo("Nothing is held." if search == Search() else "No held message matches.")
    else:
        _list(found)
        if (total := held.count(search)) > len(found):
            click.echo(
                f"These are {len(found):,} of {total:,}. Narrow the search, or raise --limit.", err=True
            )


@quarantine.command()
@click.argument("held_id", metavar="ID")
@click.pass_obj
def show(context: Context, held_id: str) -> None:
    """Show a held message as plain text."""
    from nbmilter.engine.verdict import probability
    from nbmilter.quarantine.preview import preview

    held = _held(context).read(held_id.lower())
    copy, shown, width = held.copy, preview(held.raw), tables.terminal_width()
    facts = [
        ("Held for", f"{copy.recipient} since {moment(copy.at)}"),
        ("Because", f"{copy.reason} (probability {probability(copy.score):.4f}, score {copy.score:+.1f})"),
        ("Envelope", f"<{copy.sender}> from {held.envelope.client or 'an unknown address'}"),
        *shown.fields,
        *(("Attached", name) for name in shown.attachments),
    ]
    lines = [line for name, text in facts for line in tables.paragraph(text, width, lead=name.ljust(10))]
    lines += ["", shown.text or "(It has no text.)"]
    if shown.cut:
        lines += ["", f"(Cut short. `nbmilter quarantine export {copy.id}` gives all of it.)"]
    tables.show(lines)


@quarantine.command()
@_choosing
@_confirming
@click.pass_obj
def release(context: Context, /, yes: bool, dry_run: bool, **choice: Any) -> None:
    """Deliver held mail, and learn it as ham.

    Each copy goes once, to its own recipient only. One that cannot be delivered stays held.
    """
    from nbmilter.mta.smtp.wire import NextHopError
    from nbmilter.quarantine.release import release

    copies = _chosen(context, **choice)
    if not _goes_ahead("Release", copies, yes or bool(choice["ids"]), dry_run):
        return
    released = failures = 0
    with progress("Releasing") as advance:
        for number, copy in enumerate(copies):
            advance(number, len(copies))
            try:
                release(context.engine, context.store.quarantine, context.store.secret, copy.id)
                released, failures = released + 1, 0
            except NbmilterError as error:
                if len(copies) == 1:
                    raise
                click.echo(printable(f"{copy.id}: {error}"), err=True)
                if (failures := failures + isinstance(error, NextHopError)) == _FAILURES_IN_A_ROW:
                    break
    click.echo(f"Released {counted(released, 'message')}.")
    if released < len(copies):
        raise NbmilterError(f"{len(copies) - released:,} of {len(copies):,} were not released; see above.")


@quarantine.command()
@_choosing
@_confirming
@click.pass_obj
def delete(context: Context, /, yes: bool, dry_run: bool, **choice: Any) -> None:
    """Delete held mail for good. This teaches nothing."""
    copies = _chosen(context, **choice)
    if _goes_ahead("Delete", copies, yes or bool(choice["ids"]), dry_run):
        deleted = context.store.quarantine.delete([copy.id for copy in copies])
        click.echo(f"Deleted {counted(deleted, 'message')}.")
        if deleted < len(copies):
            raise NbmilterError(
                f"Left {len(copies) - deleted:,} that somebody else is releasing or has removed."
            )


@quarantine.command()
@_choosing
@click.option(
    "--to", "folder", type=click.Path(path_type=Path), metavar="DIR", help="Write ID.eml files here."
)
@click.pass_obj
def export(context: Context, /, folder: Path | None, **choice: Any) -> None:
    """Save held mail as it arrived. It stays held.

    Without --to, one message goes to standard output.
    """
    held, copies = context.store.quarantine, _chosen(context, **choice)
    if not copies:
        raise NbmilterError("No held message matches.")
    if folder is None:
        if len(copies) > 1 or sys.stdout.isatty():  # raw mail can hold codes that a terminal obeys
            raise click.UsageError("Give --to DIR, or send a single message to a file or a pipe.")
        sys.stdout.buffer.write(held.read(copies[0].id).raw)
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with progress("Exporting") as advance:
        for number, copy in enumerate(copies):
            advance(number, len(copies))
            raw = held.read(copy.id).raw
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            with os.fdopen(os.open(folder / f"{copy.id}.eml", flags, 0o600), "wb") as file:
                file.write(raw)
    click.echo(printable(f"Wrote {counted(len(copies), 'message')} to {folder}."))


def _held(context: Context) -> "Quarantine":
    held = context.store.quarantine
    try:
        left = held.collect()
    except StoreError as error:  # as on a full disk, where deleting has to work
        click.echo(printable(f"Mail that waits in the spool is left out. {error}"), err=True)
    else:
        if left:
            click.echo(
                f"The database is busy, so {counted(left, 'held message')} cannot be shown yet.", err=True
            )
    return held


def _search(context: Context, search: str, refused: bool, **choice: Any) -> "Search":
    from dataclasses import asdict

    from nbmilter.store.quarantine import Search

    selection = reporting.selection(context, **choice, shared=True)
    return Search(**asdict(selection), text=search.strip(), refused=refused or None)


def _chosen(context: Context, ids: tuple[str, ...], everything: bool, **choice: Any) -> list["HeldCopy"]:
    """One unknown id stops the command before it has done anything."""
    from nbmilter.store.quarantine import Search

    held, search = _held(context), _search(context, **choice)
    if bool(ids) == (everything or search != Search()):
        raise click.UsageError("Give either ids, or a search such as --user ADDRESS, or --all.")
    return [held.listed(each) for each in dict.fromkeys(map(str.lower, ids))] or held.search(search)


def _goes_ahead(verb: str, copies: list["HeldCopy"], sure: bool, dry_run: bool) -> bool:
    messages = counted(len(copies), "message")
    if not copies:
        click.echo("No held message matches.")
    elif dry_run:
        _list(copies)
        click.echo(f"Would {verb.lower()} {messages}.")
    elif not sure:
        if not sys.stdin.isatty():
            raise NbmilterError(f"That would {verb.lower()} {messages}. Add --yes to do it, or --dry-run.")
        _list(copies[:_SAMPLE])
        click.confirm(f"{verb} {messages}?", abort=True)
    return bool(copies) and not dry_run


def _list(copies: list["HeldCopy"]) -> None:
    width = tables.terminal_width()
    columns = [Column("Id"), Column("Held"), Column("Score", right=True), Column("To", least=8)]
    columns += [Column("From", least=10), Column("Subject", least=14)]
    rows = (
        [
            *(copy.id, moment(copy.at, width)),
            Coloured("refused", "red") if copy.refused else f"{copy.score:+.1f}",
            *(copy.recipient, copy.author or copy.sender, copy.subject),
        ]
        for copy in copies
    )
    tables.show(tables.table(columns, rows, width))
